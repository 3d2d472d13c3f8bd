package offsets

// Hidden remembers under which names the user's rules have hidden a table's columns, so that a column stays hidden
// when it or its table is renamed.
type Hidden struct {
	// OID is that of the table, which keeps it under any name.
	OID uint32 `json:"oid"`
	// Names has a schema.table.column for each attnum.
	Names map[int16]string `json:"names"`
	// Replaced is of the table that had the name before, and that may live on under another.
	Replaced *Hidden `json:"replaced,omitempty"`
}

// HiddenNames returns the names under which the columns of the table with an OID have been hidden, by attnum.
func (s *State) HiddenNames(oid uint32) map[int16][]string {
	names := map[int16][]string{}
	for table := range s.All() {
		for h := table.Hidden; h != nil; h = h.Replaced {
			if h.OID != oid {
				continue
			}
			for number, name := range h.Names {
				names[number] = append(names[number], name)
			}
		}
	}
	return names
}

// NoteHidden adds to the names under which a table's columns are hidden.
func (s *State) NoteHidden(table *Table, oid uint32, names map[int16]string) {
	for number, name := range names {
		if table.Hidden == nil || table.Hidden.OID != oid {
			if table.Hidden != nil {
				table.Hidden.Replaced = nil
			}
			table.Hidden = &Hidden{OID: oid, Names: map[int16]string{}, Replaced: table.Hidden}
		}
		if table.Hidden.Names[number] != name {
			table.Hidden.Names[number] = name
			s.Touch(table)
		}
	}
}

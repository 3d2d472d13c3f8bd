package offsets

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
)

// Format is the version of the records that this package writes, and the highest that it reads.
const Format = 1

const (
	// keptOutcomes is how many outcomes stay after they have been stored once.
	keptOutcomes = 32
	// maxOutcomes keeps their record within the size that Kafka allows by default.
	maxOutcomes = 512
)

// Topic names the compacted topic, with one partition, that holds the states of the connectors with this topic.prefix.
func Topic(prefix string) string { return "__walpost-offsets." + prefix }

// State is all that one connector remembers. It is stored as a record for the offset, one for signals and one for
// each table, so that a transaction writes only what has changed. It is not safe for concurrent use.
type State struct {
	Offset
	Signals Signals

	connector      string
	tables         map[tableName]*Table
	changed        map[tableName]bool
	signalsChanged bool
	named
}

type tableName struct{ schema, name string }

func (a tableName) compare(b tableName) int {
	return cmp.Or(cmp.Compare(a.schema, b.schema), cmp.Compare(a.name, b.name))
}

// recordKey and recordValue are format 1.
type recordKey struct {
	Connector string `json:"connector"`
	Kind      string `json:"kind"`
	Schema    string `json:"schema,omitempty"`
	Table     string `json:"table,omitempty"`
	Name      string `json:"name,omitempty"`
}

type recordValue struct {
	Format  int      `json:"format"`
	Offset  *Offset  `json:"offset,omitempty"`
	Signals *Signals `json:"signals,omitempty"`
	Table   *Table   `json:"table,omitempty"`
	namedValue
}

const (
	kindOffset  = "offset"
	kindSignals = "signals"
	kindTable   = "table"
)

// New returns the state of a connector that has never run.
func New(connector string) *State {
	return &State{connector: connector, tables: map[tableName]*Table{}, changed: map[tableName]bool{}}
}

// Tables returns the tables by name.
func (s *State) Tables() []*Table {
	tables := make([]*Table, 0, len(s.tables))
	for _, name := range slices.SortedFunc(maps.Keys(s.tables), tableName.compare) {
		tables = append(tables, s.tables[name])
	}
	return tables
}

// All yields the tables in no order.
func (s *State) All() iter.Seq[*Table] { return maps.Values(s.tables) }

// Table returns a table's entry, adding an empty one if there is none.
func (s *State) Table(schema, name string) *Table {
	table := s.tables[tableName{schema, name}]
	if table == nil {
		table = &Table{Schema: schema, Name: name}
		s.tables[tableName{schema, name}] = table
	}
	return table
}

// Touch notes that a table's entry has changed. One that is empty is removed from the topic.
func (s *State) Touch(table *Table) { s.changed[tableName{table.Schema, table.Name}] = true }

// Warn sets a table's warning about a subject, or removes the warning if it has no text. It reports whether that changed anything.
func (s *State) Warn(table *Table, subject string, warning Warning) bool {
	switch {
	case table.Warnings[subject].Text == warning.Text:
		return false
	case warning.Text == "":
		delete(table.Warnings, subject)
	case table.Warnings == nil:
		table.Warnings = map[string]Warning{subject: warning}
	default:
		table.Warnings[subject] = warning
	}
	s.Touch(table)
	return true
}

// TouchSignals notes that Signals has changed.
func (s *State) TouchSignals() { s.signalsChanged = true }

// Conclude records an outcome. A failure mars what is left of the same signal. It reports whether anything is left.
func (s *State) Conclude(outcome Outcome) bool {
	outcome.Table, outcome.Failure = fmt.Sprintf("%.200s", outcome.Table), fmt.Sprintf("%.500s", outcome.Failure)
	s.Signals.Outcomes, s.signalsChanged = append(s.Signals.Outcomes, outcome), true
	s.Signals.keepLatest(maxOutcomes)
	left := false
	for _, table := range s.tables {
		for _, reading := range table.Readings() {
			if reading.Signal != outcome.Signal {
				continue
			}
			if left = true; outcome.Failure != "" && !reading.Marred {
				reading.Marred = true
				s.Touch(table)
			}
		}
	}
	return left
}

// Touched reports whether there is more to store than the offset.
func (s *State) Touched() bool { return s.signalsChanged || len(s.changed) > 0 || len(s.pending) > 0 }

// Store gives put the records that bring the topic up to date. The offset comes last, and always.
func (s *State) Store(put func(key, value []byte)) error {
	var errs []error
	store := func(key recordKey, value *recordValue) {
		key.Connector = s.connector
		keyText, err := json.Marshal(key)
		var valueText []byte
		if err == nil && value != nil {
			value.Format = Format
			valueText, err = compact(value)
		}
		errs = append(errs, err)
		put(keyText, valueText)
	}
	for name := range s.changed {
		key := recordKey{Kind: kindTable, Schema: name.schema, Table: name.name}
		if t := s.tables[name]; t.empty() {
			store(key, nil)
		} else {
			store(key, &recordValue{Table: t})
		}
	}
	for key, value := range s.pending {
		if value == nil {
			store(recordKey{Kind: key.kind, Name: key.name}, nil)
		} else {
			store(recordKey{Kind: key.kind, Name: key.name}, &recordValue{namedValue: *value})
		}
	}
	if s.signalsChanged {
		store(recordKey{Kind: kindSignals}, &recordValue{Signals: &s.Signals})
		s.Signals.keepLatest(keptOutcomes)
	}
	store(recordKey{Kind: kindOffset}, &recordValue{Offset: &s.Offset})
	clear(s.changed)
	clear(s.pending)
	s.signalsChanged = false
	return errors.Join(errs...)
}

// compact is JSON as Java writes it, in which < and > stand for themselves.
func compact(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes()), err
}

// Apply takes in the next committed record of the topic, and reports whether that completes one of this
// connector's transactions. Other connectors' records are passed over.
func (s *State) Apply(keyText, valueText []byte) (bool, error) {
	var key recordKey
	if err := json.Unmarshal(keyText, &key); err != nil || key.Connector != s.connector {
		return false, nil //nolint:nilerr // What we cannot have written is not ours.
	}
	var value recordValue
	if valueText != nil {
		err := json.Unmarshal(valueText, &value)
		if value.Format > Format {
			return false, fmt.Errorf("it has format %d, and this walpost reads up to %d: use the newer release that wrote it", value.Format, Format)
		}
		if err == nil {
			err = value.check(key)
		}
		if err != nil {
			return false, fmt.Errorf("it is damaged: %w", err)
		}
	}
	switch key.Kind {
	case kindOffset:
		s.Offset = *cmp.Or(value.Offset, &Offset{})
	case kindSignals:
		s.Signals = *cmp.Or(value.Signals, &Signals{})
	case kindTable:
		if name := (tableName{key.Schema, key.Table}); value.Table == nil {
			delete(s.tables, name)
		} else {
			s.tables[name] = value.Table
		}
	default:
		s.applyNamed(key.Kind, key.Name, value.namedValue)
	}
	return key.Kind == kindOffset, nil
}

func (v *recordValue) check(key recordKey) error {
	switch {
	case v.Format < 1:
		return errors.New("it has no format")
	case key.Kind == kindOffset && (v.Offset == nil || !slices.Contains([]Status{Running, Released, Reset}, v.Offset.Status)):
		return errors.New("it has no offset with a known status")
	case key.Kind == kindTable && (v.Table == nil || v.Table.Schema != key.Schema || v.Table.Name != key.Table):
		return errors.New("it does not describe the table in its key")
	case key.Kind == kindTable && (slices.Contains(v.Table.Snapshots, nil) || slices.Contains(v.Table.Backfills, nil)):
		return errors.New("it has an empty snapshot")
	}
	return nil
}

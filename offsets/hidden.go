package offsets

// Hidden remembers under which names the user's rules have hidden a table's columns, so that a column stays hidden
// when it or its table is renamed.
type Hidden struct {
	// OID is that of the table, which keeps it under any name.
	OID uint32 `json:"oid"`
	// Names has a schema.table.column for each attnum.
	Names map[int16]string `json:"names"`
}

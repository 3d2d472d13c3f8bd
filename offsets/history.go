package offsets

import "reflect"

// Commit identifies a transaction in the source's log. A server that was restored from a copy of its files reuses
// LSNs and transaction IDs, but not both together with the commit time.
type Commit struct {
	// LSN is where the commit record begins.
	LSN LSN `json:"lsn"`
	// XID is zero if no transaction is known. LSN then only marks where the idle span before the position begins.
	XID uint32 `json:"xid,omitempty"`
	// Micros is the commit time in Unix microseconds.
	Micros int64 `json:"micros,omitempty"`
}

// Coverage records the catalog entries that make the stream cover a table. PostgreSQL sends nothing when they change,
// so a comparison with today's catalog is the only way to learn that the stream has missed rows.
type Coverage struct {
	// Publication is the xmin of the publication's row, which changes with its name and its options.
	Publication uint32 `json:"publication,omitempty"`
	// Path is a hash of the entries that lead from the table to the publication.
	Path uint32 `json:"path,omitempty"`
	// Generated counts the generated columns that are published.
	Generated int `json:"generated,omitempty"`
	// Restricted is set if the publication has a row filter or a column list for the table.
	Restricted bool `json:"restricted,omitempty"`
	// Parent is the OID of the root, if the table is or was a partition that is published under its own name.
	Parent uint32 `json:"parent,omitempty"`
	// Heaps holds the table or, for a root, its leaf partitions, ordered by OID.
	Heaps []Heap `json:"heaps,omitempty"`
	// Truncation is set while the stream has yet to show whether new files come from a TRUNCATE of the whole table.
	Truncation *Truncation `json:"truncation,omitempty"`
	// RenewAt is where a stream of PostgreSQL 14 must begin anew in order to send the changes of an attached partition.
	RenewAt LSN `json:"renewAt,omitempty"`
	// Missed is the table's OID while the stream does not cover the table.
	Missed uint32 `json:"missed,omitempty"`
}

// Equal reports whether two coverages say the same.
func (c *Coverage) Equal(other *Coverage) bool { return reflect.DeepEqual(c, other) }

// Heap is a table that stores rows. The keys are short because a root may have thousands of partitions.
type Heap struct {
	OID uint32 `json:"o"`
	// File is the relfilenode, or zero for a heap that writes no log. Toast is the OID of the TOAST table or zero.
	File  uint32 `json:"f,omitempty"`
	Toast uint32 `json:"t,omitempty"`
	// Attachment is a hash of the transaction IDs that attached the partition and its ancestors to the root.
	Attachment uint32 `json:"a,omitempty"`
}

// Truncation is a TRUNCATE that would explain a table's new files.
type Truncation struct {
	XID uint32 `json:"xid"`
	// Before is an LSN that the transaction committed before.
	Before LSN `json:"before"`
}

package offsets

import "slices"

// ownReads are the IDs under which the connector reads rows that it knows a topic to lack.
var ownReads = []string{"walpost-gap", "walpost-attach", "walpost-repair", "walpost-moved"}

// Owed reports whether the table's topic is wrong until the read is done.
func (r *Reading) Owed() bool { return slices.Contains(ownReads, r.Signal) }

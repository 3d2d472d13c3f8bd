package offsets

import "slices"

// The IDs under which the connector reads rows that it knows a topic to lack.
const (
	// GapRead brings what the stream has missed.
	GapRead = "walpost-gap"
	// AttachRead brings the rows of a partition that was attached.
	AttachRead = "walpost-attach"
	// RepairRead sends rows again that went out with placeholders.
	RepairRead = "walpost-repair"
	// MovedRead sends a row again after its old record was removed.
	MovedRead = "walpost-moved"
)

// Owed reports whether the table's topic is wrong until the read is done.
func (r *Reading) Owed() bool {
	return slices.Contains([]string{GapRead, AttachRead, RepairRead, MovedRead}, r.Signal)
}

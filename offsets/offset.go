package offsets

import "github.com/walpost/walpost/envelope"

// Status says who is to carry on from an [Offset].
type Status string

// The statuses. It is empty if nothing is stored.
const (
	// Running is an offset that walpost resumes from.
	Running Status = "running"
	// Released is one that was handed to Kafka Connect, whose own offset counts from then on.
	Released Status = "released"
	// Reset is one that was discarded. The marker stays, so that an old offset of Connect's cannot come back.
	Reset Status = "reset"
)

// Offset is the part of a [State] that every Kafka transaction writes.
type Offset struct {
	Status Status `json:"status"`

	// Slot, Database, SystemID and Timeline say which log Position is a place in. Slot is empty after
	// a snapshot that no stream follows, and the last two in an offset that was taken from Connect.
	Slot     string `json:"slot,omitempty"`
	Database string `json:"database,omitempty"`
	SystemID string `json:"systemId,omitempty"`
	Timeline int32  `json:"timeline,omitempty"`

	// Position is that of the last thing published.
	Position Position `json:"position"`
	// Inherited is set until the stream has come to the last change that Debezium sent, inside a transaction.
	Inherited *Inherited `json:"inherited,omitempty"`

	// Withheld counts, by table, the events of a half-published transaction that were dropped or set aside.
	// A replay cannot tell them from the others, and its END must not count them.
	// Events that the connector added, to restore a row whose key collided, count as negative.
	Withheld map[string]int64 `json:"withheld,omitempty"`

	// Previous is the end of the last commit received, or the point of the last snapshot if that is later.
	// Unlike Position it stands still while the stream is idle, so that a replay gives the same versions.
	Previous LSN `json:"previous"`
	// Base is added to Previous in versions. It keeps them rising after a move to a log whose LSNs are lower.
	Base uint64 `json:"base,omitempty"`
	// Horizon lies below the LSN of every change that is yet to be streamed.
	Horizon LSN `json:"horizon,omitempty"`

	// Unseen holds streamed transactions that queries may not see yet.
	Unseen []uint32 `json:"unseen,omitempty"`
	// Attached is a transaction ID. Every catalog change before this ID has been compared with the tables' Coverage.
	Attached uint32 `json:"attached,omitempty"`
	// Last is the last transaction received. The log holds no published transaction between Last and Position.
	Last Commit `json:"last,omitzero"`
	// Stream is a hash of the publication's name and the stream's options, which decide what the slot sends.
	Stream uint32 `json:"stream,omitempty"`
	// Standby is set if the slot is on a standby.
	Standby bool `json:"standby,omitempty"`
	// Gap is the error with which the stream last stopped at a gap, with its fix. The next start checks again.
	Gap string `json:"gap,omitempty"`
}

// Inherited is how far Debezium came in a transaction, which it knows by its id and not by its commit.
type Inherited struct {
	XID    uint32 `json:"xid"`
	Change LSN    `json:"change"`
	Nth    uint32 `json:"nth"`
}

// ChangeVersion is the version of the change at lsn in the transaction that is being streamed.
func (o *Offset) ChangeVersion(lsn LSN) envelope.Version {
	return envelope.Version{Commit: o.Base + uint64(o.Previous), Change: uint64(lsn)}
}

// Snapshot returns the version for rows that were read at point, which the stream must have reached, while the
// slot's restart_lsn was restart. It is above that of all that was published, and below that of all that will be.
func (o *Offset) Snapshot(point, restart LSN) envelope.Version {
	o.Previous = max(o.Previous, point)
	o.Horizon = max(o.Horizon, max(restart, 1)-1)
	return o.ChangeVersion(o.Horizon)
}

// Restart gives up the position and begins again at point. If that may be a place in another log than before,
// versions are kept from falling.
func (o *Offset) Restart(point LSN, otherLog bool) {
	base := o.Base
	if otherLog && point <= o.Previous {
		base += uint64(o.Previous)
	}
	*o = Offset{Status: Running, Position: Between(point), Previous: point, Base: base}
}

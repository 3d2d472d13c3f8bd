package offsets

import (
	"encoding/json"
	"fmt"
	"time"
)

// Connect is the meaning of an offset that Debezium stored through Kafka Connect.
type Connect struct {
	// Resume is where the slot is to be read from. It is zero if Debezium stored no position.
	Resume LSN
	// Exact is set if Resume is the end of a commit. If not, the slot may rightly be confirmed beyond it.
	Exact bool
	// Inherited is set if the offset lies inside a transaction, which the slot will send again.
	Inherited *Inherited
	// Snapshotting is set if the initial snapshot is unfinished.
	Snapshotting bool
	// Backfills are the incremental snapshots that were running or waiting.
	Backfills []ConnectBackfill
}

// ConnectBackfill is one table of an incremental snapshot of Debezium's. How far that came is stored as serialized
// Java objects, and is not read.
type ConnectBackfill struct {
	Table     string `json:"incremental_snapshot_collections_id"`
	Filter    string `json:"incremental_snapshot_collections_additional_condition"`
	Surrogate string `json:"incremental_snapshot_collections_surrogate_key"`
	Signal    string `json:"incremental_snapshot_collections_correlation_id"`
}

// connectValue has the fields of Debezium's offset that matter to us.
type connectValue struct {
	LSN         uint64 `json:"lsn"`
	Processed   uint64 `json:"lsn_proc"`
	Commit      uint64 `json:"lsn_commit"`
	MessageType string `json:"messageType"`
	Micros      int64  `json:"ts_usec"`

	Nth          uint32 `json:"lsn_events_processed,omitempty"`
	XID          uint64 `json:"txId,omitempty"`
	Snapshot     any    `json:"snapshot,omitempty"` // a kind, or in old releases true
	Completed    bool   `json:"snapshot_completed,omitempty"`
	LastRecord   bool   `json:"last_snapshot_record,omitempty"`
	Incrementals string `json:"incremental_snapshot_collections,omitempty"`
}

// ConnectKey returns the key under which Connect stores a Debezium connector's offset.
func ConnectKey(connector, prefix string) []byte {
	key, _ := compact([]any{connector, map[string]string{"server": prefix}}) // Strings always encode.
	return key
}

// ConnectValue returns an offset from which Debezium resumes exactly after the transactions that commit before lsn.
// It must be flat and say COMMIT: Debezium snapshots again if it is nested, and loses changes after any other type.
func ConnectValue(lsn LSN, now time.Time) []byte {
	at := uint64(lsn)
	value, _ := json.Marshal(connectValue{LSN: at, Processed: at, Commit: at, MessageType: "COMMIT", Micros: now.UnixMicro()}) // Numbers always encode.
	return value
}

// ParseConnect reads the value of one of Debezium's offsets.
func ParseConnect(text []byte) (*Connect, error) {
	var v connectValue
	if err := json.Unmarshal(text, &v); err != nil {
		return nil, fmt.Errorf("it is not an offset of Debezium's PostgreSQL connector: %w", err)
	}
	c := &Connect{Exact: v.Commit != 0}
	for _, lsn := range []uint64{v.LSN, v.Processed, v.Commit} {
		if lsn != 0 {
			c.Resume = LSN(lsn)
		}
	}
	initial := v.Snapshot == true || v.Snapshot == "true" || v.Snapshot == "INITIAL"
	c.Snapshotting = c.Resume == 0 || (initial && !v.Completed && !v.LastRecord)

	// The snapshot's own transaction id stays in the offset until streaming begins, and messageType is unset till then.
	switch v.MessageType {
	case "BEGIN":
		c.Inherited = &Inherited{XID: uint32(v.XID), Nth: 1}
	case "INSERT", "UPDATE", "DELETE", "TRUNCATE", "MESSAGE":
		// Releases before 3.7 do not count the rows that share an LSN. Sending some again is better than losing any.
		c.Inherited = &Inherited{XID: uint32(v.XID), Change: LSN(v.LSN), Nth: max(v.Nth, 1)}
	}
	if v.XID == 0 {
		c.Inherited = nil
	}
	if v.Incrementals != "" {
		if err := json.Unmarshal([]byte(v.Incrementals), &c.Backfills); err != nil {
			return nil, fmt.Errorf("its incremental_snapshot_collections cannot be read: %w", err)
		}
	}
	return c, nil
}

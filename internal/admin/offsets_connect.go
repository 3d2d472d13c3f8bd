package admin

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/offsets"
)

// ConnectOffsets is the body that Kafka Connect's /connectors/NAME/offsets gives and takes.
type ConnectOffsets struct {
	Offsets []ConnectOffset `json:"offsets"`
}

// ConnectOffset is the offset of one partition. A null Offset discards it.
type ConnectOffset struct {
	Partition json.RawMessage `json:"partition"`
	Offset    json.RawMessage `json:"offset"`
}

func connectOffset(partition, offset any) ConnectOffset {
	// Strings and numbers always encode.
	partitionText, _ := json.Marshal(partition)
	offsetText, _ := json.Marshal(offset)
	return ConnectOffset{partitionText, offsetText}
}

func (o ConnectOffset) discards() bool { return len(o.Offset) == 0 || string(o.Offset) == "null" }

type sourcePartition struct {
	Server string `json:"server"`
}

// sourceOffset is Debezium's offset. That cannot name a place inside a transaction by the transaction's commit,
// so two fields of ours do, which Debezium passes over.
type sourceOffset struct {
	LSN         uint64 `json:"lsn"`
	Processed   uint64 `json:"lsn_proc"`
	Commit      uint64 `json:"lsn_commit"`
	MessageType string `json:"messageType"`
	XID         uint32 `json:"txId,omitempty"`
	Events      uint32 `json:"lsn_events_processed,omitempty"`
	Snapshot    string `json:"snapshot,omitempty"`

	Change uint64 `json:"walpost_change_lsn,omitempty"`
	Nth    uint32 `json:"walpost_change_number,omitempty"`
}

func (s Stored) connectForm() (sourceOffset, bool) {
	at, ok := s.position()
	commit := uint64(at.Commit)
	form := sourceOffset{LSN: commit, Processed: commit, Commit: commit, MessageType: "COMMIT", Change: uint64(at.Change), Nth: at.Nth}
	inherited, snapshotting := s.Inherited, false
	for table := range s.All() {
		snapshotting = snapshotting || slices.ContainsFunc(table.Snapshots, func(s *offsets.Snapshot) bool { return s.Signal == "" })
	}
	if s.Debezium != nil {
		inherited, snapshotting = s.Debezium.Inherited, s.Debezium.Snapshotting
	}
	if snapshotting {
		form.Snapshot = "INITIAL"
	}
	if inherited != nil {
		form.MessageType, form.XID, form.Events = "BEGIN", inherited.XID, inherited.Nth
		if inherited.Change != 0 {
			form.MessageType, form.LSN, form.Processed = "UPDATE", uint64(inherited.Change), uint64(inherited.Change)
		}
	}
	return form, ok
}

// SourceOffsets returns the offset that a connector would go on from, as Debezium would have stored it.
func SourceOffsets(ctx context.Context, cfg *config.Source, log *slog.Logger) (ConnectOffsets, error) {
	list := ConnectOffsets{Offsets: []ConnectOffset{}}
	stored, err := Load(ctx, cfg, log)
	if err != nil {
		return list, err
	}
	if form, ok := stored.connectForm(); ok {
		list.Offsets = append(list.Offsets, connectOffset(sourcePartition{cfg.Topics.Prefix}, form))
	}
	return list, nil
}

// PlanSourceOffsets prepares to give a connector an offset of Debezium's, or one from [SourceOffsets].
func PlanSourceOffsets(ctx context.Context, cfg *config.Source, log *slog.Logger, list ConnectOffsets) (*Change, error) {
	var partition sourcePartition
	if len(list.Offsets) != 1 || json.Unmarshal(list.Offsets[0].Partition, &partition) != nil || partition.Server != cfg.Topics.Prefix {
		return nil, refuse(ErrBadOffset, `the connector has one offset, whose partition is {"server": %q}`, cfg.Topics.Prefix)
	}
	given := list.Offsets[0]
	if given.discards() {
		return PlanReset(ctx, cfg, log)
	}
	var form sourceOffset
	connect, err := offsets.ParseConnect(given.Offset)
	if err != nil {
		return nil, refuse(ErrBadOffset, "cannot use the offset: %v", err)
	} else if connect.Resume == 0 {
		return nil, refuse(ErrBadOffset, "the offset has none of lsn, lsn_proc and lsn_commit")
	}
	_ = json.Unmarshal(given.Offset, &form) // Only an old Debezium's "snapshot": true does not fit, and the rest is still read.
	return planSet(ctx, cfg, log, func(stored Stored, slot *Slot, _ offsets.LSN) (offsets.Offset, error) {
		if now, _ := stored.connectForm(); connect.Snapshotting && (stored.Status != offsets.Running || now.Snapshot == "") {
			return offsets.Offset{}, refuse(ErrBadOffset, "the offset is that of an unfinished snapshot, which cannot be gone on with; reset the offsets to take it again")
		}
		to := offsets.Offset{Position: offsets.Between(connect.Resume), Inherited: connect.Inherited}
		if form.Nth > 0 {
			to.Position.Change, to.Position.Nth = offsets.LSN(form.Change), form.Nth
		}
		if !connect.Exact && slot.Restart <= connect.Resume {
			// It is the LSN of a change, which may lie before the point at which the slot was made.
			to.Position.Commit = max(to.Position.Commit, slot.Confirmed)
		}
		return to, nil
	})
}

type sinkPartition struct {
	Topic     string      `json:"kafka_topic"`
	Partition json.Number `json:"kafka_partition"`
}

type sinkOffset struct {
	Offset json.Number `json:"kafka_offset"`
}

// SinkOffsets returns a sink's positions as Kafka Connect gives those of a sink connector.
func SinkOffsets(ctx context.Context, cfg *config.Sink, log *slog.Logger) (ConnectOffsets, error) {
	list := ConnectOffsets{Offsets: []ConnectOffset{}}
	positions, err := SinkPositions(ctx, cfg, log)
	for _, p := range positions {
		if p.Offset != Beginning {
			list.Offsets = append(list.Offsets, connectOffset(
				map[string]any{"kafka_topic": p.Topic, "kafka_partition": p.Partition}, map[string]int64{"kafka_offset": p.Offset}))
		}
	}
	return list, err
}

// PlanSinkOffsets prepares to give a sink offsets in the form of [SinkOffsets]. Partitions that are not named stay as they are.
func PlanSinkOffsets(ctx context.Context, cfg *config.Sink, log *slog.Logger, list ConnectOffsets) (*Change, error) {
	if len(list.Offsets) == 0 {
		return nil, refuse(ErrBadOffset, "there are no offsets to set")
	}
	var wanted []SinkPosition
	for _, given := range list.Offsets {
		var partition sinkPartition
		err := json.Unmarshal(given.Partition, &partition)
		number, numberErr := partition.Partition.Int64()
		if err != nil || numberErr != nil || partition.Topic == "" || number < 0 || number != int64(int32(number)) {
			return nil, refuse(ErrBadOffset, `a sink's partition is like {"kafka_topic": "orders.public.orders", "kafka_partition": 0}`)
		}
		position := SinkPosition{Topic: partition.Topic, Partition: int32(number), Offset: Beginning}
		if !given.discards() {
			var offset sinkOffset
			err := json.Unmarshal(given.Offset, &offset)
			if position.Offset, numberErr = offset.Offset.Int64(); err != nil || numberErr != nil || position.Offset < 0 {
				return nil, refuse(ErrBadOffset, `a sink's offset is like {"kafka_offset": 42}, or null`)
			}
		}
		wanted = append(wanted, position)
	}
	return PlanSinkSet(ctx, cfg, log, wanted)
}

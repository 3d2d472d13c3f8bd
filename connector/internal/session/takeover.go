package session

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/connector/internal/publication"
	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/offsets"
	"github.com/walpost/walpost/signal"
)

// inheritance is an offset that Debezium left.
type inheritance struct {
	*offsets.Connect
	// first is set if walpost has never run this connector, and so knows none of its tables.
	first bool
}

// inherit makes Debezium's offset ours, if there is one and ours does not count. It returns nil if it did not look or
// found none. If Debezium's snapshot was unfinished there is no position to take, and the state stays as it is.
func (s *session) inherit(ctx context.Context, slot *wal.Slot) (*inheritance, error) {
	if s.state.Status != "" && s.state.Status != offsets.Released {
		return nil, nil
	}
	connect, found, err := offsets.LoadConnect(ctx, s.cfg, s.log)
	switch {
	case errors.Is(err, kerr.TopicAuthorizationFailed) && s.state.Status == "":
		// Kafka says so also of a topic that does not exist.
		if slot != nil {
			s.log.Warn("the slot exists, but Kafka Connect's offsets cannot be read; starting with a snapshot instead of taking over", "error", err)
		}
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("looking for an offset of Debezium's: %w", err)
	case !found:
		return nil, nil
	}
	debezium := &inheritance{Connect: connect, first: s.state.Status == ""}
	if connect.Snapshotting {
		s.log.Info("Debezium had not finished its snapshot; taking it again")
		return debezium, nil
	}
	s.log.Info("taking over from Debezium", "lsn", connect.Resume, "inside_transaction", connect.Inherited != nil)
	s.state.Restart(connect.Resume, false)
	s.state.Slot, s.state.Database, s.state.Inherited = s.cfg.Slot.Name, s.cfg.Database.Name, connect.Inherited
	return debezium, nil
}

// adopt takes the tables' rows for published, and begins anew the backfills that Debezium had not finished.
func (s *session) adopt(ctx context.Context, tables []publication.Table, debezium *inheritance) error {
	if debezium.first {
		for _, t := range tables {
			s.know(t)
		}
	}
	if err := s.reconcile(ctx, tables); err != nil {
		return err
	}
	for _, b := range debezium.Backfills {
		sig := signal.Signal{ID: b.Signal, Collections: []string{b.Table}, SurrogateKey: b.Surrogate}
		if b.Filter != "" {
			sig.Conditions = []signal.Condition{{Collection: ".*", Filter: b.Filter}}
		}
		if err := s.execute(ctx, sig); err != nil {
			return err
		}
	}
	return nil
}

// completeInherited sends what is missing of the last change that Debezium sent. A delete, its tombstone and the create
// of a key change share one offset, and Debezium may have stopped between them.
func (s *session) completeInherited(ctx context.Context, r *relation, event *plan.Event, messages []wal.Message) error {
	if len(r.table.Key) == 0 || (event.Op != envelope.OpDelete && !r.table.KeyDiffers(event.Before, event.After)) {
		_, err := s.emitter.Row(ctx, r.table, event, nil)
		return err
	}
	reselected, err := s.reread(ctx, r.table, messages)
	if err != nil {
		return err
	}
	s.emitter.Replay(false)
	mark, control := s.batch.Mark(), envelope.ControlTopic(s.cfg.Topics.Prefix)
	if _, err := s.emitter.Row(ctx, r.table, event, reselected); err != nil {
		return err
	}
	records := slices.DeleteFunc(slices.Clone(s.batch.Since(mark)), func(record kgo.Record) bool { return record.Topic == control })
	// Transforms may have dropped some of them, and sent the others to several topics.
	takeBack := func(records []kgo.Record) {
		for _, record := range records {
			s.batch.Remove(mark, record.Topic, 1)
		}
	}
	sent := min(1, len(records))
	for ; sent < len(records); sent++ {
		present, err := s.wasSent(ctx, &records[sent])
		if err != nil {
			takeBack(records)
			return err
		} else if !present {
			s.log.Info("completing a change that Debezium left half sent", "table", r.table.String(), "records", len(records)-sent)
			break
		}
	}
	takeBack(records[:sent])
	return nil
}

// wasSent reports whether the last record of a key in its topic is the same kind as record: a tombstone,
// or the create of a key change.
func (s *session) wasSent(ctx context.Context, record *kgo.Record) (bool, error) {
	// What Debezium sent last is at the end, but for a batch that it may have aborted.
	const tail = 32 << 10
	var last *kgo.Record
	err := kafka.ReadTail(ctx, s.cfg.Consumer, s.log, record.Topic, tail, func(other *kgo.Record) error {
		if bytes.Equal(other.Key, record.Key) {
			last = other
		}
		return nil
	})
	switch {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		s.log.Warn("cannot see whether Debezium sent all records of its last change, so some may come twice", "error", err)
		return false, nil
	case err != nil || last == nil:
		return false, err
	case record.Value == nil:
		return last.Value == nil, nil
	default:
		return slices.ContainsFunc(last.Headers, func(h kgo.RecordHeader) bool { return h.Key == envelope.HeaderOldKey }), nil
	}
}

package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/walpost/walpost/connector/internal/publication"
	"github.com/walpost/walpost/connector/internal/wal"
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
	var none *inheritance
	if s.state.Status != "" && s.state.Status != offsets.Released {
		return none, nil
	}
	connect, found, err := offsets.LoadConnect(ctx, s.cfg, s.log)
	if errors.Is(err, kerr.TopicAuthorizationFailed) && s.state.Status == "" {
		// Kafka says so also of a topic that does not exist.
		if slot != nil {
			s.log.Warn("the slot exists, but Kafka Connect's offsets cannot be read; starting with a snapshot instead of taking over", "error", err)
		}
		return none, nil
	} else if err != nil {
		return nil, fmt.Errorf("looking for an offset of Debezium's: %w", err)
	} else if !found {
		return none, nil
	}
	heir := &inheritance{Connect: connect, first: s.state.Status == ""}
	if connect.Snapshotting {
		s.log.Info("Debezium had not finished its snapshot; taking it again")
		return heir, nil
	}
	s.log.Info("taking over from Debezium", "lsn", connect.Resume, "inside_transaction", connect.Inherited != nil)
	s.state.Restart(connect.Resume, false)
	s.state.Slot, s.state.Database, s.state.Inherited = s.cfg.Slot.Name, s.cfg.Database.Name, connect.Inherited
	return heir, nil
}

// adopt takes the tables' rows for published, and begins anew the backfills that Debezium had not finished.
func (s *session) adopt(ctx context.Context, tables []publication.Table, heir *inheritance) error {
	if heir.first {
		for _, t := range tables {
			stored := s.state.Table(t.Schema, t.Name)
			stored.OID = t.OID
			s.state.Touch(stored)
		}
	}
	if err := s.reconcile(ctx, tables); err != nil {
		return err
	}
	for _, b := range heir.Backfills {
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

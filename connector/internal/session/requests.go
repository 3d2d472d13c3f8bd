package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/request"
	"github.com/walpost/walpost/offsets"
	"github.com/walpost/walpost/signal"
)

const (
	// requestLife is how long a request counts, and so how long its ID is remembered.
	requestLife = 14 * 24 * time.Hour
	// maxAbove leaves room for the log to grow before a version overflows a bigint.
	maxAbove = 1 << 62
)

// requests is the loop's end of the request channel.
//
// A request is known by its ID and timestamp, and not by its offset, which means nothing once the topic is created
// again or set back. Both are stored in the Kafka transaction that schedules the reads, so a request takes effect once.
//
// A sink repeats its request until it has seen the floor. A repeat counts only if the reads had ended before it.
type requests struct {
	arrived chan *kgo.Record
	// waiting is a record that waits for the end of a transaction.
	waiting *kgo.Record
	// blocking has the IDs of the requests that were granted while a snapshot was due. The loop takes no request
	// during a snapshot, so their repeats arrive late.
	blocking []string
}

// next delivers the next record, unless one is waiting.
func (r *requests) next() <-chan *kgo.Record {
	if r.waiting != nil {
		return nil
	}
	return r.arrived
}

// answerRequest acts on the waiting request, if there is one. The stream must stand between two transactions.
func (s *session) answerRequest(ctx context.Context) error {
	if len(s.requests.blocking) > 0 && !s.snapshotDue {
		for _, id := range s.requests.blocking {
			s.state.SetHandled(id, time.Now())
		}
		s.requests.blocking = nil
	}
	record := s.requests.waiting
	if record == nil {
		return nil
	}
	s.requests.waiting = nil
	r, bad := request.Parse(record.Value)
	r.ID = cmp.Or(r.ID, fmt.Sprintf("record %d of %d", record.Offset, record.Timestamp.UnixMilli()))
	if !s.isDue(r, record.Timestamp) {
		return nil
	}
	bad = cmp.Or(bad, s.checkRequest(r))
	switch {
	case bad != nil:
		s.refuse(signal.Signal{ID: r.ID}, "", bad)
	case !s.state.Handled(r.ID).IsZero() && slices.ContainsFunc(s.captured, isReadFor(r.ID)):
	default:
		if err := s.grant(ctx, r); err != nil {
			return err
		}
	}
	if s.snapshotDue {
		s.requests.blocking = append(s.requests.blocking, r.ID)
	}
	s.state.PruneHandled(time.Now().Add(-requestLife))
	s.state.SetHandled(r.ID, time.Now())
	s.state.SetHandled(r.ID, record.Timestamp) // The sender's clock may be ahead.
	return nil
}

// isDue reports whether a request is for this connector, and has yet to be acted on.
func (s *session) isDue(r request.Request, sent time.Time) bool {
	ours := r.Connector == "" || r.Connector == s.cfg.Name
	return ours && sent.After(s.state.Handled(r.ID)) && time.Since(sent) < requestLife
}

// isReadFor returns a test for the tables that have an unfinished read with this ID.
func isReadFor(id string) func(*offsets.Table) bool {
	return func(table *offsets.Table) bool {
		return slices.ContainsFunc(table.Readings(), func(reading *offsets.Reading) bool { return reading.Signal == id })
	}
}

func (s *session) checkRequest(r request.Request) error {
	switch {
	case r.Filter != "" && !s.cfg.Signals.Enabled():
		return config.ErrFilterNeedsSignals
	case r.Above != nil && r.Above.Commit > maxAbove:
		return fmt.Errorf("the request asks for versions above %d, and the limit is %d", r.Above.Commit, uint64(maxAbove))
	}
	return nil
}

// grant schedules the reads that a request asks for.
func (s *session) grant(ctx context.Context, r request.Request) error {
	sig := signal.Signal{ID: r.ID, Type: signal.ExecuteSnapshot, Blocking: r.Blocking, SurrogateKey: r.SurrogateKey}
	if r.Filter != "" {
		sig.Conditions = []signal.Condition{{Collection: ".*", Filter: r.Filter}}
	}
	if err := s.prepareFor(ctx, sig); err != nil {
		return err
	}
	tables, refusals, err := s.requestedTables(r)
	if err != nil {
		return err
	}
	if len(tables) > 0 && r.Above != nil {
		s.raiseVersions(*r.Above, "request "+r.ID)
		s.announceAgain(tables)
	}
	// A session that failed part of the way through this request has committed some of its reads.
	tables = slices.DeleteFunc(tables, isReadFor(r.ID))
	if r.Blocking || r.Filter != "" || r.SurrogateKey != "" {
		return s.enqueue(ctx, sig, tables, refusals)
	}
	cause := fmt.Sprintf("%.300s", cmp.Or(r.Cause, "request "+r.ID))
	for _, table := range tables {
		if err := hasRoom(table); err != nil {
			refusals = append(refusals, refusal{table.String(), err})
		} else if err := s.readAgain(ctx, table, r.ID, cause); err != nil {
			return err
		}
		s.state.Warn(table, keysWarning, offsets.Warning{})
	}
	for _, refused := range refusals {
		s.refuse(sig, refused.name, refused.cause)
	}
	return nil
}

// requestedTables returns the captured tables that a request names, by themselves or by their topics.
func (s *session) requestedTables(r request.Request) ([]*offsets.Table, []refusal, error) {
	tables, refusals := s.resolve(r.Tables)
	sources, err := s.topicSources()
	if err != nil {
		return nil, nil, err
	}
	for _, topic := range r.Topics {
		if len(sources[topic]) == 0 {
			refusals = append(refusals, refusal{topic, errors.New("no captured table is published to that topic")})
		}
		for _, table := range sources[topic] {
			if !slices.Contains(tables, table) {
				tables = append(tables, table)
			}
		}
	}
	if r.Connector == "" && len(refusals) > 0 {
		s.log.Info("a request names tables or topics that are not this connector's; another connector may have them",
			"request", r.ID, "first", fmt.Sprintf("%.300s", refusals[0].name))
		refusals = nil
	}
	return tables, refusals, nil
}

// topicSources returns the captured tables that feed each topic. A table whose rows choose their topics feeds none:
// reading an outbox again would repeat its events in topics that still have them.
func (s *session) topicSources() (map[string][]*offsets.Table, error) {
	sources := map[string][]*offsets.Table{}
	for _, table := range s.state.Tables() {
		if table.OID == 0 || s.cfg.Signals.IsTable(table.Schema, table.Name) {
			continue
		}
		destinations, err := s.cfg.Destinations(s.cfg.Topics.Table(table.Schema, table.Name))
		if err != nil {
			return nil, err
		}
		if destinations.ByValue {
			continue
		}
		for _, topic := range destinations.Topics {
			sources[topic] = append(sources[topic], table)
		}
	}
	return sources, nil
}

// raiseVersions makes all later versions higher than one that a consumer holds.
func (s *session) raiseVersions(above envelope.Version, cause string) {
	if s.state.RaiseAbove(above) {
		s.emitter.Log(slog.LevelInfo, "raised the base of versions", "base", s.state.Base, "cause", cause)
		s.announceAgain(s.captured)
	}
}

// announceAgain has each table's schema sent again with its next event. A consumer may hold a schema from before the
// versions fell, which would count as the latest once they have risen past it.
func (s *session) announceAgain(tables []*offsets.Table) {
	for _, table := range tables {
		table.Shape = ""
		s.state.Touch(table)
	}
}

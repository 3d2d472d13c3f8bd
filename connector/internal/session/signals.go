package session

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/connector/internal/backfill"
	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/offsets"
	"github.com/walpost/walpost/signal"
)

// What may wait for one table is bounded, since it is stored in one record.
const (
	maxWaiting      = 256
	maxWaitingBytes = 256 << 10
)

// A signal only changes the state, and so takes effect in the same Kafka transaction that moves past it: once.
// Whatever can fail is done before the first change.

// signalRow publishes an insert into the signal table, like any other, and acts on it.
func (s *session) signalRow(ctx context.Context, r *relation, event *plan.Event) error {
	var (
		sig signal.Signal
		bad = errors.New("the signal table must have three columns: id, type and data")
	)
	if row := event.After; len(row) >= 3 {
		sig, bad = signal.Parse(string(row[0].Text), string(row[1].Text), row[2].Text)
	}
	if err := s.prepareFor(ctx, sig); err != nil {
		return err
	}
	if _, err := s.emitter.Row(ctx, r.table, event, nil); err != nil {
		return err
	}
	// From here the change counts as done, even if a notification about it fails.
	s.state.Position = s.at
	return s.act(ctx, sig, bad)
}

// signalRecord acts on a record of the signal topic. One with another key is for another connector.
func (s *session) signalRecord(ctx context.Context, record *kgo.Record) error {
	sig, bad := signal.ParseRecord(record.Value)
	ours := string(record.Key) == s.cfg.Topics.Prefix
	if ours {
		if err := s.prepareFor(ctx, sig); err != nil {
			return err
		}
	}
	s.state.Signals.Next = record.Offset + 1
	s.state.TouchSignals()
	if !ours {
		s.log.Info("passing over a signal whose key is not this connector's topic.prefix", "offset", record.Offset, "key", fmt.Sprintf("%.100s", record.Key))
		return nil
	}
	return s.act(ctx, sig, bad)
}

// prepareFor looks for new tables, since a signal often follows at once on adding the table that it names.
func (s *session) prepareFor(ctx context.Context, sig signal.Signal) error {
	if sig.Type != signal.ExecuteSnapshot {
		return nil
	}
	if err := s.watcher.look(ctx, s.conn); err != nil {
		return err
	}
	return s.follow(ctx)
}

// act returns no error for a signal that is bad: that is logged and recorded, and the stream goes on.
func (s *session) act(ctx context.Context, sig signal.Signal, bad error) error {
	if bad != nil {
		s.refuse(sig, "", bad)
		return nil
	}
	switch sig.Type {
	case signal.ExecuteSnapshot:
		return s.execute(ctx, sig)
	case signal.StopSnapshot:
		return s.stop(ctx, sig)
	case signal.PauseSnapshot, signal.ResumeSnapshot:
		return s.backfills.Pause(ctx, sig.ID, sig.Type == signal.PauseSnapshot)
	case signal.Log:
		message := strings.Replace(sig.Message, "{}", s.state.Position.Commit.String(), 1)
		s.emitter.Log(slog.LevelInfo, "log signal", "signal", sig.ID, "message", message)
	case signal.WindowOpen, signal.WindowClose:
	}
	return nil
}

func (s *session) refuse(sig signal.Signal, table string, cause error) {
	attributes := []any{"signal", sig.ID, "error", cause}
	if table != "" {
		attributes = append(attributes, "table", table)
	}
	s.emitter.Log(slog.LevelError, "cannot act on a signal", attributes...)
	s.state.Conclude(offsets.Outcome{Signal: sig.ID, Table: table, Failure: cause.Error()})
}

func (s *session) execute(ctx context.Context, sig signal.Signal) error {
	if sig.ID == "" {
		sig.ID = "unnamed" // No id at all marks what we asked for ourselves.
	}
	tables, refusals := s.resolve(sig.Collections)
	return s.enqueue(ctx, sig, tables, refusals)
}

// enqueue schedules the reads that a signal asks for, and records its refusals.
func (s *session) enqueue(ctx context.Context, sig signal.Signal, tables []*offsets.Table, refusals []refusal) error {
	added := false
	for _, table := range tables {
		filter, err := filterFor(sig.Conditions, table)
		if err == nil {
			err = hasRoom(table)
		}
		if err == nil && filter == "" {
			s.state.Warn(table, keysWarning, offsets.Warning{})
		}
		reading := offsets.Reading{Signal: sig.ID}
		switch {
		case err != nil:
			refusals = append(refusals, refusal{table.String(), err})
		case sig.Blocking:
			reading.Floor, s.snapshotDue = true, true
			table.Snapshots = append(table.Snapshots, &offsets.Snapshot{Reading: reading, Query: filter})
			s.state.Touch(table)
		default:
			added = true
			s.backfills.Add(table, offsets.Backfill{Reading: reading, Filter: filter, Surrogate: sig.SurrogateKey})
		}
	}
	for _, r := range refusals {
		s.refuse(sig, r.name, r.cause)
	}
	if !added {
		return nil
	}
	return s.backfills.Started(ctx, sig.ID)
}

func (s *session) stop(ctx context.Context, sig signal.Signal) error {
	tables, refusals := s.resolve(sig.Collections)
	if len(sig.Collections) == 0 {
		tables = s.captured
	}
	for _, r := range refusals {
		s.refuse(sig, r.name, r.cause)
	}
	for _, table := range tables {
		if err := s.backfills.Drop(ctx, table, backfill.ErrStopped); err != nil {
			return err
		}
	}
	return nil
}

// refusal is an entry of a signal that cannot be acted on.
type refusal struct {
	name  string
	cause error
}

// resolve returns the captured tables that a signal's entries name, each once.
func (s *session) resolve(collections []string) ([]*offsets.Table, []refusal) {
	var (
		tables   []*offsets.Table
		refusals []refusal
	)
	candidates := slices.DeleteFunc(slices.Clone(s.captured), func(t *offsets.Table) bool { return t.OID == 0 || s.cfg.Signals.IsTable(t.Schema, t.Name) })
	for i, collection := range collections {
		matched, err := matching(collection, false, candidates)
		if err == nil && len(matched) == 0 {
			err = errors.New("no captured table has that name; write schema.table, in the letter case that PostgreSQL has, and check table.include.list")
		}
		if err != nil {
			refusals = append(refusals, refusal{collection, err})
		}
		if errors.Is(err, errSlow) {
			// Each of the rest could hold up the stream for as long again.
			return tables, append(refusals, refusal{strings.Join(collections[i+1:], ","), err})
		}
		for _, table := range matched {
			if !slices.Contains(tables, table) {
				tables = append(tables, table)
			}
		}
	}
	return tables, refusals
}

var errSlow = errors.New("a regular expression takes too long to match; remove its nested repetition")

// matching takes an entry as a regular expression, and if that matches nothing as a name, perhaps in double quotes.
func matching(entry string, ignoreCase bool, tables []*offsets.Table) ([]*offsets.Table, error) {
	var matched []*offsets.Table
	entry = strings.TrimSpace(entry)
	pattern, invalid := config.CompilePattern(entry, ignoreCase)
	for i := 0; invalid == nil && i < len(tables); i++ {
		if ok, err := pattern.Match(tables[i].String()); err != nil {
			return nil, errSlow
		} else if ok {
			matched = append(matched, tables[i])
		}
	}
	if len(matched) > 0 {
		return matched, nil
	}
	name := strings.NewReplacer(`""`, `"`, `"`, "").Replace(entry)
	if i := slices.IndexFunc(tables, func(t *offsets.Table) bool { return t.String() == name || t.String() == entry }); i >= 0 {
		return tables[i : i+1], nil
	}
	return nil, invalid
}

// filterFor returns the filter of the first condition that is for a table.
func filterFor(conditions []signal.Condition, table *offsets.Table) (string, error) {
	for _, condition := range conditions {
		if matched, err := matching(condition.Collection, true, []*offsets.Table{table}); err != nil {
			return "", err
		} else if len(matched) > 0 {
			return condition.Filter, nil
		}
	}
	return "", nil
}

func hasRoom(table *offsets.Table) error {
	size := 0
	for _, snapshot := range table.Snapshots {
		size += len(snapshot.Query)
	}
	for _, waiting := range table.Backfills {
		size += len(waiting.Filter) + len(waiting.Surrogate)
	}
	if len(table.Readings()) >= maxWaiting || size >= maxWaitingBytes {
		return fmt.Errorf("at most %d snapshots, with %d bytes of filters, may wait for one table; send it again when some have finished", maxWaiting, maxWaitingBytes)
	}
	return nil
}

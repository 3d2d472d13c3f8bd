package session

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/walpost/walpost/connector/internal/fault"
	"github.com/walpost/walpost/connector/internal/inspect"
	"github.com/walpost/walpost/connector/internal/publication"
	"github.com/walpost/walpost/connector/internal/publish"
	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

// preflight runs the checks before a process publishes anything. It refuses a first start that would fail half way,
// and only logs the rest: once there are topics to keep flowing, one table's trouble must not stop the others.
// A filter that fails to hide something is refused at every start, since what was published cannot be taken back.
func (s *session) preflight(ctx context.Context, slot *wal.Slot, resuming bool) error {
	if s.releasing || resuming && s.memory.Led() {
		return nil
	}
	subject := inspect.Connector{Config: s.cfg, Conn: s.conn, Publisher: s.publisher, Slot: slot, Resuming: resuming}
	if resuming {
		subject.Known = func(t publication.Table) bool { return s.state.Table(t.Schema, t.Name).OID == t.OID }
	}
	_, found, err := subject.Inspect(ctx)
	if err == nil && !resuming && s.replication != nil {
		var ownership finding.List
		ownership, err = subject.Ownership(ctx, s.state.Status != "")
		found.Add(ownership...)
	}
	if fault.Transient(err) || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	} else if err != nil {
		s.log.Warn("starting without all checks", "error", err)
	}
	obstacles := slices.DeleteFunc(found.Of(finding.Error), func(f finding.Finding) bool {
		return f.Tolerated || resuming && f.Check != finding.Filters
	})
	if len(obstacles) > 0 {
		return obstacles.Err()
	}
	for _, group := range slices.DeleteFunc(found, func(f finding.Finding) bool { return f.Logged }).Groups() {
		group.Log(s.log)
	}
	return nil
}

// Check goes through a start without taking the lock, and without changing anything.
func Check(ctx context.Context, cfg *config.Source, log *slog.Logger) ([]*envelope.Table, finding.List) {
	var found finding.List
	s := &session{cfg: cfg, log: log, memory: &Memory{}}
	defer s.close()
	var err error
	if s.conn, err = postgres.Connect(ctx, cfg.Database, "check"); err != nil {
		found.Add(postgres.ConnectionFinding(cfg.Database, err))
	} else if s.db = postgres.SameServer(cfg.Database, s.conn.PgConn()); cfg.Snapshot.Mode != config.SnapshotInitialOnly {
		if s.replication, err = wal.Connect(ctx, s.db, log); err == nil {
			err = s.replication.StayIdle(ctx) // Reading the offsets may wait a minute for a killed producer's transaction.
		}
		if err != nil {
			found.Add(postgres.ConnectionFinding(cfg.Database, err))
		}
	}
	if s.publisher, err = publish.Connect(ctx, cfg, log); err != nil {
		found.Add(finding.FromError(finding.Connection, "bootstrap.servers", err))
	} else {
		found.Add(s.publisher.CheckTransactions(ctx)...)
	}

	subject := inspect.Connector{Config: cfg, Conn: s.conn, Publisher: s.publisher}
	if s.conn != nil && cfg.Snapshot.Mode != config.SnapshotInitialOnly {
		found.Add(s.checkPosition(ctx, &subject)...)
	}
	if s.replication != nil {
		found.Add(s.checkFailover(ctx)...)
	}
	shapes, more, err := subject.Inspect(ctx)
	if found.Add(more...); err != nil {
		found.Add(finding.Unfinished(err))
	}
	return shapes, found
}

func (s *session) checkFailover(ctx context.Context) (found finding.List) {
	defer s.record(&found, finding.Server)()
	system, err := s.replication.Identify(ctx)
	if err == nil {
		err = s.prepareForFailover(ctx, system, nil) // Without a slot it only warns.
	}
	if err != nil {
		found.Add(finding.Unfinished(err))
	}
	return found
}

// record turns the session's warnings into findings, until the function that it returns is called.
func (s *session) record(found *finding.List, check finding.Check) (stop func()) {
	log := s.log
	s.log = found.Logger(check)
	return func() { s.log = log }
}

// checkPosition sets the subject's Slot and Resuming.
func (s *session) checkPosition(ctx context.Context, subject *inspect.Connector) (found finding.List) {
	// The slot comes first: a leader confirms it only up to an offset that is committed, and so can be read afterwards.
	var err error
	if subject.Slot, err = s.findSlot(ctx); err != nil {
		return finding.List{finding.FromError(finding.Slot, "slot.name", err)}
	}
	if s.publisher == nil {
		return nil
	}
	defer s.record(&found, finding.Position)()

	debezium, err := s.loadPosition(ctx, subject.Slot)
	if errors.Is(err, kerr.TopicAuthorizationFailed) && s.state == nil {
		return nil // The review of the topics names the right.
	} else if err != nil {
		return append(found, finding.FromError(finding.Position, "", err))
	}
	subject.Resuming = s.hasPosition()
	found.Add(s.checkTopics(ctx)...)
	if subject.Resuming && s.replication != nil {
		system, err := s.replication.Identify(ctx)
		if err == nil {
			subject.Resuming, err = s.canResume(ctx, system, subject.Slot, debezium)
		}
		if err == nil && subject.Resuming && s.state.Gap != "" {
			err = errors.New(s.state.Gap)
		}
		if err != nil {
			found.Add(finding.FromError(finding.Position, "slot.name", err))
		}
	}
	ownership, err := subject.Ownership(ctx, s.state.Status != "" || debezium != nil)
	if found.Add(ownership...); err != nil {
		found.Add(finding.Unfinished(err))
	}
	return found
}

func (s *session) loadPosition(ctx context.Context, slot *wal.Slot) (_ *inheritance, err error) {
	// The open transaction of a copy that was killed hides the end of the topic until it times out.
	const patience = 90 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if s.state, _, err = offsets.Load(ctx, s.cfg, slog.New(slog.DiscardHandler)); err != nil {
		return nil, err
	}
	return s.inherit(ctx, slot)
}

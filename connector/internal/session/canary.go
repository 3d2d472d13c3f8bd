package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/monitor"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

const (
	// maxStamps bounds those that wait for a stream that is far behind.
	maxStamps    = 256
	stampTimeout = time.Minute
)

var stamping = monitor.Wait{Stage: monitor.StageSource, What: "asking where the log ends", Timeout: stampTimeout}

// stamp is where the log ended at some time. Once the stream has come there, it has brought all that was committed before.
type stamp struct {
	lsn  offsets.LSN
	time time.Time
	// canary is set if consumers are to hear of it.
	canary bool
}

// canary ties the stream to the clock. It gives the source lag, shows a walsender that is stuck, and tells sinks
// how fresh they are. All its times are by this machine's clock.
type canary struct {
	// stamps are those that the stream has yet to reach, oldest first.
	stamps []stamp
	// due is when the next canary is.
	due time.Time
	// message is where the last logical message ends, and refused is set once the server has refused one.
	message offsets.LSN
	refused bool

	// asOf is the latest time before which all commits are in a batch.
	asOf time.Time
	// skew is how far this machine's clock is ahead of the server's.
	skew time.Duration
}

// reach moves asOf up to a time, and returns it.
func (c *canary) reach(t time.Time) time.Time {
	if t.After(c.asOf) {
		c.asOf = t
	}
	return c.asOf
}

// overdue reports whether the stream has yet to reach a stamp that is older than age.
func (c *canary) overdue(age time.Duration) bool {
	return len(c.stamps) > 0 && time.Since(c.stamps[0].time) > age
}

func (c *canary) add(next stamp) {
	if n := len(c.stamps); n == maxStamps {
		next.canary = next.canary || c.stamps[n-1].canary
		c.stamps = c.stamps[:n-1]
	}
	c.stamps = append(c.stamps, next)
}

// take removes the stamps up to lsn, and returns the last, as a canary if any was.
func (c *canary) take(lsn offsets.LSN) (last stamp, ok bool) {
	n := 0
	for ; n < len(c.stamps) && c.stamps[n].lsn <= lsn; n++ {
		last = stamp{c.stamps[n].lsn, c.stamps[n].time, last.canary || c.stamps[n].canary}
	}
	c.stamps = slices.Delete(c.stamps, 0, n)
	return last, n > 0
}

// sampleEvery is the time between stamps.
func (s *session) sampleEvery() time.Duration {
	every := s.report.task.SampleEvery()
	if interval := s.cfg.Canary; interval > 0 {
		// A whole number of them make an interval.
		return interval / ((interval + every - 1) / every)
	}
	return every
}

// sample takes a stamp.
func (s *session) sample(ctx context.Context) error {
	s.reportSample()
	s.report.task.Main.Begin(stamping)
	ctx, cancel := context.WithTimeout(ctx, stampTimeout)
	defer cancel()

	c, next := &s.canary, stamp{time: time.Now()}
	var serverTime time.Time
	if err := s.conn.QueryRow(ctx, "SELECT clock_timestamp()").Scan(&serverTime); err != nil {
		return fmt.Errorf("asking the source for the time: %w", err)
	}
	// An answer that was slow says little about the clocks.
	if took := time.Since(next.time); took < time.Second {
		c.skew = next.time.Add(took / 2).Sub(serverTime)
	}
	var err error
	if next.lsn, err = query.Flushed(ctx, s.conn); err != nil {
		return err
	}
	if next.canary = s.cfg.Canary > 0 && !next.time.Before(c.due); next.canary {
		// A session's first writes nothing, so that one that keeps failing leaves no trail of messages.
		if !c.due.IsZero() {
			if err := s.emitCanary(ctx, next.time); err != nil {
				return err
			}
		}
		next.lsn, c.due = max(next.lsn, c.message), next.time.Add(s.cfg.Canary-s.sampleEvery()/2)
	}
	c.add(next)
	return nil
}

// emitCanary writes a logical message, so that even a quiet database shows that decoding works. That takes no
// transaction id, and waits for no synchronous standby.
//
// Any other reader of the database would publish it, as Debezium does, so it is written only while there is none.
// For the sake of whoever reads our own slot after us, there is never more than one that we have yet to read.
func (s *session) emitCanary(ctx context.Context, now time.Time) error {
	c := &s.canary
	if c.refused || s.cfg.Signals.ReadOnly || c.message > s.state.Position.Commit {
		return nil
	}
	var flush string // Without, the message waits for the WAL writer.
	if postgres.Version(s.conn.PgConn()) >= 17 {
		flush = ", true"
	}
	var lsn []byte
	err := s.conn.QueryRow(ctx, `SELECT pg_logical_emit_message(false, $1::text, $2::text`+flush+`)::text
		WHERE NOT pg_is_in_recovery() AND NOT current_setting('transaction_read_only')::boolean
		AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database() AND slot_name <> $3)`,
		query.OwnMessage, now.UTC().Format(time.RFC3339Nano), s.cfg.Slot.Name).Scan(&lsn)
	switch {
	case err == nil:
		return c.message.UnmarshalText(lsn)
	case errors.Is(err, pgx.ErrNoRows):
		return nil
	case postgres.Code(err) != "" && !postgres.Transient(err):
		c.refused = true
		s.log.Info("the source takes no logical messages, so canaries go by the clock alone", "error", err)
		return nil
	default:
		return fmt.Errorf("writing a canary: %w", err)
	}
}

// passStamps acts on those that the stream has reached. They do not count while a snapshot has yet to bring older rows.
func (s *session) passStamps() error {
	c, task := &s.canary, s.report.task
	if len(c.stamps) == 0 {
		return nil
	}
	var (
		last    stamp
		reached bool
	)
	if !s.snapshotDue {
		last, reached = c.take(s.state.Position.Commit)
	}
	if len(c.stamps) > 0 {
		task.Input.Continue(receiving)
	} else {
		task.Input.End()
	}
	if !reached {
		return nil
	}
	if last.canary {
		if err := s.addCanary(envelope.Canary{Time: last.time}); err != nil {
			return err
		}
	}
	asOf := c.reach(last.time)
	published := func() {
		task.Published(asOf)
		task.Progress()
	}
	if s.unshipped() || s.report.sent.Load() > 0 {
		s.batch.OnCommit(published)
	} else {
		published()
	}
	return nil
}

// retireCanary tells consumers to expect no more, if that is so: else they would look staler for ever.
func (s *session) retireCanary() error {
	if s.state.Status == offsets.Running && (s.cfg.Canary > 0 || !s.shippedAt.IsZero()) {
		return nil
	}
	return s.addCanary(envelope.Canary{Time: time.Now(), Final: true})
}

func (s *session) addCanary(canary envelope.Canary) error {
	canary.Connector, canary.Time, canary.Version = s.cfg.Name, canary.Time.UTC(), s.state.Ceiling()
	value, err := envelope.Control{Canary: &canary}.Encode()
	if err != nil {
		return fmt.Errorf("encoding a canary: %w", err)
	}
	s.batch.Add(envelope.ControlTopic(s.cfg.Topics.Prefix), []byte("canary "+s.cfg.Name), value, nil, time.Now())
	return nil
}

package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/walpost/walpost/connector/internal/emit"
	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/offsets"
)

// decoder is what the loop remembers of the stream from one message to the next.
type decoder struct {
	relations map[uint32]*relation
	// began is where the stream began, and logEnd where the log ended then.
	began, logEnd offsets.LSN

	// transaction is the latest, and open is set until its commit.
	transaction wal.Transaction
	open        bool
	// at is the position of the latest message. While that is not beyond the state's, the message is a replay.
	at offsets.Position

	now         time.Time
	event       plan.Event
	change      wal.Change
	definitions definitions
	rereads
}

// relation is a table as the stream last described it.
type relation struct {
	message *pglogrepl.RelationMessage
	// captured is set if its changes are published, and signals if it is the signal table and that channel is on.
	captured, signals bool
	// table is made when the first change needs it.
	table *emit.Table
	// key places a change of the table's key in the stream.
	key keyState
}

// decode takes the messages of a block in turn. If it fails, the state covers just the messages before that one.
func (s *session) decode(ctx context.Context, messages []wal.Message) error {
	s.now = time.Now()
	clear(s.answers) // They go by the addresses of messages, which the next block uses again.
	messages, err := s.checkReplay(ctx, messages)
	if err != nil {
		return err
	}
	for i := range messages {
		if s.batch.Full() {
			if err := s.ship(ctx); err != nil {
				return err
			}
		}
		if err := s.handle(ctx, messages[i:]); err != nil {
			return err
		}
	}
	return nil
}

// handle acts on the first of messages. The rest are there to look ahead in.
func (s *session) handle(ctx context.Context, messages []wal.Message) error {
	m := &messages[0]
	switch m.Kind() {
	case wal.Insert, wal.Update, wal.Delete:
		s.step(s.at.Next(m.LSN))
		return s.done(s.row(ctx, messages))
	case wal.Truncate:
		s.step(s.at.Next(m.LSN))
		return s.done(s.truncate(ctx, m))
	case wal.Begin:
		return s.begin(ctx, m)
	case wal.Commit:
		return s.commit(ctx, m.LSN)
	case wal.Logical:
		return s.logical(ctx, m)
	case wal.Relation:
		return s.describe(ctx, m)
	case wal.Origin:
		name, lsn, err := m.Origin()
		s.event.Origin, s.event.OriginLSN = name, uint64(lsn)
		return err
	case wal.Keepalive:
		// One that comes inside a transaction may speak of a place beyond its commit.
		if !s.open {
			s.reach(m.LSN)
		}
		return nil
	case wal.Type:
		return s.noteType(m)
	default:
		return s.unexpected(ctx, m)
	}
}

// step moves to the position of the next message, and reports whether that is yet to be published.
func (s *session) step(to offsets.Position) bool {
	s.at = to
	s.emitter.Replay(!s.fresh())
	return s.fresh()
}

func (s *session) fresh() bool { return s.at.Compare(s.state.Position) > 0 }

// done moves the state past the present message, unless that has failed.
func (s *session) done(err error) error {
	if order := s.at.Compare(s.state.Position); err == nil && order >= 0 {
		s.state.Position, s.state.Inherited = s.at, nil
	}
	s.emitter.Replay(false)
	return err
}

// reach notes that every transaction that commits before lsn has been sent.
func (s *session) reach(lsn offsets.LSN) {
	if to := offsets.Between(lsn); to.Compare(s.state.Position) > 0 {
		s.state.Position = to
	}
	if lsn >= s.logEnd {
		s.state.Inherited = nil
	}
}

func (s *session) begin(ctx context.Context, m *wal.Message) error {
	var err error
	if s.transaction, err = m.Transaction(); err != nil {
		return err
	}
	t := &s.transaction
	if inherited := s.state.Inherited; inherited != nil && inherited.XID == t.XID {
		s.state.Position = offsets.Position{Commit: t.Commit, Change: inherited.Change, Nth: inherited.Nth}
	} else {
		s.state.Inherited = nil
	}
	s.reach(t.Commit)
	if err := errors.Join(s.attend(ctx), s.forgetSeen(ctx, maxUnseen)); err != nil {
		return err
	}
	s.open, s.state.Unseen = true, append(s.state.Unseen, t.XID)
	s.state.Last = offsets.Commit{LSN: t.Commit, XID: t.XID, Micros: t.Time.UnixMicro()}
	s.event = plan.Event{XID: uint64(t.XID), Time: t.Time}
	s.step(offsets.Begin(t.Commit))
	return s.done(s.emitter.Boundary(ctx, plan.Boundary{XID: uint64(t.XID), LSN: uint64(m.LSN), Time: t.Time}, s.now))
}

func (s *session) commit(ctx context.Context, end offsets.LSN) error {
	t := &s.transaction
	s.collisions.endTransaction()
	fresh := s.step(offsets.Between(end))
	if err := s.done(s.emitter.Boundary(ctx, plan.Boundary{End: true, XID: uint64(t.XID), LSN: uint64(end), Time: t.Time}, s.now)); err != nil {
		return err
	}
	if s.open = false; fresh {
		s.state.Previous = max(s.state.Previous, end)
		s.report.transactions++
	}
	return nil
}

// changeEvent returns the event for the change at lsn, without rows. It lasts until the next call.
func (s *session) changeEvent(op envelope.Op, lsn offsets.LSN) *plan.Event {
	e := &s.event
	e.Op, e.Version, e.Now = op, s.state.ChangeVersion(lsn), s.now
	e.Before, e.After, e.KeyOnly = nil, nil, false
	return e
}

var operations = [256]envelope.Op{wal.Insert: envelope.OpCreate, wal.Update: envelope.OpUpdate, wal.Delete: envelope.OpDelete}

func (s *session) row(ctx context.Context, messages []wal.Message) error {
	m, c := &messages[0], &s.change
	if err := m.Change(c); err != nil {
		return err
	}
	r, err := s.relation(ctx, c.Relation)
	if err != nil || !r.captured {
		return err
	}
	if columns := len(r.table.Columns); (c.Before != nil && len(c.Before) != columns) || (c.After != nil && len(c.After) != columns) {
		return fmt.Errorf("the server sent a row for table %s that does not have its %d columns", r.table, columns)
	}
	event := s.changeEvent(operations[m.Kind()], m.LSN)
	event.Before, event.After, event.KeyOnly = c.Before, c.After, c.KeyOnly
	if r.collides() {
		s.collisions.follow(r, m.Kind(), c)
	}
	switch {
	case s.state.Inherited != nil && s.at == s.state.Position:
		return s.completeInherited(ctx, r, event, messages)
	case !s.fresh():
		_, err := s.emitter.Row(ctx, r.table, event, nil)
		return err
	case r.signals && m.Kind() == wal.Insert:
		return s.signalRow(ctx, r, event)
	default:
		return s.publishRow(ctx, r, event, messages)
	}
}

func (s *session) publishRow(ctx context.Context, r *relation, event *plan.Event, messages []wal.Message) error {
	reselected, err := s.reread(ctx, r.table, messages)
	if err != nil {
		return err
	}
	if r.collides() {
		return s.publishColliding(ctx, r, event, reselected, messages)
	}
	whole, err := s.emitter.Row(ctx, r.table, event, reselected)
	if err == nil {
		s.backfills.Changed(r.table.Table, event.Before, event.After, whole)
	}
	return err
}

func (s *session) truncate(ctx context.Context, m *wal.Message) error {
	oids, err := m.Truncated()
	if err != nil {
		return err
	}
	var tables []*emit.Table
	for _, oid := range oids {
		r, err := s.relation(ctx, oid)
		if err != nil {
			return err
		} else if r.captured {
			tables = append(tables, r.table)
			s.backfills.Truncated(oid)
			s.noteTruncate(oid)
		}
	}
	return s.emitter.Truncate(ctx, tables, s.changeEvent(envelope.OpTruncate, m.LSN))
}

func (s *session) logical(ctx context.Context, m *wal.Message) error {
	logical, err := m.Logical()
	if err != nil {
		return err
	}
	message := plan.Message{Prefix: logical.Prefix, Content: logical.Content}
	if logical.Transactional {
		s.step(s.at.Next(m.LSN))
		message.Event = *s.changeEvent(envelope.OpMessage, m.LSN)
		return s.done(s.emitter.Message(ctx, message, true))
	}
	if logical.Prefix == query.OwnMessage {
		s.reach(m.LSN)
		return nil
	}
	// It stands for itself, like a transaction that has ended at its LSN.
	if offsets.Between(m.LSN).Compare(s.state.Position) <= 0 {
		return nil
	}
	version := envelope.Version{Commit: s.state.Base + uint64(max(s.state.Previous, m.LSN)), Change: uint64(m.LSN)}
	message.Event = plan.Event{Op: envelope.OpMessage, Version: version, Time: s.now, Now: s.now}
	if err := s.emitter.Message(ctx, message, false); err != nil {
		return err
	}
	s.state.Position, s.state.Previous = offsets.Between(m.LSN), max(s.state.Previous, m.LSN)
	return nil
}

// describe notes a Relation message. The server sends one before a table's first change, and again whenever
// anything about the table may have changed.
func (s *session) describe(ctx context.Context, m *wal.Message) error {
	message, err := m.Relation()
	if err != nil {
		return err
	}
	signals := &s.cfg.Signals
	r := &relation{message: message, signals: signals.FromTable && signals.IsTable(message.Namespace, message.RelationName)}
	r.key = s.relations[message.RelationID].keyAfter()
	if s.relations == nil {
		s.relations = map[uint32]*relation{}
	}
	s.relations[message.RelationID] = r
	if r.captured, err = s.cfg.Capture.Table(message.Namespace, message.RelationName); err != nil {
		return err
	}
	return s.noticeRenamed(ctx, message)
}

// relation returns a relation that the stream has described, with its table if it is captured.
func (s *session) relation(ctx context.Context, oid uint32) (*relation, error) {
	r := s.relations[oid]
	if r == nil {
		return nil, fmt.Errorf("the server sent a change to relation %d without describing it", oid)
	}
	if r.captured && (r.table == nil || r.key.change != nil) {
		return r, s.describeTable(ctx, r)
	}
	return r, nil
}

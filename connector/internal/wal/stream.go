package wal

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"golang.org/x/sync/errgroup"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/panics"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

// ErrSilent means that the server has stopped answering, although the connection seems open.
var ErrSilent = errors.New("PostgreSQL has gone silent")

const (
	// blocks is how many blocks there are, and so bounds what is read ahead.
	blocks = 4
	// statusGap is the least time between two status updates. Each one wakes the walsender.
	statusGap = 100 * time.Millisecond
)

// Stream is a session that streams a slot.
type Stream struct {
	cfg      *config.Source
	log      *slog.Logger
	conn     net.Conn
	socket   *pacedSocket
	interval time.Duration
	guard    *timelineGuard

	// application is the session's name, by which synchronous_standby_names may match it.
	application string
	synchronous atomic.Bool

	full, empty chan *Block
	confirmed   atomic.Uint64
	held        atomic.Bool   // confirmed is not sent
	nudge       chan struct{} // a status update is due
}

// Start streams the transactions that commit at or after from. The session then belongs to the stream.
//
// All that it delivers is of the timeline of system. The server may be silent for [Conn.Patience].
func (c *Conn) Start(ctx context.Context, cfg *config.Source, system System, from offsets.LSN, strikes int) (*Stream, error) {
	db := postgres.SameServer(c.db, c.pg)
	options := map[string]string{"messages": "true"}
	maps.Copy(options, cfg.Slot.StreamParams)
	options["proto_version"], options["publication_names"] = "1", postgres.Identifier(cfg.Publication.Name)
	var arguments []string
	for _, name := range slices.Sorted(maps.Keys(options)) {
		arguments = append(arguments, postgres.Identifier(name)+" "+postgres.Literal(options[name]))
	}

	// Nothing must be read ahead in the background when the socket changes hands.
	if err := c.pg.SyncConn(ctx); err != nil {
		return nil, fmt.Errorf("starting to stream slot %s: %w", cfg.Slot.Name, err)
	}
	hijacked, err := c.pg.Hijack()
	if err != nil {
		return nil, fmt.Errorf("starting to stream slot %s: %w", cfg.Slot.Name, err)
	}
	s := &Stream{
		cfg: cfg, log: c.log, conn: hijacked.Conn, socket: c.socketOf(hijacked.Conn), interval: c.timeout / 4,
		full: make(chan *Block, blocks), empty: make(chan *Block, blocks), nudge: make(chan struct{}, 1),
		application: hijacked.ParameterStatuses["application_name"],
	}
	if cfg.Slot.StatusInterval > 0 {
		s.interval = min(s.interval, cfg.Slot.StatusInterval)
	}
	for range blocks {
		s.empty <- &Block{}
	}
	s.socket.pace(c.Patience(strikes))
	if err = s.begin(ctx, pglogrepl.LSN(from), arguments); err == nil && system.Standby {
		s.guard, err = guardTimeline(ctx, db, system.Timeline, s.socket.patience)
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("starting to stream slot %s: %w", cfg.Slot.Name, err)
	}
	return s, nil
}

// socketOf finds the socket beneath conn among those that were dialled.
func (c *Conn) socketOf(conn net.Conn) *pacedSocket {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, socket := range slices.Backward(c.sockets[1:]) {
		if socket.LocalAddr().String() == conn.LocalAddr().String() {
			return socket
		}
	}
	return c.sockets[0]
}

// Blocks delivers the stream. Each block must be given back with [Stream.Release].
func (s *Stream) Blocks() <-chan *Block { return s.full }

// Release gives up a block and all that points into it.
func (s *Stream) Release(block *Block) { s.empty <- block }

// Confirm lets the server forget the transactions that commit before lsn. It may be called from any goroutine.
func (s *Stream) Confirm(lsn offsets.LSN) {
	if s.cfg.Slot.Confirm && s.confirmed.Swap(uint64(lsn)) != uint64(lsn) {
		s.statusDue()
	}
}

// HoldConfirmations keeps what [Stream.Confirm] is given from the server, or sends it again.
func (s *Stream) HoldConfirmations(hold bool) {
	if s.held.Swap(hold) && !hold {
		s.statusDue()
	}
}

func (s *Stream) statusDue() {
	select {
	case s.nudge <- struct{}{}:
	default:
	}
}

// Run reads the stream and keeps the server informed, also while nobody takes the blocks. When ctx ends it sends
// a last confirmation and hangs up.
func (s *Stream) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(panics.Guard(func() error { return s.read(ctx) }))
	group.Go(panics.Guard(func() error {
		defer s.hangUp() // which ends a read
		return s.report(ctx)
	}))
	err := group.Wait()
	switch {
	case err == nil:
		return nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("%w for %s while streaming slot %s", ErrSilent, s.socket.patience, s.cfg.Slot.Name)
	default:
		return fmt.Errorf("streaming slot %s: %w", s.cfg.Slot.Name, err)
	}
}

// Close ends the stream's sessions. [Stream.Run] must not be running.
func (s *Stream) Close() {
	s.hangUp()
	s.guard.close()
}

func (s *Stream) hangUp() { _ = s.socket.Close() }

func (s *Stream) report(ctx context.Context) error {
	ticker := time.NewTicker(s.interval)
	defer ticker.Stop()
	for {
		var (
			ping  bool
			again <-chan time.Time
		)
		if s.Synchronous() {
			again = time.After(synchronousStatus)
		}
		select {
		case <-again:
		case <-ticker.C:
			ping = true
		case <-s.nudge:
		case <-ctx.Done():
			s.farewell()
			return nil
		}
		if err := s.sendStatus(ping, s.socket.patience); err != nil {
			// The server's own words for this are on their way to the reader, and say more.
			select {
			case <-ctx.Done():
			case <-time.After(statusGap):
			}
			return err
		}
		select {
		case <-time.After(statusGap):
		case <-ctx.Done():
		}
	}
}

// farewell is a courtesy: the offset is safe in Kafka, and the next run confirms it if this fails.
func (s *Stream) farewell() {
	if s.sendStatus(false, time.Second) == nil {
		_, _ = s.conn.Write([]byte{'X', 0, 0, 0, 4})
	}
}

// sendStatus gives the confirmed LSN as written, flushed and applied alike. What was only received is nobody's business.
//
// The server counts as a synchronous standby only a session whose last status had a flush position. So a stream that
// the setting matches takes that back at once, which leaves the slot where it is and the role to a real standby.
func (s *Stream) sendStatus(ping bool, limit time.Duration) error {
	confirmed := s.confirmed.Load()
	if s.held.Load() {
		confirmed = 0
	}
	message := appendStatus(nil, confirmed, confirmed, ping)
	if s.Synchronous() {
		message = appendStatus(message, confirmed, 0, false)
	}
	if err := s.conn.SetWriteDeadline(time.Now().Add(limit)); err != nil {
		return err
	}
	_, err := s.conn.Write(message)
	return err
}

func appendStatus(message []byte, written, flushed uint64, ping bool) []byte {
	const length = 4 + 1 + 4*8 + 1
	message = append(message, 'd', 0, 0, 0, length, 'r')
	for _, field := range []uint64{written, flushed, flushed, uint64(time.Now().UnixMicro() - epochMicros)} {
		message = binary.BigEndian.AppendUint64(message, field)
	}
	if ping {
		return append(message, 1)
	}
	return append(message, 0)
}

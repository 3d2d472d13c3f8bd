package session

import (
	"context"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/offsets"
)

// replay checks that the server's log is the log that the stored position was reached in.
//
// A server that was restored from a copy of its files has the same system ID and timeline. But its slot is confirmed no
// further than the point at which the two histories part. So the stream begins early, and one of two things shows:
// our last transaction does not come again, or a transaction comes inside the span that we passed as idle.
// Nothing is confirmed until the check has passed, since that would destroy the evidence.
type replay struct {
	position offsets.Position
	last     offsets.Commit
	// awaited is set while last has yet to come again, and open is set between its BEGIN and its COMMIT.
	awaited, open bool
}

// newReplay returns where the stream must begin for a slot that is confirmed up to the given LSN.
// The replay is nil if the slot itself shows that the server has our history.
func newReplay(position offsets.Position, last offsets.Commit, confirmed offsets.LSN) (offsets.LSN, *replay) {
	from := min(max(confirmed, last.LSN), position.Commit)
	awaited := last.XID != 0 && last.LSN >= confirmed && offsets.Begin(last.LSN).Compare(position) <= 0
	if !awaited && from == position.Commit {
		return from, nil
	}
	return from, &replay{position: position, last: last, awaited: awaited}
}

// begin takes the start of a transaction. It reports whether the check has passed, or else how the history differs.
func (r *replay) begin(commit offsets.Commit) (passed bool, difference string) {
	switch {
	case r.awaited && commit != r.last:
		return false, r.lost()
	case !r.awaited && commit.LSN < r.position.Commit:
		return false, fmt.Sprintf("its log has transaction %d at %s, where it had none before", commit.XID, commit.LSN)
	}
	r.awaited, r.open = false, true
	return commit.LSN >= r.position.Commit, ""
}

// reach takes the news that all transactions before lsn have been sent. Its results are those of [replay.begin].
func (r *replay) reach(lsn offsets.LSN) (passed bool, difference string) {
	if r.awaited && lsn > r.last.LSN {
		return false, r.lost()
	}
	return !r.awaited && lsn >= r.position.Commit, ""
}

func (r *replay) lost() string {
	return fmt.Sprintf("its log no longer has transaction %d, which committed at %s on %s",
		r.last.XID, r.last.LSN, time.UnixMicro(r.last.Micros).UTC().Format(time.RFC3339))
}

// streamHash identifies the settings that decide which transactions the slot sends.
func streamHash(cfg *config.Source) uint32 {
	return crc32.ChecksumIEEE(fmt.Append(nil, cfg.Publication.Name, cfg.Slot.StreamParams))
}

// planReplay returns where the stream must begin. The slot is nil for a session that does not resume.
func (s *session) planReplay(slot *wal.Slot) offsets.LSN {
	o, hash := &s.state.Offset, streamHash(s.cfg)
	switch {
	case slot == nil || o.Stream != 0 && o.Stream != hash:
		o.Last = offsets.Commit{LSN: o.Position.Commit}
	case o.Last == offsets.Commit{}:
		o.Last.LSN = min(o.Previous, o.Position.Commit)
	}
	o.Stream = hash
	if slot == nil {
		return o.Position.Commit
	}
	var from offsets.LSN
	from, s.replay = newReplay(o.Position, o.Last, slot.Confirmed)
	return from
}

// checkReplay consumes the messages that lie before the stored position, and returns the others.
func (s *session) checkReplay(ctx context.Context, messages []wal.Message) ([]wal.Message, error) {
	for s.replay != nil && len(messages) > 0 {
		passed, err := s.replayMessage(ctx, &messages[0])
		if err != nil {
			return nil, err
		}
		if passed {
			s.replay = nil
			s.stream.HoldConfirmations(false)
		} else {
			messages = messages[1:]
		}
	}
	return messages, nil
}

// replayMessage reports whether m is the first message for the loop.
func (s *session) replayMessage(ctx context.Context, m *wal.Message) (bool, error) {
	var (
		passed     bool
		difference string
	)
	switch m.Kind() {
	case wal.Begin:
		t, err := m.Transaction()
		if err != nil {
			return false, err
		}
		passed, difference = s.replay.begin(offsets.Commit{LSN: t.Commit, XID: t.XID, Micros: t.Time.UnixMicro()})
	case wal.Commit:
		s.replay.open = false
	case wal.Keepalive, wal.Logical:
		if !s.replay.open {
			passed, difference = s.replay.reach(m.LSN)
		}
	case wal.Insert, wal.Update, wal.Delete, wal.Truncate, wal.Origin:
	default: // The server describes a table or a type only once.
		return false, s.handle(ctx, []wal.Message{*m})
	}
	if difference == "" {
		return passed, nil
	}
	return false, s.stopAtGap(ctx, gap{
		cause: "the server was restored from a backup or is a clone, since " + difference,
		fix:   wrongServer,
	})
}

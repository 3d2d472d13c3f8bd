// Package visibility knows which transactions a query sees.
//
// A commit is in the log, and may be streamed, before queries see it: for microseconds as a rule, and for as long as
// a synchronous standby is absent. A row that is read in that time is older than what was streamed.
package visibility

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/retry"
)

// Snapshot is a value of pg_current_snapshot().
type Snapshot struct {
	xmax    uint64
	running []uint64
}

// Parse reads the text of a pg_snapshot, which is xmin:xmax:running,running.
func Parse(text string) (Snapshot, error) {
	var s Snapshot
	parts := strings.Split(text, ":")
	if len(parts) != 3 {
		return s, fmt.Errorf("%.64q is not a pg_snapshot", text)
	}
	xids := parts[:2:2]
	if parts[2] != "" {
		xids = append(xids, strings.Split(parts[2], ",")...)
	}
	for i, digits := range xids {
		xid, err := strconv.ParseUint(digits, 10, 64)
		if err != nil {
			return s, fmt.Errorf("%.64q is not a pg_snapshot", text)
		}
		if i < 2 {
			s.xmax = max(s.xmax, xid) // A slot's snapshot may have its xmin above its xmax.
		} else {
			s.running = append(s.running, xid)
		}
	}
	slices.Sort(s.running)
	return s, nil
}

// Current returns the snapshot of conn's transaction, or a new one if it is in none.
func Current(ctx context.Context, conn *pgx.Conn) (Snapshot, error) {
	var text string
	if err := conn.QueryRow(ctx, "SELECT pg_catalog.pg_current_snapshot()::text").Scan(&text); err != nil {
		return Snapshot{}, fmt.Errorf("asking which transactions are visible: %w", err)
	}
	return Parse(text)
}

// Next is the lowest transaction id above all that are visible.
func (s Snapshot) Next() uint64 { return s.xmax }

// Sees reports whether a committed transaction is visible. The stream gives only the low 32 bits of its id,
// and PostgreSQL keeps every id that is still in use within 2³¹ of the latest.
func (s Snapshot) Sees(xid uint32) bool {
	return s.seesWide(s.xmax + uint64(int64(int32(xid-uint32(s.xmax)))))
}

func (s Snapshot) seesWide(xid uint64) bool {
	_, running := slices.BinarySearch(s.running, xid)
	return xid < s.xmax && !running
}

// Unseen removes from xids, in place, those that are visible.
func (s Snapshot) Unseen(xids []uint32) []uint32 { return slices.DeleteFunc(xids, s.Sees) }

// AwaitAll returns once every new query sees the committed transactions xids.
func AwaitAll(ctx context.Context, conn *pgx.Conn, log *slog.Logger, xids []uint32) error {
	_, err := AwaitUnless(ctx, conn, log, xids, func() bool { return false })
	return err
}

// AwaitUnless is [AwaitAll], but returns false as soon as giveUp says so.
func AwaitUnless(ctx context.Context, conn *pgx.Conn, log *slog.Logger, xids []uint32, giveUp func() bool) (bool, error) {
	xids = slices.Clone(xids)
	err := await(ctx, conn, log, func(now Snapshot) (uint64, bool) {
		if xids = now.Unseen(xids); len(xids) == 0 {
			return 0, false
		}
		return uint64(xids[0]), !giveUp()
	})
	return len(xids) == 0, err
}

// AwaitSafe returns once no transaction that imported takes for committed is still running, according to conn.
//
// A slot's snapshot is made from the log, and so may count a transaction that has written its commit record and
// no more. A query under that snapshot finds the transaction neither running nor marked as committed, takes it for
// aborted, and sets hint bits that make its rows vanish for everyone.
func AwaitSafe(ctx context.Context, conn *pgx.Conn, log *slog.Logger, imported Snapshot) error {
	return await(ctx, conn, log, func(now Snapshot) (uint64, bool) {
		for _, xid := range now.running {
			if imported.seesWide(xid) {
				return xid, true
			}
		}
		// A snapshot does not list the running transactions that are above all that have ended.
		for xid := now.xmax; xid < imported.xmax; xid++ {
			if imported.seesWide(xid) {
				return xid, true
			}
		}
		return 0, false
	})
}

// await asks for snapshots until blocker finds nothing to wait for.
func await(ctx context.Context, conn *pgx.Conn, log *slog.Logger, blocker func(now Snapshot) (uint64, bool)) error {
	const firstWarning, warnEvery, longestPause = 2 * time.Second, time.Minute, 100 * time.Millisecond
	warnAt := time.Now().Add(firstWarning)
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, longestPause) {
		now, err := Current(ctx, conn)
		if err != nil {
			return err
		}
		xid, blocked := blocker(now)
		if !blocked {
			return nil
		}
		if time.Now().After(warnAt) {
			warnAt = time.Now().Add(warnEvery)
			Warn(log, xid)
		}
		if err := retry.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// Warn says that a transaction keeps us waiting.
func Warn(log *slog.Logger, xid uint64) {
	log.Warn("waiting for a committed transaction to become visible; is a standby in synchronous_standby_names absent?", "xid", xid)
}

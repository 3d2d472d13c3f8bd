package session

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/emit"
	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/connector/internal/reread"
	"github.com/walpost/walpost/connector/internal/visibility"
	"github.com/walpost/walpost/internal/postgres"
)

// If synchronous_standby_names matches the stream and no real standby answers, a commit stays invisible, and keeps
// its locks, until we confirm it. We confirm only what is published, so nothing here may wait for such a commit for good.

// The loop waits this long for a commit that may be waiting for it, and less once one was.
const firstStandoff, laterStandoff = time.Second, 20 * time.Millisecond

// standoff is the last transaction that the loop gave up waiting for. It is zero after a wait that ended well.
type standoff struct {
	xid    uint32
	warned bool
}

// askSynchronous may be called from any goroutine.
func (s *session) askSynchronous(ctx context.Context, conn *pgx.Conn) error {
	begun, err := s.stream.AskSynchronous(ctx, conn)
	if begun {
		s.log.Warn("synchronous_standby_names matches walpost, as * does. A commit may then count as safe when only Kafka has it, " +
			"and waits for walpost whenever no real standby answers. Name the standbys in that setting instead")
	}
	return err
}

// readVisible answers requests once the transactions xids are visible, and returns how many. If that would be never
// it answers none, and has a backfill publish the row of the first, which is that of the present change.
func (s *session) readVisible(ctx context.Context, table *emit.Table, xids []uint32, requests []reread.Request) (int, error) {
	patience := time.Duration(0)
	if s.stream.Synchronous() {
		if s.standoff.xid == s.transaction.XID {
			return 0, s.repairLater(ctx, table, &requests[0])
		}
		if patience = firstStandoff; s.standoff.xid != 0 {
			patience = laterStandoff
		}
	}
	visible, err := s.awaitVisible(ctx, xids, max(patience, laterStandoff))
	if err != nil {
		return 0, err
	} else if !visible {
		return 0, s.repairLater(ctx, table, &requests[0])
	}
	s.reader.LockTimeout = patience
	answered, err := s.reader.Read(ctx, s.conn, table.Table, requests)
	if patience > 0 && postgres.Code(err) == postgres.LockNotAvailable {
		return 0, s.repairLater(ctx, table, &requests[0])
	}
	s.standoff.xid = 0
	if err == nil && slices.ContainsFunc(requests[:answered], func(r reread.Request) bool { return r.Found != nil }) {
		_, err = query.AwaitFlush(ctx, s.conn, s.cfg) // A value may be from a later commit, which a crash could yet lose.
	}
	return answered, err
}

// awaitVisible reports whether the transactions xids have become visible. Before it waits it ships the batch, since
// they may be waiting for that to be confirmed. It gives up after patience only if the stream is a synchronous standby.
func (s *session) awaitVisible(ctx context.Context, xids []uint32, patience time.Duration) (bool, error) {
	snapshot, err := visibility.Current(ctx, s.conn)
	if err != nil {
		return false, err
	}
	s.state.Unseen = snapshot.Unseen(s.state.Unseen)
	if xids = snapshot.Unseen(slices.Clone(xids)); len(xids) == 0 {
		return true, nil
	}
	if err := s.shipPending(ctx); err != nil {
		return false, err
	}
	begun := time.Now()
	return visibility.AwaitUnless(ctx, s.conn, s.log, xids, func() bool { return s.stream.Synchronous() && time.Since(begun) > patience })
}

// repairLater gives up on the present transaction's unchanged values, and has a backfill send the row of request.
func (s *session) repairLater(ctx context.Context, table *emit.Table, request *reread.Request) error {
	if s.standoff.xid = s.transaction.XID; !s.standoff.warned {
		s.standoff.warned = true
		s.log.Warn("a commit waits for walpost as its synchronous standby, so its unchanged large values cannot be read yet; "+
			"such a row goes out with placeholders, and a backfill then sends it whole", "table", table.String(), "xid", s.transaction.XID)
	}
	condition, err := query.Matching(ctx, s.conn, table.Table, request.Row)
	if stored := s.state.Table(table.Schema, table.Name); condition != "" && stored.OID == table.OID {
		s.backfills.Repair(stored, condition)
	}
	return err
}

package postgres

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/retry"
)

// stragglers is how long the other hosts have to answer once one will do.
const stragglers = time.Second

// errWrongRole means that a server is a primary where a standby is wanted, or the reverse. A promotion changes that.
var errWrongRole = errors.New("the server has the wrong role")

// candidate is what one host of a list said of itself.
type candidate struct {
	db  config.Database
	err error

	standby bool
	// timeline is a primary's, in digits that sort as the numbers do.
	timeline string
}

// choose returns db as it is unless it lists several hosts, and else with the one to connect to.
//
// All are asked at once, so that one that is silent costs little. Of two primaries the later timeline wins,
// since the other is one that was deposed and has come back. Among equals the order of the list decides.
func choose(ctx context.Context, db config.Database) (config.Database, error) {
	if len(db.Hosts) < 2 {
		return db, nil
	}
	asking, stop := context.WithCancel(ctx)
	defer stop()
	candidates, answers := make([]candidate, len(db.Hosts)), make(chan int)
	for i, host := range db.Hosts {
		go func() {
			candidates[i] = ask(asking, only(db, host))
			answers <- i
		}()
	}
	for range db.Hosts {
		if c := &candidates[<-answers]; c.err == nil && fits(db.ServerType, c.standby) {
			defer time.AfterFunc(stragglers, stop).Stop()
		}
	}

	var best *candidate
	for i := range candidates {
		if c := &candidates[i]; c.err == nil && (best == nil || c.beats(best, db.ServerType)) {
			best = c
		}
	}
	if best == nil {
		return db, noneWillDo(candidates)
	}
	return best.db, nil
}

func only(db config.Database, host config.Host) config.Database {
	db.Host, db.Port, db.Hosts = host.Name, host.Port, nil
	return db
}

func ask(ctx context.Context, db config.Database) candidate {
	const sql = `SELECT pg_catalog.pg_is_in_recovery(), CASE WHEN NOT pg_catalog.pg_is_in_recovery()
		THEN pg_catalog.left(pg_catalog.pg_walfile_name(pg_catalog.pg_current_wal_lsn()), 8) ELSE '' END`
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	c := candidate{db: db}
	db.WrapConn, db.InitialStatements = nil, nil
	conn, err := Connect(ctx, db, "probe")
	if err != nil {
		c.err = err
		return c
	}
	defer Close(conn)
	if err := conn.QueryRow(ctx, sql).Scan(&c.standby, &c.timeline); err != nil {
		c.err = explain(db, err)
	}
	return c
}

func (c *candidate) beats(other *candidate, wanted config.ServerType) bool {
	if c.standby != other.standby {
		return fits(wanted, c.standby) && !fits(wanted, other.standby)
	}
	return c.timeline > other.timeline
}

// fits reports whether a server has the role that is demanded or preferred.
func fits(wanted config.ServerType, standby bool) bool {
	switch wanted {
	case config.ServerPrimary, config.ServerPreferPrimary:
		return !standby
	case config.ServerStandby, config.ServerPreferStandby:
		return standby
	default:
		return true
	}
}

// noneWillDo says what was wrong with each host. It may pass if the fault of any one may.
func noneWillDo(candidates []candidate) error {
	causes := make([]string, len(candidates))
	for i, c := range candidates {
		causes[i] = c.err.Error()
	}
	hope := max(0, slices.IndexFunc(candidates, func(c candidate) bool { return Transient(c.err) }))
	return retry.Reword(candidates[hope].err, "no host in database.hostname will do: %s", strings.Join(causes, ". And "))
}

// demandRole turns away a server whose role is not the one demanded. pgx then tries the name's next address.
func demandRole(wanted config.ServerType) pgconn.ValidateConnectFunc {
	if wanted != config.ServerPrimary && wanted != config.ServerStandby {
		return nil
	}
	return func(_ context.Context, conn *pgconn.PgConn) error {
		if !fits(wanted, Standby(conn)) {
			return errWrongRole
		}
		return nil
	}
}

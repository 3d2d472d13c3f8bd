package wal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

// ErrMoved means that what was checked before the stream began no longer holds. Checking again tells whether that is a gap.
var ErrMoved = errors.New("checking the position again")

// timelineGuard keeps a standby's stream on one timeline.
//
// A standby that is promoted, or follows a new primary, streams on across the fork and does not say so. A position
// beyond the fork would then be stored with the old timeline, and look like one that the server never had.
type timelineGuard struct {
	conn     *pgconn.PgConn
	timeline int32
	patience time.Duration
}

func guardTimeline(ctx context.Context, db config.Database, timeline int32, patience time.Duration) (*timelineGuard, error) {
	conn, err := postgres.ConnectReplication(ctx, db, "timeline", nil)
	if err != nil {
		return nil, err
	}
	g := &timelineGuard{conn, timeline, patience}
	if err := g.check(ctx); err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

// check vouches for all that the server has sent so far. A nil guard is that of a primary, whose timeline stays.
func (g *timelineGuard) check(ctx context.Context) error {
	if g == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, g.patience)
	defer cancel()
	now, err := pglogrepl.IdentifySystem(ctx, g.conn)
	if err != nil {
		return fmt.Errorf("asking the standby for its timeline: %w", err)
	}
	if now.Timeline != g.timeline {
		return fmt.Errorf("the server has gone from timeline %d to %d; %w", g.timeline, now.Timeline, ErrMoved)
	}
	return nil
}

func (g *timelineGuard) close() {
	if g != nil {
		postgres.Close(g.conn)
	}
}

package verify

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/retry"
	"github.com/walpost/walpost/offsets"
)

var errStalled = errors.New("no progress")

// catchUp returns once the target has all that the source showed when it was called.
// It notes the version that lies between that and all that is still to come.
func (c *comparison) catchUp(ctx context.Context) error {
	if err := c.awaitConnector(ctx); err != nil {
		return err
	}
	state := c.connector.state
	c.caughtUp = state.ChangeVersion(state.Horizon)
	return c.awaitSink(ctx)
}

func (c *comparison) awaitConnector(ctx context.Context) error {
	end, err := c.logEnd(ctx)
	if err != nil {
		return err
	}
	state := c.connector.state
	err = c.await(ctx, "connector "+c.cfg.Name, func() (bool, string, error) {
		if err := c.connector.Update(ctx); err != nil {
			return false, "", err
		}
		// A table's own rows may wait for those of others. While they do, a position that moves is no progress.
		var rows int64
		for table := range state.All() {
			for _, reading := range table.Readings() {
				rows += reading.Rows
			}
		}
		// With no slot there is no stream, and the snapshot is all that will come.
		if state.Slot != "" && state.Position.Commit < end {
			return false, fmt.Sprint(state.Position, rows), nil
		}
		return len(state.Table(c.table.Schema, c.table.Name).Readings()) == 0, fmt.Sprint(rows), nil
	})
	if errors.Is(err, errStalled) && state.Signals.Paused && state.Position.Commit >= end {
		return fmt.Errorf("%w: its backfill is paused until a resume-snapshot signal", err)
	}
	return err
}

// logEnd returns a place in the log that the connector can reach, and that is past every commit that is visible now.
func (c *comparison) logEnd(ctx context.Context) (offsets.LSN, error) {
	const sql = `SELECT
		(CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END)::text,
		(CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END)::text,
		(SELECT setting FROM pg_settings WHERE name = 'wal_writer_delay')`
	var flushed, written offsets.LSN
	var deadline time.Time
	for {
		var parseErr error
		err := c.source.query(ctx, sql, nil, func(row values) {
			if parseErr = flushed.UnmarshalText(row[0]); deadline.IsZero() {
				// A commit without synchronous_commit is visible before it is flushed, by up to three of these delays.
				// What is still unflushed well after that is no commit, and may stay so for long.
				deadline = time.Now().Add(5 * time.Duration(number(row[2])) * time.Millisecond)
				parseErr = errors.Join(parseErr, written.UnmarshalText(row[1]))
			}
		})
		if err = errors.Join(err, parseErr); err != nil || flushed >= written || time.Now().After(deadline) {
			return min(flushed, written), err
		}
		if err := pause(ctx); err != nil {
			return 0, err
		}
	}
}

func (c *comparison) awaitSink(ctx context.Context) error {
	ends, err := c.sink.ends(ctx, c.topic)
	if err != nil {
		return err
	}
	if err := c.sink.Update(ctx); err != nil {
		return err
	}
	// The sink removes the rows below a floor in a transaction of its own, once it has passed the ends.
	var floor envelope.Version
	for cause, applies := range map[envelope.FloorCause]bool{
		envelope.FloorTruncate: c.modes.Truncate != config.TruncateIgnore, envelope.FloorSnapshot: c.modes.Delete != config.DeleteIgnore,
	} {
		if version := c.sink.floors[floorID{c.topic, cause}]; applies && version.Compare(floor) > 0 {
			floor = version
		}
	}
	return c.await(ctx, "sink "+c.sink.cfg.Name, func() (bool, string, error) {
		positions, err := c.sink.positions(ctx, c.target.conn, c.topic)
		if err != nil {
			return false, "", err
		}
		passed := true
		for partition, end := range ends {
			passed = passed && positions[partition] >= end
		}
		if !passed {
			return false, fmt.Sprint(positions), nil
		}
		targets, err := c.sink.booked(ctx, c.target.conn, c.topic)
		booked := targets[c.table.String()]
		if err != nil || booked == nil {
			return false, "", err
		}
		return envelope.Version{Commit: uint64(booked.Floor.Commit), Change: uint64(booked.Floor.Change)}.Compare(floor) >= 0, "", nil
	})
}

// awaitVisible waits until queries on the source see all that can have reached the target.
func (c *comparison) awaitVisible(ctx context.Context) error {
	if err := c.connector.Update(ctx); err != nil || len(c.connector.state.Unseen) == 0 {
		return err
	}
	return c.view.AwaitVisible(ctx, c.source.conn, c.connector.state.Unseen)
}

// await asks until check is done, for as long as the text of its progress keeps changing.
func (r *run) await(ctx context.Context, who string, check func() (done bool, progress string, err error)) error {
	const remindEvery, shortPatience = 5 * time.Second, 3 * time.Second
	moved, remindAt, last := time.Now(), time.Now().Add(remindEvery), ""
	for {
		done, progress, err := check()
		if done || err != nil {
			return err
		}
		if progress != last {
			moved, last = time.Now(), progress
		}
		if waited := time.Since(moved); waited > r.Patience {
			r.Patience = min(r.Patience, shortPatience) // The next table would most likely wait for the same.
			return fmt.Errorf("%s has made %w for %s; is it running? `walpost status` shows how far behind it is", who, errStalled, waited.Truncate(time.Second))
		}
		if time.Now().After(remindAt) {
			remindAt = time.Now().Add(4 * remindEvery)
			r.log.Info("waiting for " + who + " to catch up, to tell differences from lag")
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context) error { return retry.Sleep(ctx, 50*time.Millisecond) }

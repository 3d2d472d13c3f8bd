package session

import (
	"context"

	"github.com/walpost/walpost/connector/internal/sweep"
	"github.com/walpost/walpost/offsets"
)

// newSweeper needs the session's state, emitter and backfills.
func (s *session) newSweeper() *sweep.Sweeper {
	env := sweep.Env{
		Config: s.cfg, Database: s.db, Log: s.log, Catalog: s.catalog,
		State: s.state, Batch: &s.batch, Emitter: s.emitter, Rekeyed: s.readRekeyed,
	}
	if s.replication != nil {
		env.Backfills = s.backfills
	}
	return sweep.New(env)
}

// readRekeyed has a table's rows published under their new keys. The sweep that follows removes the old keys.
func (s *session) readRekeyed(ctx context.Context, table *offsets.Table) error {
	allowed, err := s.cfg.ReadsUnasked(table.Schema, table.Name)
	if _, overridden := s.cfg.Snapshot.Overrides[table.String()]; allowed && !overridden {
		err = s.readAgain(ctx, table, "", "its record keys have other bytes than before")
	} else if err == nil {
		s.log.Warn("a table's record keys have other bytes than before, and compaction keeps the old keys; "+
			"`walpost snapshot FILE TABLE` removes them", "table", table.String())
	}
	if err == nil {
		table.Rekeyed = false
		s.state.Touch(table)
	}
	return err
}

package session

import "github.com/walpost/walpost/connector/internal/sweep"

// newSweeper needs the session's state, emitter and backfills.
func (s *session) newSweeper() *sweep.Sweeper {
	env := sweep.Env{
		Config: s.cfg, Database: s.db, Log: s.log, Catalog: s.catalog,
		State: s.state, Batch: &s.batch, Emitter: s.emitter,
	}
	if s.replication != nil {
		env.Backfills = s.backfills
	}
	return sweep.New(env)
}

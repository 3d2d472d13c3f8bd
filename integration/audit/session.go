package audit

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/integration/stack"
)

// Session is one connection of the application.
type Session struct {
	rig  *Rig
	conn *pgx.Conn
}

// Session opens a session and runs sql in it, which may leave a transaction open.
func (r *Rig) Session(sql string) *Session {
	r.Helper()
	s := &Session{r, r.DB.Conn(r)}
	s.Exec(sql)
	return s
}

// Exec runs sql.
func (s *Session) Exec(sql string) {
	s.rig.Helper()
	_, err := s.conn.Exec(s.rig.Context(), sql)
	stack.Check(s.rig, sql, err)
}

// Go runs sql in the background, and returns a channel that is closed when it has ended.
func (s *Session) Go(sql string) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		if _, err := s.conn.Exec(s.rig.Context(), sql); err != nil && s.rig.Context().Err() == nil {
			s.rig.Errorf("%s: %v", sql, err)
		}
	}()
	s.rig.Cleanup(func() { <-done })
	return done
}

// Pid returns the id of the session's backend.
func (s *Session) Pid() int { return int(s.conn.PgConn().PID()) }

// AwaitWaiter waits until another backend waits for a lock of this session.
func (s *Session) AwaitWaiter() {
	s.rig.Helper()
	s.rig.DB.Await(s.rig, "SELECT count(*) > 0 FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid))", s.Pid())
}

// CopyAccounts loads n rows into the [Accounts] table by one COPY, whose rows share LSNs.
// Their ids begin at first, and their notes are "copied ID.".
func (r *Rig) CopyAccounts(first, n int) {
	r.Helper()
	var rows strings.Builder
	for id := first; id < first+n; id++ {
		fmt.Fprintf(&rows, "%d\t%d\tcopied %[1]d.\n", id, -id)
	}
	_, err := r.DB.Conn(r).PgConn().CopyFrom(context.Background(), strings.NewReader(rows.String()), "COPY accounts (id, stamp, note) FROM STDIN")
	stack.Check(r, "COPY", err)
}

// AbsentStandby are the settings of a server on which [Rig.CommitUnseen] works.
var AbsentStandby = stack.Properties{"synchronous_standby_names": "absent", "synchronous_commit": "local"}

// CommitUnseen commits sql as far as the log, where the stream finds it. Queries do not see it until reveal is called,
// since the commit waits for a synchronous standby that does not exist.
func (r *Rig) CommitUnseen(sql string) (reveal func()) {
	r.Helper()
	s := r.Session("SET synchronous_commit = on")
	done := s.Go(sql)
	r.DB.Await(r, "SELECT wait_event = 'SyncRep' FROM pg_stat_activity WHERE pid = $1", s.Pid())
	return func() {
		r.Helper()
		r.Exec("SELECT pg_cancel_backend($1)", s.Pid())
		<-done
	}
}

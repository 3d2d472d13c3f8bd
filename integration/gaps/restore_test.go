//go:build gaps

package gaps

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// backUp copies the server's files during a clean stop, and returns a function that puts the copy back.
func backUp(r *audit.Rig) (restore func()) {
	r.Helper()
	server, backup := r.DB.Server, filepath.Join(stack.TempDir(r), "backup")
	server.Stop(r)
	stack.RunCommand(r, "cp", exec.Command("cp", "-Rp", server.DataDir, backup))
	server.Start(r)
	return func() {
		server.Stop(r)
		stack.Check(r, "removing the server's files", os.RemoveAll(server.DataDir))
		stack.Check(r, "restoring the server's files", os.Rename(backup, server.DataDir))
		server.Start(r)
	}
}

// lengthenLog writes 32 MB of log that holds nothing of the rig's database.
func lengthenLog(r *audit.Rig) {
	for range 2 {
		r.DB.Server.Database("postgres").Exec(r, "SELECT pg_logical_emit_message(true, 'filler', ''), pg_switch_wal()")
	}
}

// passIdleSpan returns once the connector has confirmed a stretch of log without captured changes.
func passIdleSpan(r *audit.Rig) {
	lengthenLog(r)
	end := stack.Value[string](r, r.DB, "SELECT pg_current_wal_flush_lsn()::text")
	r.DB.Await(r, "SELECT confirmed_flush_lsn >= $1::pg_lsn FROM pg_replication_slots", end)
}

func TestRestoredServerWhoseLogHasPassedTheOffsetIsAGapThatEachAdviceCloses(t *testing.T) {
	t.Parallel()
	loseChanges := func(r *audit.Rig) {
		lengthenLog(r)
		r.Exec("UPDATE orders SET status = 'lost' WHERE id = 1; INSERT INTO orders VALUES (3, 'lost')")
		r.Flush()
	}
	for name, c := range map[string]struct {
		afterCopy, advice func(*audit.Rig)
		evidence          string
	}{
		"published changes are lost, reset":       {loseChanges, reset, "no longer has transaction"},
		"published changes are lost, when_needed": {loseChanges, whenNeeded, "no longer has transaction"},
		"new changes lie in an idle span":         {passIdleSpan, reset, "where it had none before"},
	} {
		t.Run(name, func(t *testing.T) {
			r := audit.NewPrivate(t, nil, orders+"INSERT INTO orders VALUES (1, 'old'), (2, 'old')")
			sink := r.NewSink()
			r.Start()
			r.Flush()
			passIdleSpan(r)
			r.Stop()
			restore := backUp(r)
			r.Start()
			c.afterCopy(r)
			r.Stop()
			restore()
			r.Exec("UPDATE orders SET status = 'new' WHERE id = 1; DELETE FROM orders WHERE id = 2")
			lengthenLog(r)
			lengthenLog(r)

			for range 2 { // A restart loop must not get past the gap.
				r.Launch()
				r.Fails("restored from a backup", c.evidence, "reset", "when_needed")
			}
			r.Exits(r.Command("status"), 1, "restored from a backup")
			r.Exits(r.Command("check"), 1, "restored from a backup")

			c.advice(r)
			r.Start()
			sink.Launch("sink")
			r.Exec("INSERT INTO orders VALUES (4, 'later')")
			sink.AwaitEqual("orders", "id, status")
			versionsRise(r, "orders")
			r.Exits(r.Command("status"), 0)
		})
	}
}

func TestSlotThatIsSetBackInTheSameHistoryIsNoGap(t *testing.T) {
	r := audit.NewPrivate(t, nil, orders)
	setBack := func(spare string) {
		r.DropSlot()
		r.Exec("SELECT pg_copy_logical_replication_slot($1, $2)", spare, r.DB.Name)
	}
	r.Binary = stack.Released(t) // Its offsets name no last transaction.
	r.Start()
	r.Exec("SELECT pg_copy_logical_replication_slot($1, 'spare')", r.DB.Name)
	r.Exec("INSERT INTO orders VALUES (1, 'a')")
	r.Flush()
	r.Stop()
	setBack("spare")

	r.Binary = ""
	r.Start()
	r.Exec("INSERT INTO orders VALUES (2, 'b')")
	r.Flush()
	r.Kill()
	setBack("spare")
	lengthenLog(r)
	r.Start()
	r.Exec("INSERT INTO orders VALUES (3, 'c')")
	r.Flush()
	r.DB.Server.Kill(t)
	r.DB.Server.Start(t)
	r.Expect("orders", `c {"id":1,"status":"a"}`, `c {"id":2,"status":"b"}`, `c {"id":3,"status":"c"}`)
	r.Exec("SELECT pg_drop_replication_slot('spare')")
	passIdleSpan(r)
}

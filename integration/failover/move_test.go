//go:build failover

package failover

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// lengthenLog takes the server's LSNs far above those of a new cluster.
func lengthenLog(r *audit.Rig) {
	r.Helper()
	for range 3 {
		r.Exec("SELECT pg_logical_emit_message(false, 'filler', ''), pg_switch_wal()")
	}
}

func TestMoveToANewClusterEndsWithACorrectTargetEvenIfItsSnapshotIsKilled(t *testing.T) {
	const rows = 3000
	r := audit.NewPrivate(t, nil, audit.Accounts(rows), audit.Partitions(3))
	lengthenLog(r)
	sink := r.NewSink()
	r.Start()
	sink.Launch("sink")
	writers := r.Write(load)
	writers.Advance(100)
	writers.Stop()
	sink.AwaitEqual("accounts", audit.AccountColumns)
	r.Stop()
	oldEnd := stack.Value[string](t, r.DB, "SELECT pg_current_wal_lsn()::text")

	server := stack.StartPostgres(t, stack.PostgresConfig{})
	server.Database("postgres").Exec(t, "CREATE DATABASE "+r.DB.Name)
	server.Tool(t, "psql", "-v", "ON_ERROR_STOP=1", "-d", server.URL(r.DB.Name), "-f", dump(r, server))
	r.DB, r.Properties["database.port"] = server.Database(r.DB.Name), server.Port()
	r.Exec("DELETE FROM accounts WHERE id % 7 = 0; UPDATE accounts SET stamp = nextval('audit.stamps') WHERE id % 7 = 1")
	r.Launch()
	r.Fails("another cluster", "reset")

	r.Exits(r.Command("offsets", "reset", "--yes"), 0)
	writers = r.Write(load)
	midway := r.Valve().HoldAt("row 2900.")
	r.Launch()
	midway.Await()
	r.Kill()
	midway.Release()
	r.Start()
	writers.Advance(100)
	writers.Stop()
	sink.AwaitEqual("accounts", audit.AccountColumns)
	if !stack.Value[bool](t, r.DB, "SELECT pg_current_wal_lsn() < $1::pg_lsn", oldEnd) {
		t.Error("the new cluster's LSNs are not below the old one's, so this proves nothing")
	}
}

// dump leaves a script of the rig's database in the folder of another server, and returns its path.
func dump(r *audit.Rig, to *stack.Postgres) string {
	r.Helper()
	to.WriteFile(r, "dump.sql", r.DB.Server.Tool(r, "pg_dump", "-d", r.DB.URL()))
	return filepath.Join(to.DataDir, "dump.sql")
}

// copyFiles copies the folder of a stopped server, and returns the copy's path.
func copyFiles(r *audit.Rig, server *stack.Postgres) string {
	r.Helper()
	backup := filepath.Join(stack.TempDir(r), "backup")
	stack.RunCommand(r, "cp", exec.Command("cp", "-Rp", server.DataDir, backup))
	return backup
}

func restoreFiles(r *audit.Rig, server *stack.Postgres, backup string) {
	r.Helper()
	stack.Check(r, "removing a server's files", os.RemoveAll(server.DataDir))
	stack.Check(r, "restoring a server's files", os.Rename(backup, server.DataDir))
}

// Such a server has the same system id, the same timeline, and the slot.
func TestServerRestoredFromACopyOfItsFilesIsANamedGapThatASnapshotMends(t *testing.T) {
	r := audit.NewPrivate(t, nil, audit.Accounts(200))
	server, sink := r.DB.Server, r.NewSink()
	r.Start()
	sink.Launch("sink")
	server.Stop(t)
	backup := copyFiles(r, server)
	server.Start(t)
	lengthenLog(r)
	r.Flush()
	r.Exec("UPDATE accounts SET note = 'lost'; INSERT INTO accounts VALUES (1000, 0); DELETE FROM accounts WHERE id = 7")
	sink.AwaitEqual("accounts", audit.AccountColumns)

	server.Stop(t)
	restoreFiles(r, server, backup)
	server.Start(t)
	r.Fails("restored from a backup", "when_needed")
	r.Properties["snapshot.mode"] = "when_needed"
	r.Start()
	r.Exec("UPDATE accounts SET note = 'after' WHERE id < 5")
	sink.AwaitEqual("accounts", audit.AccountColumns)
}

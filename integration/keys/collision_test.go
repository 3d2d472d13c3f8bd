//go:build keys

package keys

import (
	"slices"
	"testing"

	"github.com/walpost/walpost/integration/audit"
)

const slots = `
	CREATE TABLE slot (pos int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, v text);
	ALTER TABLE slot REPLICA IDENTITY FULL;`

func TestRowsThatShareAKeyInsideATransactionAllArrive(t *testing.T) {
	r := audit.New(t, slots+`INSERT INTO slot SELECT i, 'row ' || i FROM generate_series(1, 20) i;
		CREATE TABLE seat (id int PRIMARY KEY, pos int NOT NULL UNIQUE DEFERRABLE INITIALLY DEFERRED, v text);
		ALTER TABLE seat REPLICA IDENTITY FULL;
		INSERT INTO seat SELECT pos, pos, v FROM slot`,
		audit.Partitions(3), withTransactions, properties{"message.key.columns": "public.seat:pos"})
	r.Start()
	sinks := []*audit.Sink{
		startSink(r, "", nil), startSink(r, "", properties{"consistency": "transaction", "delete.mode": "hard"}),
	}
	r.Exec(`CREATE PROCEDURE in_both(sql text) LANGUAGE plpgsql AS $$
		BEGIN EXECUTE replace(sql, '@', 'slot'); EXECUTE replace(sql, '@', 'seat'); END $$`)
	for _, change := range []string{
		"CALL in_both('UPDATE @ SET pos = 3 - pos WHERE pos <= 2')",
		"CALL in_both('UPDATE @ SET pos = pos % 20 + 1')",
		"CALL in_both('UPDATE @ SET pos = pos + 1')",
		"INSERT INTO slot VALUES (5, 'duplicate'); INSERT INTO seat VALUES (99, 5, 'duplicate');" +
			"CALL in_both($$UPDATE @ SET v = 'doomed' WHERE v = 'duplicate'$$);" +
			"CALL in_both($$DELETE FROM @ WHERE v = 'doomed'$$)",
		"INSERT INTO slot VALUES (6, 'successor'); DELETE FROM slot WHERE pos = 6 AND v <> 'successor'",
		"CALL in_both($$UPDATE @ SET pos = 9, v = 'passing' WHERE pos = 8$$);" +
			"CALL in_both($$UPDATE @ SET pos = 50 WHERE v = 'passing'$$)",
		"INSERT INTO slot VALUES (60, 'alone'); DELETE FROM slot WHERE pos = 60",
	} {
		r.Exec(change)
		r.Mirrors("slot")
		r.Mirrors("seat")
	}
	drain(r, sinks...)
	for _, sink := range sinks {
		checkCopy(r, sink, "slot", "pos, v")
		checkCopy(r, sink, "seat", "id, pos, v")
	}
	r.CheckTransactions("slot", "seat", "fence")
}

func TestSwapsInABacklogShowNoLaterRow(t *testing.T) {
	r := audit.New(t, slots+"INSERT INTO slot VALUES (1, 'a'), (2, 'b')")
	r.Start()
	r.Stop()
	r.Exec("UPDATE slot SET pos = 3 - pos")
	r.Exec("UPDATE slot SET v = 'later'")
	r.Start()
	events := r.Mirrors("slot")
	later := slices.IndexFunc(events, func(e audit.Event) bool { return e.After.Text("v") == "later" })
	swapped := r.Rows("SELECT 1 AS pos, 'b' AS v UNION SELECT 2, 'a'")
	r.Equal("the topic after the swap", audit.Replay(events[:later]), swapped)
}

func TestAShiftBeyondMemoryKeepsEveryRowAndItsCountsAcrossACrash(t *testing.T) {
	// All rows arrive before any leaves, and they take more memory than the connector sets aside for them.
	r := audit.New(t, slots+"INSERT INTO slot SELECT i, 'old ' || i FROM generate_series(1, 1500) i", withTransactions)
	valve := r.Valve()
	r.Start()
	midway := valve.HoldAt("midway")
	r.Exec(`INSERT INTO slot SELECT i, 'new ' || i || repeat('.', 4000) FROM generate_series(1, 1500) i;
		DELETE FROM slot WHERE pos <= 700 AND v LIKE CASE pos % 2 WHEN 0 THEN 'new%' ELSE 'old%' END;
		INSERT INTO slot VALUES (0, 'midway');
		DELETE FROM slot WHERE pos > 700 AND v LIKE CASE pos % 2 WHEN 0 THEN 'new%' ELSE 'old%' END;
		UPDATE slot SET pos = pos + 1 WHERE pos > 1400`)
	midway.Await()
	r.AwaitEvent("slot", func(e audit.Event) bool { return e.Op == "d" && e.Key.Int("pos") > 600 })
	r.Kill()
	midway.Release()
	r.Start()
	r.Mirrors("slot")
	r.CheckTransactions("slot", "fence")
}

func TestARowThatRemainsIsReadWithinThePublicationsRowFilter(t *testing.T) {
	r := audit.New(t, slots+`INSERT INTO slot VALUES (1, 'hidden'), (2, 'shown');
		CREATE PUBLICATION filtered FOR TABLE fence, slot WHERE (v <> 'hidden')`,
		properties{"publication.name": "filtered", "publication.autocreate.mode": "disabled"})
	r.Start()
	r.Exec("INSERT INTO slot VALUES (1, 'duplicate'), (2, 'duplicate'); DELETE FROM slot WHERE v = 'duplicate'")
	r.Equal("the replay", audit.Replay(r.Settled("slot")), r.Rows("SELECT * FROM slot WHERE pos = 2"))
}

func TestARowThatRemainsArrivesAfterItsColumnsHaveChanged(t *testing.T) {
	r := audit.New(t, slots+"INSERT INTO slot VALUES (1, 'kept')")
	r.Start()
	r.Stop()
	r.Exec("INSERT INTO slot VALUES (1, 'duplicate'); DELETE FROM slot WHERE v = 'duplicate'")
	r.Exec("ALTER TABLE slot RENAME v TO w")
	r.Start()
	r.AwaitEvent("slot", func(e audit.Event) bool { return e.After.Text("w") == "kept" })
	r.Mirrors("slot")
}

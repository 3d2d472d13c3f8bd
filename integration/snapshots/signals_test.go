package snapshots

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/audit"
)

// eachChannel runs a test with signals from the table, and with signals from Kafka.
func eachChannel(t *testing.T, schema string, settings properties, test func(*testing.T, rig)) {
	t.Helper()
	t.Parallel()
	for _, channel := range []string{"source", "kafka"} {
		t.Run(channel, func(t *testing.T) {
			test(t, newRig(t, schema, settings, properties{"signal.enabled.channels": channel}))
		})
	}
}

// drain returns once the connector has acted on every signal sent so far, and Kafka has the outcome.
func (r rig) drain(id string) {
	r.Helper()
	r.signal(id, "log", `{"message": "drained `+id+`"}`)
	r.AwaitLine("drained " + id)
	r.Flush()
}

func TestSignalIsActedOnOnceAcrossKills(t *testing.T) {
	// The slot stays put, so that each restart could see the signal again.
	settings := backfills(10)
	settings["lsn.flush.mode"] = "manual"
	eachChannel(t, orders, settings, func(t *testing.T, r rig) {
		r.Start()
		r.Stop()
		r.fill("while-down", "orders")
		r.Start()
		r.awaitNotification("while-down", "COMPLETED")
		r.drain("first")
		r.Kill()
		r.Start()
		r.drain("second")
		if r.Logged("drained first") {
			t.Error("the log signal was acted on again")
		}
		r.fill("again", "orders")
		r.awaitNotification("again", "COMPLETED")
		r.Expect("orders", order1, order2, order1, order2)
		r.Equal("the starts of the first signal", r.notified("while-down", "STARTED"), 1)
	})
}

func TestPauseOutlastsAKillAndResumeCarriesOn(t *testing.T) {
	eachChannel(t, audit.Accounts(100), backfills(10), func(t *testing.T, r rig) {
		midway := r.Valve().HoldAt("row 45.")
		r.Start()
		r.fill("fill", "accounts")
		midway.Await()
		r.signal("pause", "pause-snapshot", "{}")
		r.awaitNotification("", "PAUSED")
		midway.Release()
		r.drain("paused")
		r.Kill()
		r.Start()
		r.drain("restarted")
		if read := len(r.Settled("accounts")); read > 50 {
			t.Fatalf("%d rows were read, though the pause came at row 45", read)
		}
		r.signal("resume", "resume-snapshot", "{}")
		r.awaitNotification("", "RESUMED")
		r.awaitNotification("fill", "COMPLETED")
		readOnce(t, r.Mirrors("accounts"))
	})
}

func TestStopEndsTheTablesThatItNamesForGood(t *testing.T) {
	eachChannel(t, audit.Accounts(100)+orders, backfills(10), func(t *testing.T, r rig) {
		midway := r.Valve().HoldAt("row 45.")
		r.Start()
		r.signal("fill", "execute-snapshot", `{"data-collections": ["public.accounts", "public.orders"]}`)
		midway.Await()
		r.signal("stop", "stop-snapshot", `{"data-collections": ["public\\.acc.*"], "type": "incremental"}`)
		r.awaitNotification("", "ABORTED")
		midway.Release()
		r.AwaitLine("backfill finished", "public.orders")
		r.Kill()
		r.Start()
		r.drain("restarted")
		r.Expect("orders", order1, order2)
		if read := len(r.Settled("accounts")); read > 50 {
			t.Errorf("%d rows were read, though the stop came at row 45", read)
		}
	})
}

func TestStopWithoutTablesEndsAllAndLaterBackfillsRun(t *testing.T) {
	r := newRig(t, audit.Accounts(100)+orders, backfills(10))
	midway := r.Valve().HoldAt("row 45.")
	r.Start()
	r.signal("fill", "execute-snapshot", `{"data-collections": ["public.accounts", "public.orders"]}`)
	midway.Await()
	r.Exec("INSERT INTO signals VALUES ('stop', 'stop-snapshot', NULL)")
	r.awaitNotification("", "ABORTED")
	midway.Release()
	r.fill("later", "orders")
	r.awaitNotification("later", "COMPLETED")
	r.Expect("orders", order1, order2)
	r.Equal("the completions of the stopped backfill", r.notified("fill", "COMPLETED"), 0)
}

func TestSignalThatCannotBeDoneIsLoggedAndNeverCompleted(t *testing.T) {
	const schema = orders + `
		CREATE TABLE log (line text); ALTER TABLE log REPLICA IDENTITY FULL;
		CREATE SCHEMA hr; CREATE TABLE hr.staff (id int PRIMARY KEY)`
	eachChannel(t, schema, backfills(1), func(t *testing.T, r rig) {
		r.Start()
		signals := []struct{ kind, data, cause string }{
			{"make-coffee", `{}`, "make-coffee"},
			{"execute-snapshot", `{}`, "data-collections"},
			{"execute-snapshot", `{"data-collections": 7}`, "data-collections"},
			{"execute-snapshot", `{"data-collections": ["public.orders"], "type": "sideways"}`, "sideways"},
			{"execute-snapshot", `{"data-collections": ["public.(orders"]}`, "public.(orders"},
			{"execute-snapshot", `{"data-collections": ["public.nothing"]}`, "public.nothing"},
			{"execute-snapshot", `{"data-collections": ["public.nothing"], "type": "blocking"}`, "public.nothing"},
			{"execute-snapshot", `{"data-collections": ["hr.staff"]}`, "hr.staff"},
			{"execute-snapshot", `{"data-collections": ["public.log"]}`, "key"},
			{"execute-snapshot", `{"data-collections": ["public.orders"], "surrogate-key": "nope"}`, "nope"},
			{"execute-snapshot", `{"data-collections": ["public.orders"], "surrogate-key": "status"}`, "NULL"},
			{"execute-snapshot", `{"data-collections": ["public.orders"], "additional-conditions": [
				{"data-collection": "public.orders", "filter": "1 / (id - 2) < 0"}]}`, "division by zero"},
			{"execute-snapshot", `{"data-collections": ["public.orders", "public.nowhere"]}`, "public.nowhere"},
		}
		for i, s := range signals {
			id := fmt.Sprintf("bad-%d.", i)
			r.signal(id, s.kind, s.data)
			r.AwaitLine(id, s.cause)
		}
		r.fill("good", "orders")
		r.awaitNotification("good", "COMPLETED")
		r.Mirrors("orders")
		for _, n := range r.notifications("") {
			if n.Type == "COMPLETED" && strings.HasPrefix(n.ID, "bad") {
				t.Errorf("signal %s is reported as completed", n.ID)
			}
		}
	})
}

func TestUnreadableSignalsAndThoseOfOthersArePassedOver(t *testing.T) {
	r := newRig(t, orders, backfills(10), properties{"signal.enabled.channels": "source,kafka"})
	r.Start()
	const fill = `"type": "execute-snapshot", "data": {"data-collections": ["public.orders"]}}`
	r.signal("cut-off", "execute-snapshot", `{"data-collections": ["public.ord`)
	r.produceSignal(r.DB.Name, "not JSON")
	r.produceSignal("another-connector", `{"id": "theirs", `+fill)
	r.produceSignal(r.DB.Name, `{"id": "ours", `+fill)
	r.AwaitLine("cut-off", "JSON")
	r.awaitNotification("ours", "COMPLETED")
	r.Exec("UPDATE signals SET data = '{\"data-collections\": [\"public.orders\"]}' WHERE id = 'cut-off'") // only inserts count
	r.drain("all")
	r.Expect("orders", order1, order2)
}

func TestSignalTableIsIgnoredUnlessItsChannelIsEnabled(t *testing.T) {
	r := newRig(t, orders, backfills(10), properties{"signal.enabled.channels": "kafka"})
	r.Start()
	r.Exec(`INSERT INTO signals VALUES ('by-table', 'log', '{"message": "heard"}')`)
	r.Flush()
	r.drain("all")
	if r.Logged("heard") {
		t.Error("a signal from the table was acted on")
	}
}

func TestOldSignalsAreNeitherReadNorActedOn(t *testing.T) {
	r := newRig(t, orders+`INSERT INTO signals VALUES ('old', 'execute-snapshot', '{"data-collections": ["public.orders"]}')`,
		properties{"signal.data.collection": "public.signals"})
	r.Start()
	r.Expect("signals")
	r.Expect("orders", order1, order2)
}

func TestSignalTableThatCannotWorkIsReportedAtStart(t *testing.T) {
	r := newRig(t, orders+"CREATE PUBLICATION ready FOR TABLE orders, fence", backfills(10), properties{"publication.name": "ready"})
	role := r.Role("GRANT SELECT ON orders, fence TO %[1]s")
	r.Start()
	if !r.Logged("not published", "ALTER PUBLICATION ready ADD TABLE public.signals") || !r.Logged("not writable", "GRANT INSERT ON public.signals TO "+role) {
		t.Error("the log does not say what the signal table lacks")
	}
}

func TestNotificationsTellTheStoryOfEachKindOfSnapshot(t *testing.T) {
	r := newRig(t, orders, backfills(1), properties{
		"snapshot.mode": "initial", "snapshot.include.collection.list": "public.orders", "notification.enabled.channels": "sink,log",
	})
	r.Start()
	r.fill("fill", "orders")
	r.awaitNotification("fill", "COMPLETED")
	stories := map[string][]string{}
	for _, n := range r.notifications("") {
		r.Equal("the connector of "+n.Type, n.Data["connector_name"], r.DB.Name)
		if !strings.HasPrefix(n.Type, "TABLE_CHUNK") {
			stories[n.Aggregate] = slices.Compact(append(stories[n.Aggregate], n.Type))
		}
		if n.Type == "TABLE_SCAN_COMPLETED" {
			r.Equal("the scan", []string{n.Data["scanned_collection"], n.Data["total_rows_scanned"], n.Data["status"]}, []string{"public.orders", "2", "SUCCEEDED"})
		}
		r.AwaitLine(n.Type, n.ID)
	}
	story := []string{"STARTED", "DATA_COLLECTIONS_RESOLVED", "IN_PROGRESS", "TABLE_SCAN_COMPLETED", "COMPLETED"}
	r.Equal("the notifications", stories, map[string][]string{"Initial Snapshot": story, "Incremental Snapshot": story})
}

//go:build soak

package soak

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func peakMegabytes(r *audit.Rig) int {
	r.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.Walpost.Pid()))
	stack.Check(r, "reading the process's status", err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes int
	_, err = fmt.Sscan(rest, &kilobytes)
	stack.Check(r, "reading the peak of its memory", err)
	return kilobytes >> 10
}

func TestMemoryIsBoundedInBytesOnEveryPath(t *testing.T) {
	const limit = 200
	// 600 MB of rows, of which a chunk of the default size alone would be 300.
	r := audit.New(t, `
		CREATE TABLE signals (id text PRIMARY KEY, type text, data text);
		CREATE TABLE wide (id int PRIMARY KEY, n int, body text);
		INSERT INTO wide SELECT i, 0, repeat(md5(i::text), 10000) FROM generate_series(1, 2000) i`,
		stack.Properties{"snapshot.max.threads": "4", "signal.data.collection": "public.signals"})
	check := func(path string) {
		t.Helper()
		r.Flush()
		if peak := peakMegabytes(r); peak > limit {
			t.Fatalf("%s took the connector to %d MB, want at most %d", path, peak, limit)
		}
	}
	r.Start()
	check("the snapshot")
	r.Exec("UPDATE wide SET body = body || '.'")
	check("one large transaction")
	r.Exec("UPDATE wide SET n = 1")
	check("reading unchanged values again")
	r.Exits(r.Command("snapshot", "public.wide"), 0)
	check("a backfill")
}

// streamingLimit is what the connector may take, in megabytes, whatever it streams and whatever becomes of Kafka.
const streamingLimit = 150

// checkStreamed checks that the topic of a table has the rows 1 to n in order, and that the connector was within its limit.
func checkStreamed(r *audit.Rig, table string, n int) {
	r.Helper()
	reader := r.Kafka.Reader(r, r.Topic(table))
	for id := 1; id <= n; {
		for _, record := range reader.Next(r, min(1000, n+1-id)) {
			if want := fmt.Sprintf(`{"id":%d}`, id); string(record.Key) != want {
				r.Fatalf("offset %d has the key %s, want %s", record.Offset, record.Key, want)
			}
			id++
		}
	}
	r.Flush()
	r.Equal("the number of further records", len(reader.Rest(r)), 0)
	peak := peakMegabytes(r)
	if r.Logf("the connector's peak was %d MB", peak); peak >= streamingLimit {
		r.Errorf("want less than %d MB", streamingLimit)
	}
}

func TestTransactionOfFiveMillionRowsStreamsInBoundedMemory(t *testing.T) {
	const rows = 5_000_000
	r := audit.NewPrivate(t, nil, "CREATE TABLE narrow (id int PRIMARY KEY, note text)", stack.Properties{"provide.transaction.metadata": "true"})
	r.Start()
	r.Session(fmt.Sprintf("INSERT INTO narrow SELECT i, 'row ' || i FROM generate_series(1, %d) i", rows))
	checkStreamed(r, "narrow", rows)
}

func TestTwoGigabytesOfWideRowsWaitForKafkaInBoundedMemory(t *testing.T) {
	const rows = 100_000 // of 20 kB
	r := audit.NewPrivate(t, nil, "CREATE TABLE wide (id int PRIMARY KEY, body text)")
	kafka := r.Kafka.Proxy(t)
	r.Properties["bootstrap.servers"] = kafka.Addr
	r.Start()
	const insert = "INSERT INTO wide SELECT i, repeat(md5(i::text), 640) FROM generate_series(%d, %d) i"
	r.Exec(fmt.Sprintf(insert, 1, 1))
	r.AwaitAny("wide") // The topic exists, so it is records that will wait.

	// Were Kafka blocked for all of the insert, the connector might hang up before it had a row to hold.
	writer := r.Session("BEGIN;" + fmt.Sprintf(insert, 2, rows))
	kafka.Blackhole()
	writer.Exec("COMMIT")
	// The connector has read all that it will when the walsender can send no more.
	var since time.Time
	r.Await("a walsender that is held up", func() bool {
		if !stack.Value[bool](r, r.DB, "SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'WalSenderWriteData'") || since.IsZero() {
			since = time.Now()
		}
		return time.Since(since) > 5*time.Second
	})
	kafka.Restore()
	checkStreamed(r, "wide", rows)
}

//go:build soak

package soak

import (
	"fmt"
	"os"
	"strings"
	"testing"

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

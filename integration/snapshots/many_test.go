package snapshots

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/audit"
)

// numbered is the schema of tables t001, t002 and so on, each of which has one row with its number.
func numbered(n int) string {
	var sql strings.Builder
	for i := 1; i <= n; i++ {
		fmt.Fprintf(&sql, "CREATE TABLE t%03[1]d (id int PRIMARY KEY); INSERT INTO t%03[1]d VALUES (%[1]d);", i)
	}
	return sql.String()
}

// No table takes as long as rows may wait for a batch to fill, and all together do not fill one.
func TestSmallTablesAreCommittedWhileTheSnapshotGoesOn(t *testing.T) {
	const tables = 12
	r := audit.New(t, numbered(tables))
	var slow []string
	for i := 1; i <= tables; i++ {
		name := fmt.Sprintf("public.t%03d", i)
		slow = append(slow, name)
		r.Properties["snapshot.select.statement.overrides."+name] = "SELECT id FROM " + name + ", pg_sleep(0.3)"
	}
	r.Properties["snapshot.select.statement.overrides"] = strings.Join(slow, ",")
	r.Start()
	r.Expect("t012", `r {"id":12}`)

	// Each commit ends with an offset, and has the entry of every table that it finishes.
	commits, finishes := 0, false
	for _, record := range r.Records("__walpost-offsets." + r.DB.Name) {
		if bytes.Contains(record.Key, []byte(`"table":"t0`)) && !bytes.Contains(record.Value, []byte(`"snapshots"`)) {
			finishes = true
		} else if bytes.Contains(record.Key, []byte(`"kind":"offset"`)) && finishes {
			commits, finishes = commits+1, false
		}
	}
	if commits < 3 {
		t.Errorf("the tables were finished in %d commits", commits)
	}
}

func TestTablesThatAreDescribedTogetherAreEachJudgedAlone(t *testing.T) {
	const tables = 70 // more than share a round trip
	r := audit.New(t, numbered(tables))
	valve := r.Valve()
	first := valve.HoldAt("SET TRANSACTION SNAPSHOT")
	r.Launch()
	first.Await()
	r.Exec("DROP TABLE t003; ALTER TABLE t005 ALTER id TYPE bigint; ALTER TABLE t067 ALTER id TYPE bigint")
	first.Release()
	r.AwaitLine("snapshot failed", "public.t003")
	r.AwaitLine("msg=streaming")
	for _, i := range []int{1, 4, 5, 64, 65, 66, 67, 70} {
		r.Expect(fmt.Sprintf("t%03d", i), fmt.Sprintf(`r {"id":%d}`, i))
	}
}

func TestTableThatCannotBeLockedFailsAloneAmongThoseOfASignal(t *testing.T) {
	r := newRig(t, numbered(3)+"CREATE PUBLICATION ready FOR ALL TABLES", backfills(10), properties{"publication.name": "ready"})
	r.Role("GRANT SELECT ON t001, t003, fence TO %[1]s")
	r.Start()
	r.signal("all", "execute-snapshot", `{"type": "blocking", "data-collections": ["public.t00."]}`)
	r.AwaitLine("snapshot failed", "table=public.t002", "GRANT SELECT")
	r.Expect("t001", `r {"id":1}`)
	r.Expect("t003", `r {"id":3}`)
}

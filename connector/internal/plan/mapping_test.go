package plan_test

import (
	"errors"
	"runtime"
	"strconv"
	"testing"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/plan"
)

// twins returns tables named t0, t1 and so on, whose columns have the same built-in types, as the catalog gives them.
func twins(n int, columns ...string) []*catalog.Table {
	first, tables := table(columns...), make([]*catalog.Table, n)
	for i := range tables {
		tables[i] = table(columns...)
		tables[i].OID, tables[i].Name = uint32(i), "t"+strconv.Itoa(i)
		for c, column := range first.Columns {
			column.Type.BuiltIn = true
			tables[i].Columns[c].Type = column.Type
		}
	}
	return tables
}

func TestRulesForAColumnLeaveItsTwinsAlone(t *testing.T) {
	f := setUp(t, `column.mask.with.2.chars=public\.t1\.a`, `column.truncate.to.1.chars=public\.t1\.b`,
		`column.mask.hash.MD5.with.salt.x=public\.t1\.c`, `column.propagate.source.type=public\.t1\.d`)
	sources := twins(3, "a text", "b text", "c text", "d text")
	earlier, ruled, later := f.compile(sources[0]), f.compile(sources[1]), f.compile(sources[2])
	f.sends(ruled, `{"id":1,"a":"**","b":"b","c":null,"d":"dd"}`, "1", "aa", "bb", null, "dd")
	for _, twin := range []*plan.Table{earlier, later} {
		f.sends(twin, `{"id":1,"a":null,"b":"bb","c":"cc","d":"dd"}`, "1", null, "bb", "cc", "dd")
		for _, column := range twin.Shape.Columns {
			if len(column.Schema.Parameters) > 0 {
				t.Errorf("%s of %s has the parameters %v", column.Name, twin.Source, column.Schema.Parameters)
			}
		}
	}
}

func TestAWiderColumnLeavesItsTwinsAlone(t *testing.T) {
	f, sources := setUp(t), twins(2, "old text!", "tags tsvector[]")
	if _, err := after(f.compile(sources[0]), "1", null, "{NULL}"); !errors.Is(err, plan.ErrStale) {
		t.Fatalf("got %v, want ErrStale", err)
	}
	f.sends(f.compile(sources[0]), `{"id":1,"old":null,"tags":[null]}`, "1", null, "{NULL}")
	if columns := f.compile(sources[1]).Shape.Columns; columns[1].Schema.Optional || columns[2].Schema.Items.Optional {
		t.Errorf("the twin's schemas are %+v and %+v", columns[1].Schema, columns[2].Schema.Items)
	}
}

func TestTwinsKeepTheirOwnDefaults(t *testing.T) {
	f, sources := setUp(t, "value.converter.replace.null.with.default=true"), twins(3, "status text")
	sources[0].Columns[1].Default, sources[1].Columns[1].Default = "'new'::text", "'old'::text"
	for i, want := range []string{`"new"`, `"old"`, "null"} {
		f.sends(f.compile(sources[i]), `{"id":1,"status":`+want+"}", "1", null)
	}
}

func TestATablesPlanIsSmall(t *testing.T) {
	const tables, most = 500, 10_000 // bytes each
	f, plans := setUp(t), make([]*plan.Table, tables)
	sources := twins(tables, "customer int8!", "status text", "total numeric", "paid bool", "token uuid", "note text", "details jsonb", "tags text[]", "at timestamptz!")
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := live()
	for i, source := range sources {
		plans[i] = f.compile(source)
	}
	each := (live() - before) / tables
	runtime.KeepAlive(plans)
	if t.Logf("a plan for ten columns keeps %d bytes", each); each > most {
		t.Errorf("that is more than %d", most)
	}
}

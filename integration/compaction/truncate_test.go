//go:build compaction

package compaction

import (
	"fmt"
	"slices"
	"testing"

	"github.com/walpost/walpost/integration/audit"
)

const sales = `CREATE TABLE sales (id int PRIMARY KEY) PARTITION BY RANGE (id);
	CREATE TABLE sales_old PARTITION OF sales FOR VALUES FROM (0) TO (10);
	CREATE TABLE sales_new PARTITION OF sales DEFAULT;
	INSERT INTO sales VALUES (1), (2), (11);`

func TestTruncateDeletesTheKeysOfACompactedTopic(t *testing.T) {
	r := audit.New(t, items(3), withTruncates, properties{"provide.transaction.metadata": "true"})
	r.Start()
	r.Exec("INSERT INTO items VALUES (4, 'before'); TRUNCATE items; INSERT INTO items VALUES (2, 'after'), (5, 'after')")
	r.Await("a topic that replays to its table", func() bool { return len(compacted(r, r.Topic("items"))) == 2 })
	r.Equal("the deletes", missed(r.Mirrors("items")), deletesOf("truncate", 1, 3, 4))
	r.CheckTransactions("items", "fence")
}

func TestEachOfSeveralTruncatesDeletesItsOwnKeys(t *testing.T) {
	r := audit.New(t, items(2), withTruncates)
	r.Start()
	r.Exec("TRUNCATE items; INSERT INTO items VALUES (2, 'b'), (3, 'b'), (4, 'b')")
	awaitSweep(r, "items", 1)
	r.Exec("TRUNCATE items")
	awaitSweep(r, "items", 3)
	r.Equal("the deletes", missed(r.Mirrors("items")), deletesOf("truncate", 1, 2, 3, 4))
}

func TestPartitionThatLeavesItsRootTakesItsKeysAlong(t *testing.T) {
	r := audit.New(t, sales, withTruncates, properties{"publish.via.partition.root": "true"})
	r.Start()
	r.Exec("ALTER TABLE sales DETACH PARTITION sales_old")
	awaitSweep(r, "sales", 2)
	compactsToTable(r, "sales")
}

func TestSkippedTruncateDeletesNoKey(t *testing.T) {
	r := audit.New(t, items(3))
	r.Start()
	r.Exec("TRUNCATE items")
	r.Equal("the number of records", len(r.Settled("items")), 3)
	r.Equal("the sweeps", sweepsStored(r), 0)
}

func TestSinkFollowsItsTruncateModeAndNotTheDeletes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		sink  properties
		query string
		want  []string
	}{
		"ignore": {
			properties{"truncate.mode": "ignore"},
			"SELECT id FROM items WHERE NOT __deleted ORDER BY 1", []string{"1", "2", "9"},
		},
		"whole transactions": {
			properties{"truncate.mode": "apply", "consistency": "transaction"},
			"SELECT id FROM items WHERE NOT __deleted ORDER BY 1", []string{"9"},
		},
		"history": {
			properties{"truncate.mode": "apply", "write.mode": "append"},
			"SELECT __op FROM items ORDER BY 1", []string{"c", "r", "r", "t"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := audit.New(t, items(2), withTruncates, properties{"provide.transaction.metadata": "true"})
			sink := r.NewSink()
			sink.Properties = c.sink
			r.Start()
			r.Exec("TRUNCATE items")
			awaitSweep(r, "items", 2)
			r.Exec("INSERT INTO items VALUES (9, 'after')")
			sink.Launch("sink")
			awaitRows(sink, r, c.query, c.want)
		})
	}
}

func TestBackfillLeavesATruncateThatTheSinkIgnoredAlone(t *testing.T) {
	r := audit.New(t, items(2)+signalTable, withSignals)
	sink := r.NewSink()
	sink.Properties = properties{"truncate.mode": "ignore"}
	r.Start()
	r.Exec("TRUNCATE items")
	backfill(r, "again", "items")
	awaitSweep(r, "items", 2)
	r.Exec("INSERT INTO items VALUES (9, 'after')")
	r.Equal("the deletes", missed(r.Mirrors("items")), deletesOf("truncate", 1, 2))
	sink.Launch("sink")
	awaitRows(sink, r, "SELECT id FROM items WHERE NOT __deleted ORDER BY 1", []string{"1", "2", "9"})
}

func TestDroppedPartitionLeavesItsTopicEmpty(t *testing.T) {
	r := audit.New(t, sales, withTruncates)
	r.Start()
	r.Exec("INSERT INTO sales VALUES (3)")
	r.Exec("DROP TABLE sales_old")
	awaitSweep(r, "sales_old", 3)
	r.Equal("the deletes", missed(r.Settled("sales_old")), deletesOf("truncate", 1, 2, 3))
	compactsToTable(r, "sales_new")
}

func awaitRows(sink *audit.Sink, r *audit.Rig, query string, want []string) {
	r.Helper()
	sink.Process.Eventually(r, func() error {
		got, err := sink.DB.TryRows(r, query)
		if err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("the target has %q, want %q", got, want)
		}
		return err
	})
}

package pipeline

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/audit"
)

const documents = `
	CREATE TABLE documents (id int PRIMARY KEY, title text, body text);
	ALTER TABLE documents ALTER body SET STORAGE EXTERNAL;`

// bodies describes each event by its op, its id, its body, and the header that accounts for that body.
func bodies(events []audit.Event) []string {
	return audit.Map(events, func(e audit.Event) string {
		body := e.After.Text("body")
		if len(body) > 100 {
			body = fmt.Sprintf("%d×%s", strings.Count(body, body[:1]), body[:1])
		}
		for _, header := range []string{"reselected", "unchanged"} {
			if columns := e.Header("__walpost." + header); columns != "" {
				body += " " + header + columns
			}
		}
		return strings.TrimSpace(fmt.Sprint(e.Op, " ", e.ID(), " ", body))
	})
}

const placeholder = `__debezium_unavailable_value unchanged["body"]`

func TestUnchangedLargeValueIsReadAgainWhereTheTopicNeedsIt(t *testing.T) {
	t.Parallel()
	const reread = `100000×a reselected["body"]`
	for name, test := range map[string]struct {
		properties
		schema, updated string
	}{
		"compacted topic":    {nil, "", reread},
		"topic of history":   {properties{"topic.creation.default.cleanup.policy": "delete"}, "", placeholder},
		"always":             {properties{"topic.creation.default.cleanup.policy": "delete", "unavailable.value.handling.mode": "reselect"}, "", reread},
		"never":              {properties{"unavailable.value.handling.mode": "placeholder"}, "", placeholder},
		"old row in the log": {nil, "ALTER TABLE documents REPLICA IDENTITY FULL", "100000×a"},
	} {
		t.Run(name, func(t *testing.T) {
			r := audit.New(t, documents+test.schema, test.properties)
			r.Start()
			r.Exec("INSERT INTO documents VALUES (1, 'draft', repeat('a', 100000)); UPDATE documents SET title = 'final'")
			r.Equal("the events", bodies(r.Settled("documents")), []string{"c 1 100000×a", "u 1 " + test.updated})
		})
	}
}

func TestLargeValueFollowsAChangeOfKeyToTheSink(t *testing.T) {
	// Even on a topic of history, since no earlier record of the new key has the value.
	r := audit.New(t, documents, properties{"topic.creation.default.cleanup.policy": "delete"})
	r.Start()
	r.Exec("INSERT INTO documents VALUES (1, 'draft', repeat('a', 100000)); UPDATE documents SET title = 'final'")
	r.Exec("UPDATE documents SET id = 2")
	r.Equal("the events", bodies(r.Settled("documents")),
		[]string{"c 1 100000×a", "u 1 " + placeholder, "d 1", "- 1", `c 2 100000×a reselected["body"]`})
	sink := r.NewSink()
	sink.Launch("sink")
	sink.AwaitEqual("documents", "id, title, md5(body)")
}

func TestLargeValueOfARowThatIsGoneIsAPlaceholder(t *testing.T) {
	r := audit.New(t, documents)
	r.Start()
	r.Exec("INSERT INTO documents VALUES (1, 'draft', repeat('a', 5000)); UPDATE documents SET title = 'final'; DELETE FROM documents")
	r.Equal("the events", bodies(r.Settled("documents")), []string{"c 1 5000×a", "u 1 " + placeholder, "d 1", "- 1"})
}

func TestLargeValueIsNotReadBeforeItsCommitIsVisible(t *testing.T) {
	r := audit.NewPrivate(t, audit.AbsentStandby, documents+"INSERT INTO documents VALUES (1, 'draft', repeat('a', 5000))")
	r.Start()
	reveal := r.CommitUnseen("UPDATE documents SET body = repeat('b', 5000); UPDATE documents SET title = 'final'")
	r.AwaitLine("visible")
	reveal()
	r.Equal("the events", bodies(r.Settled("documents")), []string{"r 1 5000×a", "u 1 5000×b", `u 1 5000×b reselected["body"]`})
}

func TestManyLargeValuesAreReadAgainByOddKeys(t *testing.T) {
	r := audit.New(t, `
		CREATE TYPE region AS ENUM ('eu', 'us');
		CREATE TABLE "Files" (region region, "Path" text, version int, body text, PRIMARY KEY ("Path", region));
		ALTER TABLE "Files" ALTER body SET STORAGE EXTERNAL;
		INSERT INTO "Files" SELECT r, E'it''s "\\{' || i, 1, repeat(md5(r::text || i), 80)
		FROM generate_series(1, 600) i, unnest(enum_range(NULL::region)) r`)
	r.Start()
	r.Exec(`UPDATE "Files" SET version = 2`)
	r.Equal("the replay", audit.Replay(r.Settled("Files")), r.Rows(`SELECT * FROM "Files"`))
}

func TestLargeValueOfADroppedColumnOrTableDoesNotStopTheStream(t *testing.T) {
	t.Parallel()
	for _, drop := range []string{"ALTER TABLE documents DROP body", "DROP TABLE documents"} {
		t.Run(drop, func(t *testing.T) {
			r := audit.New(t, documents+"INSERT INTO documents VALUES (1, 'draft', repeat('a', 5000))")
			r.Start()
			r.Stop()
			r.Exec("UPDATE documents SET title = 'final'")
			r.Exec(drop)
			r.Start()
			r.Equal("the events", bodies(r.Settled("documents")), []string{"r 1 5000×a", "u 1 " + placeholder})
		})
	}
}

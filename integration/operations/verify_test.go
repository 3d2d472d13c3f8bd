package operations

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/walpost/walpost/integration/stack"
)

type verdict struct {
	OK     bool
	Tables []struct {
		Table, Target, Outcome, Reason                string
		Notes                                         []string
		Rows, Missing, Extra, Changed, Busy, Repaired int
		Differences                                   []struct {
			Key, Columns []string
			Kind         string
		}
	}
}

// differences lists them as "table key kind columns", sorted.
func (v verdict) differences() (list []string) {
	for _, table := range v.Tables {
		for _, d := range table.Differences {
			name := strings.TrimPrefix(table.Table, "public.")
			list = append(list, strings.TrimSpace(fmt.Sprint(name, " ", strings.Join(d.Key, ","), " ", d.Kind, " ", strings.Join(d.Columns, ","))))
		}
	}
	slices.Sort(list)
	return list
}

// outcomes is by table, without the rig's own.
func (v verdict) outcomes() map[string]string {
	outcomes := map[string]string{}
	for _, table := range v.Tables {
		outcomes[strings.TrimPrefix(table.Table, "public.")] = table.Outcome
	}
	delete(outcomes, "fence")
	return outcomes
}

func (p *pipeline) startVerify(args ...string) *stack.Process {
	return p.command("verify", append([]string{"--json", "--range-rows=100", "--timeout=2m"}, args...)...)
}

// finds checks that verify finds just these differences, and exits with 1 if there are any.
func (p *pipeline) finds(want ...string) verdict {
	p.Helper()
	v := output[verdict](p.Rig, p.startVerify(), min(len(want), 1))
	slices.Sort(want)
	p.Equal("the differences", v.differences(), want)
	return v
}

// repairs checks that --repair mends just these differences, and leaves none.
func (p *pipeline) repairs(want ...string) {
	p.Helper()
	slices.Sort(want)
	p.Equal("what was repaired", output[verdict](p.Rig, p.startVerify("--repair"), 0).differences(), want)
	p.finds()
}

// hasItems checks that a query on the target comes to give the source's items.
func (p *pipeline) hasItems(target string) {
	p.Helper()
	p.drain()
	p.Equal("the target's rows", p.target.Rows(p, target), p.DB.Rows(p, "SELECT * FROM items ORDER BY id"))
}

func TestVerifyListsAndRepairsEachKindOfDifference(t *testing.T) {
	for mode, live := range map[string]string{"soft": "NOT __deleted", "hard": "true"} {
		t.Run(mode, func(t *testing.T) {
			p := newPipeline(t, itemsUpTo(1000), nil, stack.Properties{"delete.mode": mode, "tables.public.items.target": `copy."Things"`})
			p.run()
			p.Exec("DELETE FROM items WHERE id IN (5, 6)")
			p.drain()
			p.finds()

			p.target.Exec(t, `DELETE FROM copy."Things" WHERE id IN (1, 5, 100, 101);
				UPDATE copy."Things" SET name = NULL, n = 7 WHERE id = 500;
				UPDATE copy."Things" SET name = 'x', __version_commit = 1::int8 << 62 WHERE id = 1000;
				INSERT INTO copy."Things" (id, name, n) VALUES (-1, '', 0), (5, 'item 5', 0), (5000, '', 0)`)
			want := []string{
				"items 1 missing", "items 100 missing", "items 101 missing", "items 500 changed name,n", "items 1000 changed name",
				"items -1 extra", "items 5 extra", "items 5000 extra",
			}
			p.finds(want...)
			text := p.command("verify", "items", "--limit=100")
			p.Exits(text, 1, "differ from the source in 8 rows", "--repair")
			hasLine(p.Rig, text, `public.items copy."Things" 998 3 3 2 differs`)
			hasLine(p.Rig, text, "id=500 changed name, n")
			p.repairs(want...)

			// The versions that the repair left admit later changes, also where the row had one from the future.
			p.Exec("UPDATE items SET n = 1 WHERE id IN (1, 500, 1000); INSERT INTO items VALUES (5, 'again'), (5000, 'new'); DELETE FROM items WHERE id = 100")
			p.hasItems(`SELECT id, name, n FROM copy."Things" WHERE ` + live + " ORDER BY id")
		})
	}
}

func TestARepairOutlastsAReplayOfTheTopic(t *testing.T) {
	p := newPipeline(t, itemsUpTo(10), nil, stack.Properties{"delete.mode": "hard"})
	p.run()
	p.Stop()
	p.Exec("UPDATE items SET n = 1 WHERE id = 1; DELETE FROM items WHERE id = 2; INSERT INTO items VALUES (11)")
	p.Exits(p.Command("offsets", "set", "now", "--yes"), 0)
	p.Start()
	p.repairs("items 1 changed n", "items 2 extra", "items 11 missing")

	p.stopSink()
	p.Exits(p.command("offsets", "reset", "--sink", p.target.Name, "--yes"), 0)
	p.Equal("the sink's positions", p.target.Rows(t, "SELECT count(*) FROM walpost.positions WHERE next_offset >= 0"), []string{"0"})
	p.startSink()
	p.hasItems("SELECT id, name, n FROM items ORDER BY id")
}

func TestLagIsWaitedOutAndNeverReported(t *testing.T) {
	p := newPipeline(t, itemsUpTo(300)+"CREATE TABLE emptied (id int PRIMARY KEY); INSERT INTO emptied VALUES (1)", nil, stack.Properties{"truncate.mode": "apply"})
	p.run()
	p.stopSink()
	p.Stop()
	p.Exec("UPDATE items SET n = 1 WHERE id % 3 = 0; DELETE FROM items WHERE id % 7 = 0; INSERT INTO items VALUES (400); TRUNCATE emptied")

	impatient := output[verdict](p.Rig, p.command("verify", "--json", "--repair", "--timeout=200ms", "items"), 1, "could not be finished")
	if table := impatient.Tables[0]; table.Outcome != "failed" || table.Repaired+len(table.Differences) > 0 || !strings.Contains(table.Reason, "only lag") {
		t.Fatalf("with nothing running: %+v", table)
	}
	interrupted, patient := p.startVerify(), p.startVerify()
	interrupted.AwaitLog(t, "waiting for connector")
	interrupted.Signal(t, syscall.SIGINT)
	p.Exits(interrupted, 1, "interrupted")

	patient.AwaitLog(t, "waiting for connector")
	p.Start()
	p.startSink()
	p.Equal("the outcomes", output[verdict](p.Rig, patient, 0).outcomes(), map[string]string{"items": "equal", "emptied": "equal"})
}

func TestVerifyAndRepairUnderWritesAreExact(t *testing.T) {
	for name, settings := range map[string]stack.Properties{"soft": {}, "whole transactions": {"delete.mode": "hard", "consistency": "transaction"}} {
		t.Run(name, func(t *testing.T) {
			p := newPipeline(t, itemsUpTo(2000), stack.Properties{"provide.transaction.metadata": "true"}, settings)
			p.run()
			// Keys up to 20 change all the time, those up to 1000 now and then, and those above 3000 come and go.
			stop := keepWriting(p.Rig, `SET synchronous_commit = off; UPDATE items SET n = n + 1 WHERE id <= 20;
				UPDATE items SET name = random() WHERE id = (SELECT 1 + floor(random() * 1000));
				DELETE FROM items WHERE id > 3000 AND random() < 0.5;
				INSERT INTO items SELECT i FROM generate_series(3001, 3010) i WHERE random() < 0.5 ON CONFLICT DO NOTHING`)
			p.finds()
			p.target.Exec(t, "DELETE FROM items WHERE id = 1500; UPDATE items SET n = -1 WHERE id = 1600")
			p.finds("items 1500 missing", "items 1600 changed n")

			// The sink refuses every change to these rows, so they stay wrong until the repair races with the writer.
			p.target.Exec(t, "UPDATE items SET n = -1, __version_commit = 1::int8 << 62 WHERE id <= 10")
			p.Equal("the rows repaired", output[verdict](p.Rig, p.startVerify("items", "--repair"), 0).Tables[0].Repaired, 12)
			stop()
			p.hasItems("SELECT id, name, n FROM items t WHERE to_json(t)->>'__deleted' IS DISTINCT FROM 'true' ORDER BY id")
		})
	}
}

const large = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 500) i)"

func TestPlaceholdersOfAnEarlierSinkAreRepaired(t *testing.T) {
	p := newPipeline(t, `CREATE TABLE docs ("Id" int PRIMARY KEY, body text, image bytea, hits int);
		INSERT INTO docs SELECT n, `+large+`, `+large+`::bytea, 0 FROM generate_series(1, 3) n`,
		stack.Properties{"snapshot.mode": "no_data", "unavailable.value.handling.mode": "placeholder"}, nil)
	table := p.DB.Name + "_public_docs"
	p.target.Exec(t, `CREATE TABLE `+table+` (id int PRIMARY KEY, body text, image bytea, hits int);
		INSERT INTO `+table+` VALUES (1, '__debezium_unavailable_value', '__debezium_unavailable_value', 0),
			(2, `+large+`, `+large+`::bytea, 0), (3, '__debezium_unavailable_value', `+large+`::bytea, 0)`)
	jdbc := stack.ConnectorFile(t, p.target.Name, p.Kafka.Properties(), stack.Properties{
		"connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector", "connection.url": p.target.URL(), "topics": p.Topic("docs"),
		"insert.mode": "upsert", "primary.key.mode": "record_key", "delete.enabled": "true", "schema.evolution": "basic",
	})
	p.Start()
	stop := keepWriting(p.Rig, `UPDATE docs SET hits = hits + 1 WHERE "Id" = 3`)
	stack.StartWalpost(t, "sink", jdbc)
	p.target.Await(t, "SELECT hits > 0 FROM "+table+" WHERE id = 3")

	p.Exits(p.Command("verify"), 2, "--sink-file")
	found := output[verdict](p.Rig, p.Command("verify", "--sink-file", jdbc, "--json", "--repair", "--timeout=2m"), 0).differences()
	if len(found) != 2 || found[0] != "docs 1 placeholder body,image" || !strings.HasPrefix(found[1], "docs 3 placeholder body") {
		t.Fatalf("found %q", found)
	}
	stop()
	want := p.DB.Rows(t, "SELECT md5(string_agg(docs::text, '' ORDER BY \"Id\")) FROM docs")[0]
	p.target.Await(t, "SELECT md5(string_agg((id, body, image, hits)::text, '' ORDER BY id)) = $1 FROM "+table, want)
}

func TestWhatTheSettingsChangeIsNoDifference(t *testing.T) {
	p := newPipeline(t, `
		CREATE TYPE mood AS ENUM ('low', 'good'); CREATE TYPE pair AS (a int, b int); CREATE DOMAIN feeling AS mood;
		CREATE TABLE lossy (id int PRIMARY KEY, price numeric(30,10), free numeric, at timestamp, span interval, zoned timetz, bits varbit(8),
			grid int[], raw bytea, feel mood, unknown pair, short varchar(20), secret text, fallback int DEFAULT 7, doubled int GENERATED ALWAYS AS (id * 2) STORED);
		INSERT INTO lossy VALUES (1, 12345678901234567890.0123456789, 1.500, '2026-01-02 03:04:05.678901', '1 year 2 mons', '03:04:05+02', '0011',
			'{{1,2},{3,4}}', '\x00ff', 'good', (1, 2), 'cut off here', 'hush', NULL), (2, 'NaN', NULL, 'infinity', NULL, NULL, NULL, '{}', '', NULL, NULL, NULL, NULL, 1);
		CREATE TABLE masked (id int PRIMARY KEY, card text, mail varchar(40)); INSERT INTO masked VALUES (1, '4111', 'a@example.com'), (2, NULL, NULL);
		CREATE TABLE stamped (at timestamp PRIMARY KEY, n int); INSERT INTO stamped VALUES ('2026-01-02 03:04:05.678901', 1);
		CREATE TABLE keeping (id int PRIMARY KEY); CREATE TABLE emptied (id int PRIMARY KEY); INSERT INTO keeping VALUES (1), (2); INSERT INTO emptied VALUES (1);
		CREATE TABLE history (id int PRIMARY KEY); INSERT INTO history VALUES (1);
		CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent); INSERT INTO child VALUES (1)`,
		stack.Properties{
			"decimal.handling.mode": "double", "time.precision.mode": "connect", "binary.handling.mode": "hex", "value.converter.replace.null.with.default": "true",
			"column.exclude.list": `public\.lossy\.secret`, "column.truncate.to.3.chars": `public\.lossy\.short`,
			"column.mask.with.4.chars": `public\.masked\.card`, "column.mask.hash.v2.SHA-256.with.salt.pepper": `public\.masked\.mail`,
		},
		stack.Properties{"tables.public.keeping.delete.mode": "ignore", "tables.public.emptied.truncate.mode": "ignore", "tables.public.history.write.mode": "append"})
	p.run()
	p.Exec("DELETE FROM keeping WHERE id = 1; TRUNCATE emptied")
	p.drain()
	p.target.Exec(t, "ALTER TABLE lossy RENAME COLUMN price TO cost; ALTER TABLE lossy ADD COLUMN mine text DEFAULT 'own'")
	p.Equal("the outcomes", p.finds().outcomes(), map[string]string{
		"lossy": "equal", "masked": "equal", "stamped": "equal", "keeping": "equal", "emptied": "equal", "history": "skipped", "parent": "equal", "child": "equal",
	})

	// Those columns are still compared, and a repair writes what the sink would have.
	const rows = "SELECT (id, cost, at, short, mine)::text FROM lossy UNION ALL SELECT (id, card, mail)::text FROM masked UNION ALL SELECT (at, n)::text FROM stamped ORDER BY 1"
	before := p.target.Rows(t, rows)
	p.target.Exec(t, `UPDATE lossy SET cost = 1, at = at + '1 ms', short = 'cup' WHERE id = 1; UPDATE masked SET card = '4111' WHERE id = 1;
		DELETE FROM masked WHERE id = 2; DELETE FROM stamped; DELETE FROM keeping WHERE id = 2`)
	p.repairs("lossy 1 changed price,at,short", "masked 1 changed card", "masked 2 missing", "stamped 2026-01-02 03:04:05.678901 missing", "keeping 2 missing")
	p.Equal("the repaired rows", p.target.Rows(t, rows), before)
}

func TestRowsAndColumnsOutsideThePublicationAreNoDifference(t *testing.T) {
	p := newPipeline(t, itemsUpTo(300), stack.Properties{"publication.autocreate.mode": "disabled"}, nil)
	if p.DB.Server.Version(t) < 15 {
		t.Skip("row filters need PostgreSQL 15")
	}
	p.Exec("CREATE PUBLICATION " + p.DB.Name + " FOR TABLE fence, items (id, n) WHERE (id % 2 = 0)")
	p.Role("GRANT SELECT ON fence TO %[1]s; GRANT SELECT (id, n) ON items TO %[1]s")
	p.run()
	p.finds()
	p.target.Exec(t, "INSERT INTO items (id, n) VALUES (1, 0); DELETE FROM items WHERE id = 2")
	p.repairs("items 1 extra", "items 2 missing")
}

func TestKeysOfEveryKindAreCompared(t *testing.T) {
	p := newPipeline(t, `
		CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('low', 'good', 'best');
		CREATE TABLE moods (m mood, id uuid, n int, PRIMARY KEY (m, id));
		INSERT INTO moods SELECT m, md5(i::text)::uuid, i FROM unnest(enum_range(NULL::mood)) m, generate_series(1, 90) i;
		CREATE TABLE "Odd ""Names" ("the key" text COLLATE "C" PRIMARY KEY, t int, s int);
		INSERT INTO "Odd ""Names" SELECT k || i, i, i FROM unnest(ARRAY['a', 'B', '', 'it''s', E'tab\t\\']) k, generate_series(1, 50) i;
		CREATE TABLE mails (mail citext PRIMARY KEY); INSERT INTO mails SELECT k || i FROM unnest('{a,B,c}'::text[]) k, generate_series(1, 90) i;
		CREATE TABLE prices (price numeric PRIMARY KEY); INSERT INTO prices VALUES (1.50), (2);
		CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE parts_all PARTITION OF parts DEFAULT; INSERT INTO parts VALUES (1);
		CREATE TABLE keyless (code int NOT NULL, n int); ALTER TABLE keyless REPLICA IDENTITY FULL; INSERT INTO keyless VALUES (1, 1)`,
		stack.Properties{"publish.via.partition.root": "true"}, stack.Properties{"delete.mode": "hard", "tables.public.keyless.key": "code"})
	p.target.Exec(t, "CREATE EXTENSION citext; CREATE TABLE parts (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY)")
	p.run()
	p.finds()
	p.target.Exec(t, `UPDATE moods SET m = 'worse' WHERE m = 'best' AND n = 1; UPDATE "Odd ""Names" SET "the key" = 'a''\', t = 0 WHERE "the key" = E'tab\t\\7';
		DELETE FROM mails WHERE mail = 'b7'; DELETE FROM prices WHERE price = 1.5; DELETE FROM parts; UPDATE keyless SET n = 2`)
	const first = "c4ca4238-a0b9-2382-0dcc-509a6f75849b"
	p.repairs("moods best,"+first+" missing", "moods worse,"+first+" extra", "Odd \"Names tab\t\\7 missing", `Odd "Names a'\ extra`,
		"mails B7 missing", "prices 1.50 missing", "parts 1 missing", "keyless 1 changed n")
}

func TestRoutedTopicsInAvroAreFollowed(t *testing.T) {
	registry := srfake.New()
	t.Cleanup(registry.Close)
	const avro = "io.confluent.connect.avro.AvroConverter"
	p := newPipeline(t, `CREATE TABLE prices (id int PRIMARY KEY, "net price" numeric, ratio real); INSERT INTO prices VALUES (1, 1.50, 'NaN'), (2, 2, 0.1)`,
		stack.Properties{
			"key.converter": avro, "key.converter.schema.registry.url": registry.URL(), "value.converter": avro, "value.converter.schema.registry.url": registry.URL(),
			"field.name.adjustment.mode": "avro", "transforms": "route", "transforms.route.type": "org.apache.kafka.connect.transforms.RegexRouter",
			"transforms.route.regex": `(.*)\.public\.prices`, "transforms.route.replacement": "$1.routed",
		}, nil)
	delete(p.Properties, "key.converter.schemas.enable")
	delete(p.Properties, "value.converter.schemas.enable")
	p.settings["topics"] = p.DB.Name + ".routed"
	p.Start()
	p.startSink()
	p.Equal("the outcomes", p.finds().outcomes(), map[string]string{"prices": "equal"})
	p.target.Exec(t, `UPDATE prices SET "net price" = 3 WHERE id = 2`)
	p.repairs("prices 2 changed net price")
}

func TestOneTablesTroubleDoesNotHideAnother(t *testing.T) {
	p := newPipeline(t, itemsUpTo(3)+"CREATE TABLE dropped (id int PRIMARY KEY); CREATE TABLE strict (id int PRIMARY KEY, n int); INSERT INTO strict VALUES (1, 1)", nil, nil)
	p.Exits(p.command("verify"), 1, "has no position", "walpost connect")
	p.run()
	p.Exits(p.command("verify", "itmes"), 2, "public.itmes", "public.items")
	p.Exits(p.command("verify", "--sink", "other"), 2, p.target.Name)

	p.target.Exec(t, "DROP TABLE dropped; UPDATE strict SET n = 2; ALTER TABLE strict ADD CONSTRAINT two CHECK (n = 2); DELETE FROM items WHERE id = 1")
	v := output[verdict](p.Rig, p.startVerify("--repair"), 1, "2 tables could not be finished", "has been dropped", `constraint \"two\"`)
	p.Equal("the outcomes", v.outcomes(), map[string]string{"dropped": "failed", "items": "repaired", "strict": "failed"})
}

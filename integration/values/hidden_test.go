//go:build values

package values

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// secret is a number, so that types of every kind can hold it. It is too long to turn up in a clock or a position.
const secret = "738201945566012"

// spellings returns the secret as it is, in hex, and in base64 at each alignment.
func spellings() []string {
	all := []string{secret, hex.EncodeToString([]byte(secret))}
	for skip := range 3 {
		all = append(all, base64.StdEncoding.EncodeToString([]byte(secret[skip:skip+12])))
	}
	return all
}

// assertHidden scans the connector's topics, the target and the given output for the secret.
func (p *pipeline) assertHidden(outputs ...string) {
	p.Helper()
	p.Flush()
	places := map[string]string{"the output": strings.Join(outputs, "") + p.Walpost.Log()}
	if p.sink != nil {
		places["the sink's log"] = p.sink.Log()
		places["the target"] = stack.Value[string](p, p.target, `SELECT database_to_xml(true, false, '')::text`)
	}
	for _, topic := range p.Kafka.Topics(p, p.DB.Name) {
		for _, record := range p.Records(topic) {
			places[topic] += fmt.Sprintf("%s %s %s\n", record.Key, record.Value, record.Headers)
		}
	}
	for place, text := range places {
		for _, spelling := range spellings() {
			if at := strings.Index(text, spelling); at >= 0 {
				p.Errorf("%s has the secret: %s", place, text[max(0, at-200):at+len(spelling)])
			}
		}
	}
}

// secretColumns has a type of each kind of field, and a value of it in which # is the secret.
var secretColumns = [][2]string{
	{"text", "#"}, {"varchar(40)", "#"}, {"citext", "#"}, {"bigint", "#"}, {"numeric", "#.50"}, {"numeric(20,2)", "#"},
	{"money", "#"}, {"double precision", "#"}, {"jsonb", `{"a": #}`}, {"json", "#"}, {"xml", "<a>#</a>"},
	{"hstore", "a=>#"}, {"bytea", "#"}, {"text[]", "{{#}}"}, {"bigint[]", "{#}"}, {"int8range", "[#,)"},
	{"tsvector", "#"}, {"point", "(#,1)"}, {"interval", "# microseconds"}, {"ltree", "a#"}, {"label", "#"},
	{"label[]", "{#}"}, {"pair", "(1,#)"}, {"pair[]", `{"(1,#)"}`}, {"code", "#"}, {"int8multirange", "{[#,)}"},
}

// secretTables returns two tables whose columns s_… have the secret as their default, and so in every row.
func secretTables() string {
	var columns strings.Builder
	for i, c := range secretColumns {
		fmt.Fprintf(&columns, ", s_%d %s DEFAULT %s", i, c[0], literal(c[1], c[0]))
	}
	return strings.ReplaceAll(`CREATE EXTENSION hstore; CREATE EXTENSION citext; CREATE EXTENSION ltree;
		CREATE TYPE label AS ENUM ('#');
		CREATE DOMAIN code AS text DEFAULT '#';`+pairType+`
		CREATE TABLE t (id int PRIMARY KEY, note text`+columns.String()+`);
		CREATE TABLE strict (LIKE t INCLUDING ALL); ALTER TABLE t REPLICA IDENTITY FULL;
		DO $$ BEGIN FOR i IN 0..`+fmt.Sprint(len(secretColumns)-1)+` LOOP
			EXECUTE format('ALTER TABLE strict ALTER s_%s SET NOT NULL', i); END LOOP; END $$;
		INSERT INTO t (id) VALUES (1), (2); INSERT INTO strict (id) VALUES (1), (2);`, "#", secret)
}

func TestAHiddenValueAppearsNowhere(t *testing.T) {
	for i, rule := range []string{
		"column.exclude.list", "column.mask.with.4.chars", "column.mask.hash.SHA-256.with.salt.pepper",
		"column.mask.hash.v2.MD5.with.salt.pepper", "column.truncate.to.3.chars",
	} {
		t.Run(rule, func(t *testing.T) {
			p := newPipeline(t, secretTables(), properties{
				rule:                                        `.*\.s_\d+`,
				"include.unknown.datatypes":                 fmt.Sprint(i%2 == 0),
				"provide.transaction.metadata":              "true",
				"notification.enabled.channels":             "sink,log",
				"errors.tolerance":                          "all",
				"topic.creation.default.max.message.bytes":  "100000",
				"value.converter.replace.null.with.default": "true",
				"value.converter.decimal.format":            "NUMERIC",
				"column.propagate.source.type":              ".*",
			})
			formats["json with schemas"](p)
			p.Properties["notification.sink.topic.name"] = p.DB.Name + ".notifications"
			p.Properties["errors.deadletterqueue.topic.name"] = p.DB.Name + ".dead"
			p.run()
			p.Exec(forEach([]string{"t", "strict"},
				`INSERT INTO @ (id) VALUES (3); UPDATE @ SET id = 4 WHERE id = 1; DELETE FROM @ WHERE id = 2;
				INSERT INTO @ (id, note) VALUES (5, repeat('x', 200000)); DELETE FROM @ WHERE id = 5`) +
				"UPDATE t SET s_0 = NULL, s_20 = NULL")
			p.assertHidden()
			snapshot := p.Command("snapshot", `public\.(t|strict)`)
			p.Exits(snapshot, 0)
			_, verified := p.verify(0)
			p.Equal("the rows", p.target.Rows(t, "SELECT id FROM t UNION ALL SELECT id FROM strict ORDER BY 1"),
				[]string{"3", "3", "4", "4"})
			if len(p.Records(p.DB.Name+".dead")) == 0 {
				t.Error("there is no dead letter to scan")
			}
			status, check := p.Command("status"), p.Command("check")
			status.Wait(t)
			check.Wait(t)
			p.assertHidden(snapshot.Log(), verified, status.Log(), check.Log())
		})
	}
}

func TestAMaskGivesAStringItsAsterisksAndAnyOtherFieldNull(t *testing.T) {
	for name, format := range formats {
		t.Run(name, func(t *testing.T) {
			p := newPipeline(t, `CREATE TABLE t (id int PRIMARY KEY, m_n bigint NOT NULL, m_doc jsonb, m_list text[],
				m_at timestamptz, m_price numeric);
				INSERT INTO t VALUES (1, 7, '{"a": 1}', '{a}', now(), 1.50)`,
				properties{"column.mask.with.4.chars": `.*\.m_.*`})
			format(p)
			p.run()
			p.verify(0)
			p.Equal("the row", p.target.Rows(t, "SELECT m_n, m_doc, m_list, m_at, m_price FROM t"),
				[]string{`NULL|"****"|NULL|****|NULL`})
		})
	}
}

const logins = "CREATE TABLE logins (mail text PRIMARY KEY, id int NOT NULL UNIQUE); INSERT INTO logins VALUES ('" +
	secret + "', 1);"

func TestAHiddenKeyColumnIsRefusedUnlessItsClearKeyIsAccepted(t *testing.T) {
	for rule, columns := range map[string]string{
		"column.mask.with.4.chars": `.*\.mail`, "column.mask.hash.v2.MD5.with.salt.x": `.*\.mail`,
		"column.truncate.to.3.chars": `.*\.mail`,
		"column.exclude.list":        `.*\.mail`, "column.include.list": `.*\.id`,
	} {
		t.Run(rule, func(t *testing.T) {
			p := newPipeline(t, logins, properties{rule: columns})
			p.Exits(p.Command("check"), 1, "message.key.hidden.columns=publish")
			p.Launch()
			p.Fails(`"mail"`, "public.logins", "message.key.hidden.columns=publish")
			p.Equal("the topics of the table", len(p.Kafka.Topics(t, p.Topic("logins"))), 0)

			p.Properties["message.key.hidden.columns"] = "publish"
			p.Start()
			record := p.Kafka.Read(t, p.Topic("logins"), 1)[0]
			if !strings.Contains(string(record.Key), secret) || strings.Contains(string(record.Value), secret) {
				t.Errorf("the record is %s: %s", record.Key, record.Value)
			}
			if strings.HasPrefix(rule, "column.mask") {
				p.startSink()
				p.Exits(p.sink, 1, "the key column mail is masked")
			}
		})
	}
}

func TestAHiddenPrimaryKeyIsNoChunkKey(t *testing.T) {
	p := newPipeline(t, logins+`ALTER TABLE logins REPLICA IDENTITY FULL;
		INSERT INTO logins SELECT mail || n, n FROM logins, generate_series(2, 30) n`, properties{
		"column.mask.with.4.chars": `.*\.mail`, "message.key.columns": "public.logins:id",
		"incremental.snapshot.chunk.size": "4", "notification.enabled.channels": "sink,log",
	})
	p.Properties["notification.sink.topic.name"] = p.DB.Name + ".notifications"
	p.Start()
	p.Exits(p.Command("snapshot", "public.logins"), 0)
	p.Equal("the records", len(p.Settled("logins")), 60)
	bySecret := p.Command("snapshot", "public.logins", "--surrogate-key", "mail")
	p.Exits(bySecret, 1, "surrogate-key")
	p.assertHidden(bySecret.Log())
}

func TestAColumnStaysHiddenUnderOtherNames(t *testing.T) {
	p := newPipeline(t, `CREATE TABLE t (id int PRIMARY KEY, masked text, excluded text);
		CREATE TABLE sales (id int PRIMARY KEY, masked text, excluded text) PARTITION BY RANGE (id);
		CREATE TABLE sales_early PARTITION OF sales FOR VALUES FROM (0) TO (10);`,
		properties{"column.mask.with.4.chars": `public\.(t|sales)\.masked`,
			"column.exclude.list": `public\.(t|sales)\.excluded`})
	insert := func(table string, id int) {
		p.Exec(fmt.Sprintf("INSERT INTO %s VALUES (%d, '%s', '%[3]s')", table, id, secret))
	}
	insert("t", 1)
	insert("sales", 1)
	p.Start()
	p.Exec("ALTER TABLE t RENAME masked TO a; ALTER TABLE t RENAME excluded TO b")
	insert("t", 2)
	p.Expect("t", `r {"id":1,"masked":"****"}`, `c {"id":2,"a":"****"}`)
	p.AwaitLine("stays hidden", "column=a", "public.t.masked")
	p.assertHidden()

	p.Stop()
	p.Exec("ALTER TABLE t RENAME TO u; ALTER TABLE sales DETACH PARTITION sales_early")
	insert("u", 3)
	insert("sales_early", 2)
	p.Start()
	p.AwaitAny("u")
	p.sinkSettings["topics.regex"] = p.Topic("u")
	p.startSink()
	differences, output := p.verify(0, "--repair")
	p.Equal("what verify repaired", differences, []string(nil))
	p.assertHidden(output)

	// The user reveals a column by taking its former name out of the rule.
	p.Stop()
	p.Properties["column.mask.with.4.chars"] = `public\.sales\.masked`
	p.Start()
	p.Exec("INSERT INTO u VALUES (4, 'shown', 'b')")
	if events := audit.Strings(p.Settled("u")); !slices.Contains(events, `c {"id":4,"a":"shown"}`) {
		t.Errorf("the events are %v", events)
	}
}

func TestATransformThatCannotReachItsColumnIsRefused(t *testing.T) {
	for class, option := range map[string][2]string{"MaskField": {"fields", "mail"},
		"ReplaceField": {"exclude", "after.mail"}} {
		t.Run(class, func(t *testing.T) {
			p := newPipeline(t, logins, properties{
				"transforms": "hide", "transforms.hide.type": "org.apache.kafka.connect.transforms." + class + "$Value",
				"transforms.hide." + option[0]: option[1],
			})
			p.Launch()
			p.Fails(`"mail"`, "ExtractNewRecordState")
		})
	}
}

//go:build values

package values

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/integration/stack"
)

const pairType = "CREATE TYPE pair AS (n int, s text);"

// exactHeaders returns the header of each record of a table, or "" where there is none.
func (p *pipeline) exactHeaders(table string) []string {
	p.Helper()
	p.Flush()
	var values []string
	for _, record := range p.Records(p.Topic(table)) {
		values = append(values, header(record, "__walpost.exact"))
	}
	return values
}

func header(record *kgo.Record, key string) string {
	for _, h := range record.Headers {
		if h.Key == key {
			return string(h.Value)
		}
	}
	return ""
}

func TestOnlyValuesThatNeedItAreInTheHeader(t *testing.T) {
	p := newPipeline(t, `CREATE TABLE t (id numeric PRIMARY KEY, span interval, list int[]);
		ALTER TABLE t REPLICA IDENTITY FULL`)
	p.Start()
	p.Exec(`INSERT INTO t VALUES (1, '2 days 03:00', '{1,2}'), (2.50, '1 mon', '{1}');
		UPDATE t SET list = '{{1}}', span = NULL WHERE id = 2.5;
		DELETE FROM t WHERE id = 2.5`)
	p.Equal("the headers", p.exactHeaders("t"), []string{
		"",
		`{"key":{"id":"2.50"},"after":{"id":"2.50","span":"P1M"}}`,
		`{"key":{"id":"2.50"},"before":{"id":"2.50","span":"P1M"},"after":{"id":"2.50","list":"{{1}}"}}`,
		`{"key":{"id":"2.50"},"before":{"id":"2.50","list":"{{1}}"}}`,
		`{"key":{"id":"2.50"}}`,
	})
}

func TestALossyModeStaysLossy(t *testing.T) {
	p := newPipeline(t, `CREATE TABLE t (id int PRIMARY KEY, n numeric, at timestamp, span interval);
		INSERT INTO t VALUES (1, 0.12345678901234567890, '2024-01-02 03:04:05.678901', '1 mon')`,
		properties{"decimal.handling.mode": "double", "time.precision.mode": "connect"})
	p.run()
	p.Equal("the headers", p.exactHeaders("t"), []string{`{"after":{"span":"P1M"}}`})
	p.target.Await(t, `SELECT (n, at, span)::text = '(0.12345678901234568,"2024-01-02 03:04:05.678","1 mon")' FROM t`)
	p.verify(0)
}

func TestTheHeaderIsLeftOutWhereATransformChangesTheFields(t *testing.T) {
	const kafka = "org.apache.kafka.connect.transforms."
	for name, c := range map[string]struct {
		transform properties
		want      string
	}{
		"a header is added": {properties{"type": kafka + "InsertHeader", "header": "h", "value.literal": "v"},
			`{"after":{"span":"P1M","p":"(1,a)"}}`},
		"the row is unwrapped":  {properties{"type": "io.debezium.transforms.ExtractNewRecordState"}, ""},
		"the header is dropped": {properties{"type": kafka + "DropHeaders", "headers": "__walpost.exact"}, ""},
		"a fieldless column is excluded": {
			properties{"type": kafka + "ReplaceField$Value", "exclude": "p"}, `{"after":{"span":"P1M"}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPipeline(t, pairType+"CREATE TABLE t (id int PRIMARY KEY, span interval, p pair); "+
				"INSERT INTO t VALUES (1, '1 mon', (1, 'a'))",
				properties{"transforms": "x"})
			for option, value := range c.transform {
				p.Properties["transforms.x."+option] = value
			}
			p.Start()
			p.Equal("the header", header(p.Kafka.Read(t, p.Topic("t"), 1)[0], "__walpost.exact"), c.want)
		})
	}
}

// hardKeys has keys that a field cannot hold, and keys that differ at the source and have the same bytes.
var hardKeys = []sample{
	of("numeric", "NaN", "Infinity", "-Infinity", "0.0", "1.50", "2"),
	of("numeric(4,1)", "NaN", "0", "999.9", "1"),
	of("timestamp", "294270-01-01", "294271-01-01", "infinity", "2024-01-01"),
	of("varbit", "01", "001", "1", "", "0", "00"),
	of("varbit(1)", "", "0", "1"),
	of("interval", "1 mon", "30 days 10:30", "178000000 years", "177000000 years"),
	of("timetz", "09:00+01", "08:00+00", "07:00-01", "10:00+02"),
	of("integer[]", "{{1,2}}", "{1,2}", "[0:1]={1,2}", "{{1},{2}}"),
	of("numeric[]", "{NaN}", "{NULL}", "{Infinity}", "{1.0}"),
	of("pair", "(1,a)", "(1,)", "(,)"),
	of("int4multirange", "{}", "{[1,2)}", "{[1,2),[4,5)}"),
	of("regclass", "pg_class", "fence", "4000000000"),
}

func TestKeysThatAFieldCannotHoldKeepTheirRowsApart(t *testing.T) {
	for name, format := range formats {
		t.Run(name, func(t *testing.T) {
			p := newPipeline(t, pairType, properties{"topic.creation.default.partitions": "2"})
			format(p)
			var tables, changes []string
			for i, s := range hardKeys {
				table := fmt.Sprint("t", i)
				tables = append(tables, table)
				p.Exec(fmt.Sprintf("CREATE TABLE %s (n int, k %s PRIMARY KEY)", table, s.sqlType))
				for n, edge := range s.edges {
					p.Exec(fmt.Sprintf("INSERT INTO %s VALUES (%d, %s)", table, n, literal(edge, s.sqlType)))
				}
				changes = append(changes, fmt.Sprintf("DELETE FROM %[1]s WHERE n = 0; UPDATE %[1]s SET k = %[2]s WHERE n = 1; "+
					"UPDATE %[1]s SET n = 9 WHERE n = 2;",
					table, literal(s.edges[0], s.sqlType)))
			}
			p.run()
			p.awaitEqual(tables...)
			p.Exec(strings.Join(changes, "") +
				"UPDATE t0 SET k = 1.500 WHERE k = 1.5; UPDATE t5 SET k = '30 days' WHERE k = '1 mon'")
			p.awaitEqual(tables...)
			p.verify(0)
		})
	}
}

func TestOnlyKeysWithBytesOfTheirOwnAreCompacted(t *testing.T) {
	p := newPipeline(t, "CREATE TABLE bits (k varbit PRIMARY KEY); CREATE TABLE numbers (k numeric PRIMARY KEY)")
	p.Start()
	p.AwaitLine("created topic", p.Topic("numbers"), "cleanup.policy=compact")
	p.AwaitLine("created topic", p.Topic("bits"))
	if p.Logged("created topic", p.Topic("bits"), "compact") {
		t.Error("compaction would keep one of the keys 01 and 1")
	}
}

func TestAnUnchangedLargeValueOfAFieldlessColumnIsKept(t *testing.T) {
	for _, mode := range []string{"auto", "placeholder"} {
		t.Run(mode, func(t *testing.T) {
			p := newPipeline(t, pairType+"CREATE TABLE t (id int PRIMARY KEY, n int, p pair)",
				properties{"unavailable.value.handling.mode": mode})
			p.run()
			p.Exec("INSERT INTO t SELECT id, 0, (id, " + large + ")::pair FROM generate_series(1, 2) id")
			p.awaitEqual("t")
			p.Exec("UPDATE t SET n = 1; UPDATE t SET id = 3 WHERE id = 2")
			p.awaitEqual("t")
		})
	}
}

func TestAChangeToAFieldlessColumnIsAChange(t *testing.T) {
	p := newPipeline(t, pairType+"CREATE TABLE t (id int PRIMARY KEY, p pair); ALTER TABLE t REPLICA IDENTITY FULL",
		properties{"skip.messages.without.change": "true"})
	p.run()
	p.Exec("INSERT INTO t VALUES (1, (1, 'a')), (2, (2, 'b')); UPDATE t SET p = (3, 'c') WHERE id = 1; " +
		"UPDATE t SET p = NULL WHERE id = 2")
	p.awaitEqual("t")
}

func TestBytesThatAreNotUTF8ReachATargetThatTakesThem(t *testing.T) {
	t.Parallel()
	const raw = "ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0"
	p := between(t, stack.NewDatabase(t, raw), stack.NewDatabase(t, raw),
		pairType+`CREATE TABLE t (k text PRIMARY KEY, list text[], p pair);
		INSERT INTO t VALUES (E'caf\xe9', ARRAY[E'\xff"\xc3\xa9'], (1, E'\xe9')), (E'caf\xe8', NULL, NULL)`)
	p.run()
	p.awaitEqual("t")
	p.Exec(`UPDATE t SET k = E'caf\xe7' WHERE list IS NULL`)
	p.awaitEqual("t")
	p.verify(0)

	p.target = stack.NewDatabase(t)
	p.sinkSettings["connection.url"] = p.target.URL()
	p.Exec("INSERT INTO t VALUES ('last', ARRAY[E'a\\xe9'])")
	p.startSink()
	p.target.Await(t, "SELECT list[1] = 'a\uFFFD' FROM t WHERE k = 'last'")
}

func TestAHistoryHasExactValues(t *testing.T) {
	p := newPipeline(t, pairType+"CREATE TABLE t (id numeric PRIMARY KEY, p pair, span interval)",
		properties{"unavailable.value.handling.mode": "placeholder"})
	delete(p.sinkSettings, "delete.mode")
	p.sinkSettings["write.mode"] = "append"
	p.run()
	p.Exec("INSERT INTO t VALUES (1.0, (1, " + large + "), '1 mon'); UPDATE t SET span = '36 hours'; DELETE FROM t")
	p.target.Await(t, `SELECT string_agg(concat_ws(' ', __op, id, length(p), span), ', ' ORDER BY __offset) =
		'c 1.0 32004 1 mon, u 1.0 32004 36:00:00, d 1.0' FROM t`)
}

func TestTheLibraryAndTailGiveExactValues(t *testing.T) {
	p := newPipeline(t, pairType+`CREATE TABLE t (id int PRIMARY KEY, p pair, whole numeric, odd numeric(6,2));
		ALTER TABLE t REPLICA IDENTITY FULL`)
	p.Start()
	p.Exec("INSERT INTO t VALUES (1, (1, 'a'), 10.0, 'NaN'); UPDATE t SET whole = 10.00")
	tail := p.Command("tail", "--from-beginning")
	tail.AwaitLog(t, "whole=10.0  odd=NaN  p=(1,a)")
	tail.AwaitLog(t, "id=1  whole=10.0 → 10.00\n")

	source, err := consumer.OpenKafka(t.Context(),
		consumer.KafkaConfig{Brokers: []string{p.Kafka.Addr}, Topics: []string{p.Topic("t")}})
	stack.Check(t, "opening the topic", err)
	defer source.Close()
	done := errors.New("the first event was read")
	err = consumer.Runner{Source: source}.Events(t.Context(), func(_ context.Context, e *envelope.Event) error {
		text, textErr := e.After.Get("p").Text()
		whole, wholeErr := e.After.Get("whole").Int64()
		odd, oddErr := e.After.Get("odd").Float64()
		if text != "(1,a)" || whole != 10 || !math.IsNaN(odd) || string(e.After.Get("odd").JSON()) != "null" {
			t.Errorf("got %s, %d and %g: %v", text, whole, odd, errors.Join(textErr, wholeErr, oddErr))
		}
		return done
	})
	if !errors.Is(err, done) {
		t.Error(err)
	}
}

const lossyTable = pairType + `CREATE TABLE t (id int PRIMARY KEY, p pair, n numeric, span interval, grid int[]);
	INSERT INTO t VALUES (1, (1, 'a'), 10.500, '1 mon 2 days', '{{1,2},{3,4}}'), (2, NULL, 1, '1 day', '{1}');`

func TestVerifyFindsAndRepairsALossyCopy(t *testing.T) {
	p := newPipeline(t, lossyTable+"CREATE TABLE keyed (k varbit PRIMARY KEY); INSERT INTO keyed VALUES ('01')")
	p.run()
	p.target.Await(t, "SELECT (SELECT count(*) FROM t) + (SELECT count(*) FROM keyed) = 3")
	p.target.Exec(t, "UPDATE t SET n = 10.5, span = '32 days 10:30', grid = '{1,2,3,4}' WHERE id = 1; "+
		"UPDATE keyed SET k = '1'")
	differences, _ := p.verify(1)
	p.Equal("the differences", differences, []string{"keyed 01 missing", "keyed 1 extra", "t 1 changed n,span,grid"})
	p.verify(0, "--repair")
	p.awaitEqual("t", "keyed")
}

func TestATargetOfTheReleasedSinkGainsItsFieldlessColumns(t *testing.T) {
	p := newPipeline(t, lossyTable+"CREATE TABLE busy (LIKE t INCLUDING ALL)")
	p.Binary = stack.Released(t)
	p.run()
	p.target.Await(t, "SELECT count(*) = 2 FROM t")

	// The released sink goes on beside today's connector.
	released := p.sink
	p.Stop()
	p.Binary = ""
	p.Start()
	p.Exec("INSERT INTO busy SELECT * FROM t WHERE id = 1")
	released.Eventually(t, func() error { return p.target.TryExec(t, "SELECT 1 / count(*) FROM busy") })
	released.Stop(t)

	p.startSink()
	p.Exec("INSERT INTO busy VALUES (3, (3, 'c'))")
	differences, output := p.verify(1)
	p.Equal("the differences", differences, []string{"busy 1 changed p,n,span,grid", "t 1 changed p,n,span,grid"})
	if !strings.Contains(output, "lacks the column p") {
		t.Errorf("the column is not named:\n%s", output)
	}
	p.verify(0, "--repair")
	p.awaitEqual("t", "busy")
	p.Exec("UPDATE t SET p = (2, 'b')")
	p.awaitEqual("t")
}

func TestVerifyNamesAColumnThatTheTargetsOwnTypeRounds(t *testing.T) {
	p := newPipeline(t, "CREATE TABLE t (id int PRIMARY KEY, n numeric); INSERT INTO t VALUES (1, 1.25)")
	p.target.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, n numeric(3,1))")
	p.run()
	if _, output := p.verify(0); !strings.Contains(output, "n is numeric(3,1) on the target") {
		t.Errorf("the column is not named:\n%s", output)
	}
}

func TestVerifyNamesAGeneratedColumnThatIsNotPublished(t *testing.T) {
	p := newPipeline(t, "CREATE TABLE t (id int PRIMARY KEY, gross int GENERATED ALWAYS AS (id * 2) STORED); "+
		"INSERT INTO t VALUES (1)")
	p.Exec("CREATE PUBLICATION " + p.DB.Name + " FOR ALL TABLES")
	p.Properties["publication.autocreate.mode"] = "disabled"
	p.run()
	if _, output := p.verify(0); !strings.Contains(output, "not published are not compared: gross") {
		t.Errorf("the column is not named:\n%s", output)
	}
}

package sink

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

// sample is a type with values that every mode carries.
type sample struct {
	sqlType string
	values  []string
}

// everyday are those that Debezium carries too.
var everyday = []sample{
	{"boolean", []string{"t", "f"}},
	{"smallint", []string{"-32768", "32767"}},
	{"integer", []string{"-2147483648", "0"}},
	{"bigint", []string{"9007199254740995", "-9223372036854775808"}},
	{"real", []string{"1.1", "NaN", "-Infinity", "1e-40"}},
	{"double precision", []string{"0.1", "1.7976931348623157e308", "-0", "Infinity"}},
	{"numeric(12,3)", []string{"-123456789.120", "0.001", "0"}},
	{"numeric", []string{"12.5", "-0.000000000001", "100000000000000000000"}},
	{"text", []string{"", "tab\there\nline \\N \\. \"q\" ' é 😀 \x01", "NULL"}},
	{"character varying(5)", []string{"abc"}},
	{"character(4)", []string{"ab"}},
	{"uuid", []string{"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"}},
	{"json", []string{`{"a":  9007199254740995, "a": "\u00e9"}`, "null"}},
	{"jsonb", []string{`{"n": 9007199254740995}`, `"s"`}},
	{"xml", []string{"<a>b</a>"}},
	{"bytea", []string{`\x00ff5c0a`, `\x`}},
	{"date", []string{"2024-02-29", "0001-01-01", "0044-03-15 BC", "infinity", "-infinity"}},
	{"time(3)", []string{"00:00:00", "23:59:59.999"}},
	{"timestamp(3)", []string{"2024-01-02 03:04:05.1", "1969-12-31 23:59:59.999", "infinity", "-infinity"}},
	{"timestamptz", []string{"2024-01-02 03:04:05.123456+02", "0044-03-15 12:00:00+00 BC", "20250-01-01 00:00:00+00", "infinity", "-infinity"}},
	{"timetz", []string{"03:04:05.1+00"}},
	{"interval", []string{"1 day 02:03:04.5", "-00:00:01", "0"}},
	{"inet", []string{"127.0.0.1/8", "::1"}},
	{"macaddr", []string{"08:00:2b:01:02:03"}},
	{"int4range", []string{"[1,5)", "empty"}},
	{"tsvector", []string{"'a':1 'b'"}},
	{"point", []string{"(1.5,-2)"}},
	{"mood", []string{"so so"}},
	{"positive", []string{"1.25"}},
	{"integer[]", []string{"{1,NULL,3}", "{}"}},
	{"text[]", []string{`{NULL,"NULL","","a,b","q\"\\"}`}},
	{"numeric(6,2)[]", []string{"{1.50,NULL}"}},
	{"timestamptz[]", []string{`{"2024-01-02 03:04:05+00"}`}},
	{"mood[]", []string{`{good,"so so"}`}},
}

// further are those that need the source's own type to come back.
var further = []sample{
	{"money", []string{"-1234.56", "12345678.90"}},
	{"oid", []string{"4294967295"}},
	{"name", []string{"n"}},
	{`"char"`, []string{"c"}},
	{"bit(1)", []string{"1", "0"}},
	{"bit(10)", []string{"0000000101", "0000000000", "1111111111"}},
	{"bit varying(9)", []string{"101"}},
	{"hstore", []string{`a=>1, "q\""=>NULL`, ""}},
	{"citext", []string{"MiXed"}},
	{"ltree", []string{"a.b"}},
	{"box", []string{"(3,4),(1,2)"}},
	{"lseg", []string{"[(1,2),(3,4)]"}},
	{"path", []string{"[(1,2),(3,4)]", "((1,2),(3,4),(5,0))", "((1,2),(3,4),(1,2))"}},
	{"polygon", []string{"((0,0),(1,1),(2,0))", "((1,1))"}},
	{"circle", []string{"<(1,2),3>"}},
	{"line", []string{"{1,2,3}"}},
	{"pg_lsn", []string{"16/B374D848"}},
	{"int4multirange", []string{"{[1,2),[5,9)}"}},
	{"pair", []string{`(1,"a b")`}},
	{"pair[]", []string{`{"(1,x)",NULL}`}},
	{"positive[]", []string{"{1.25}"}},
	{"bytea[]", []string{`{"\\x00ff",NULL}`}},
	{"date[]", []string{"{2024-01-02,infinity}"}},
	{"jsonb[]", []string{`{"{\"a\": 1}"}`}},
	{"interval[]", []string{`{"1 day"}`}},
	{"money[]", []string{"{1.50}"}},
	{"bit(3)[]", []string{"{001}"}},
	{"hstore[]", []string{`{"a=>1"}`}},
	{"point[]", []string{`{"(1,2)"}`}},
	{"box[]", []string{"{(3,4),(1,2);(1,1),(0,0)}"}},
}

var (
	exactNumbers = []sample{{"numeric(40,10)", []string{"-123456789012345678901234567890.0123456789"}}, {"money", []string{"-92233720368547758.08"}}}
	microseconds = []sample{{"time", []string{"01:02:03.000001"}}, {"timestamp", []string{"1969-12-31 23:59:59.999999", "infinity"}}}
	farYears     = []sample{{"timestamp", []string{"4713-01-01 00:00:00 BC", "20250-01-01 00:00:00"}}, {"date", []string{"20250-12-31", "0001-01-01 BC"}}}
	stringsOnly  = []sample{{"numeric", []string{"1.500", "NaN", "-Infinity"}}, {"interval", []string{"1 year 2 mons -3 days 04:05:06.000007", "-25:00:00.5"}}}
)

const userTypes = `CREATE EXTENSION hstore; CREATE EXTENSION citext; CREATE EXTENSION ltree; CREATE TYPE mood AS ENUM ('good', 'so so');
	CREATE DOMAIN positive AS numeric(5,2) CHECK (VALUE > 0); CREATE TYPE pair AS (n int, s text);`

// samplesSQL returns a table with a column for each sample, and rows for it whose last is all NULL.
func samplesSQL(samples []sample) (create string, insert func(firstID int) string) {
	columns := []string{"id int PRIMARY KEY"}
	for i, s := range samples {
		columns = append(columns, fmt.Sprintf("c%d %s", i, s.sqlType))
	}
	return "CREATE TABLE samples (" + strings.Join(columns, ", ") + ");", func(firstID int) string {
		var rows []string
		for row := range 40 { // enough for COPY
			values := []string{fmt.Sprint(firstID + row)}
			for _, s := range samples {
				if row == 39 {
					values = append(values, "NULL")
				} else {
					values = append(values, "'"+strings.ReplaceAll(s.values[row%len(s.values)], "'", "''")+"'")
				}
			}
			rows = append(rows, "("+strings.Join(values, ", ")+")")
		}
		return "INSERT INTO samples VALUES " + strings.Join(rows, ", ") + ";"
	}
}

// roundTrip checks each column after a snapshot, inserts and updates.
func (p *pipeline) roundTrip(samples []sample, insert func(int) string, sink *stack.Process) {
	awaitRows(p.t, sink, p.target, "SELECT count(*) FROM samples", "40")
	p.source.Exec(p.t, insert(100)+"UPDATE samples SET id = id WHERE id < 20; INSERT INTO samples (id) VALUES (1000), (1001), (1002)")
	awaitRows(p.t, sink, p.target, "SELECT count(*) FILTER (WHERE __version_change > (SELECT max(__version_change) FROM samples WHERE id BETWEEN 100 AND 999)), count(*) FROM samples", "23|83")
	var columns []string
	for i := range samples {
		columns = append(columns, fmt.Sprintf("CASE WHEN c%d IS NULL THEN 'null' ELSE format('%%L', c%[1]d) END", i))
	}
	query := "SELECT concat_ws(chr(31), " + strings.Join(columns[:len(columns)/2], ", ") + ") || chr(31) || concat_ws(chr(31), " +
		strings.Join(columns[len(columns)/2:], ", ") + ") FROM samples ORDER BY id"
	got, seen := p.target.Rows(p.t, query), map[string]bool{}
	for row, want := range p.source.Rows(p.t, query) {
		have := strings.Split(got[row], "\x1f")
		for i, value := range strings.Split(want, "\x1f") {
			if have[i] != value && !seen[samples[i].sqlType+value] {
				seen[samples[i].sqlType+value] = true
				p.t.Errorf("%s: %s came back as %s", samples[i].sqlType, value, have[i])
			}
		}
	}
}

func TestEveryTypeComesBackInEveryMode(t *testing.T) {
	for name, c := range map[string]struct {
		properties []string
		samples    []sample
	}{
		"defaults": {nil, slices.Concat(exactNumbers, microseconds, farYears)},
		"schemas": {[]string{"key.converter.schemas.enable=true", "value.converter.schemas.enable=true", "value.converter.decimal.format=NUMERIC",
			"time.precision.mode=adaptive_time_microseconds", "field.name.adjustment.mode=avro_unicode"}, slices.Concat(exactNumbers, microseconds, farYears)},
		"strings": {[]string{"decimal.handling.mode=string", "time.precision.mode=isostring", "interval.handling.mode=string", "binary.handling.mode=hex"},
			slices.Concat(exactNumbers, microseconds, farYears, stringsOnly)},
		"doubles":      {[]string{"decimal.handling.mode=double", "time.precision.mode=connect", "binary.handling.mode=base64", "hstore.handling.mode=map"}, farYears},
		"nanoseconds":  {[]string{"time.precision.mode=nanoseconds", "binary.handling.mode=base64-url-safe"}, microseconds},
		"microseconds": {[]string{"time.precision.mode=microseconds"}, slices.Concat(microseconds, farYears)},
		"structured":   {[]string{"time.precision.mode=structured"}, slices.Concat(microseconds, farYears, stringsOnly[1:], []sample{{"timetz", []string{"03:04:05-05:30"}}})},
	} {
		t.Run(name, func(t *testing.T) {
			samples := slices.Concat(everyday, further, c.samples)
			if stack.SharedPostgres(t).Version(t) >= 15 {
				samples = append(samples, sample{"numeric(3,-2)", []string{"12300"}})
			}
			create, insert := samplesSQL(samples)
			p := newPipeline(t, userTypes+create+insert(0))
			if name != "defaults" { // There the target has none of them, and gets text.
				p.target.Exec(t, userTypes)
			}
			p.connect(append(c.properties, "include.unknown.datatypes=true")...)
			p.roundTrip(samples, insert, p.sink())
		})
	}
}

func TestExtensionTypesComeBack(t *testing.T) {
	t.Parallel()
	for extension, samples := range map[stack.Extension][]sample{
		stack.PgVector: {
			{"vector(3)", []string{"[1,0.1,-3e10]"}},
			{"halfvec(2)", []string{"[1,0.1]"}},
			{"sparsevec", []string{"{1:1.5,3:0.1,20:-2}/30", "{}/5"}},
			{"vector[]", []string{`{"[1,2]",NULL}`}},
		},
		stack.PostGIS: {
			{"geometry", []string{"POINT(1 2)", "SRID=4326;LINESTRING(0 0,1 1)", "SRID=3857;POINT Z (1 2 3)", "GEOMETRYCOLLECTION EMPTY"}},
			{"geometry(Point,4326)", []string{"SRID=4326;POINT(0.1 2)"}},
			{"geography", []string{"POINT(1 2)"}},
			{"geometry[]", []string{`{"POINT(1 2)":"SRID=4326;POINT(3 4)":NULL}`}},
		},
	} {
		t.Run(string(extension), func(t *testing.T) {
			t.Parallel()
			server := stack.StartPostgres(t, stack.PostgresConfig{Extension: extension})
			p := &pipeline{t: t, source: server.NewDatabase(t), target: server.NewDatabase(t), kafka: stack.SharedKafka(t)}
			create, insert := samplesSQL(samples)
			p.target.Exec(t, "CREATE EXTENSION "+string(extension))
			p.source.Exec(t, "CREATE EXTENSION "+string(extension)+";"+create+insert(0))
			p.connect("include.unknown.datatypes=true", "table.include.list=public.samples")
			p.roundTrip(samples, insert, p.sink())

			// A target without the extension gets text, and arrays of it.
			p.target = server.NewDatabase(t)
			last := fmt.Sprintf("SELECT cardinality(c%d) FROM samples WHERE id = 0", len(samples)-1)
			p.awaitEqual(p.sink(), last)
		})
	}
}

func TestDebeziumsTopicsComeBack(t *testing.T) {
	samples := slices.Concat(everyday, microseconds)
	create, insert := samplesSQL(samples)
	for name, schemas := range map[string]string{"types from schemas": "true", "types from the target": "false"} {
		t.Run(name, func(t *testing.T) {
			p := newPipeline(t, userTypes+create+insert(0)+"CREATE TABLE docs (id int PRIMARY KEY, n int, body text, raw bytea, list int[])")
			if schemas == "false" {
				p.target.Exec(t, userTypes+create+"CREATE TABLE docs (id int PRIMARY KEY, n int, body text, raw bytea, list int[])")
			}
			p.debezium("key.converter.schemas.enable="+schemas, "value.converter.schemas.enable="+schemas, "heartbeat.interval.ms=1000", "provide.transaction.metadata=true")
			sink := p.sink("delete.mode=hard", "topics.regex="+p.source.Name+`\..*`)
			p.roundTrip(samples, insert, sink)

			p.source.Exec(t, "INSERT INTO docs SELECT id, 0, "+large+", "+large+"::bytea, ARRAY(SELECT (random() * 1e9)::int FROM generate_series(1, 9000)) FROM generate_series(1, 3) id")
			p.source.Exec(t, "UPDATE docs SET n = 1; DELETE FROM docs WHERE id = 3")
			p.awaitEqual(sink, "SELECT id, n, md5(body), md5(raw), md5(list::text) FROM docs ORDER BY id")
		})
	}
}

//go:build values

package values

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
)

// sample is a type, values at its edges, and perhaps a source of further values.
type sample struct {
	sqlType string
	edges   []string
	random  func(dice) string
}

func of(sqlType string, edges ...string) sample { return sample{sqlType: sqlType, edges: edges} }

func (s sample) and(random func(dice) string) sample {
	s.random = random
	return s
}

// value returns the edges in turn, and then random values.
func (s sample) value(d dice, n int) string {
	if n >= len(s.edges) && s.random != nil {
		return s.random(d)
	}
	return s.edges[n%len(s.edges)]
}

type dice struct{ *rand.Rand }

func (d dice) word(alphabet string, most int) string {
	letters := []rune(alphabet)
	word := make([]rune, d.IntN(most+1))
	for i := range word {
		word[i] = letters[d.IntN(len(letters))]
	}
	return string(word)
}

func (d dice) text() string { return d.word("aNUL \t\n\"'\\{}(),;:=>é😀\x01", 12) }
func (d dice) bits() string { return d.word("01", 20) }

func (d dice) decimal() string {
	return d.word("-", 1) + "0" + d.word("0019", 25) + "." + d.word("0005", 12)
}

func (d dice) money() string { return fmt.Sprintf("%d.%02d", d.Int32()-d.Int32(), d.IntN(100)) }

func (d dice) double() string {
	return strings.Replace(fmt.Sprint(math.Float64frombits(d.Uint64())), "+Inf", "Infinity", 1)
}

func (d dice) real() string { return fmt.Sprint(math.Float32frombits(d.Uint32())) }

func (d dice) small() int { return d.IntN(5) - 2 }

func (d dice) date() string {
	return fmt.Sprintf("%04d-%02d-%02d", 1+d.IntN([]int{3000, 294276}[d.IntN(2)]), 1+d.IntN(12), 1+d.IntN(28))
}

func (d dice) clock() string {
	return fmt.Sprintf("%02d:%02d:%02d.%s0", d.IntN(24), d.IntN(60), d.IntN(60), d.word("019", 5))
}

func (d dice) timestamp() string { return d.date() + " " + d.clock() }
func (d dice) zoned() string {
	return fmt.Sprintf("%s%+03d:%02d", d.clock(), d.small()*5, d.IntN(2)*30)
}

func (d dice) interval() string {
	return fmt.Sprintf("%+d mons %+d days %+d hours %+d microseconds", d.small()/2*13, d.small(), d.small()*13,
		d.small()*d.IntN(1e9))
}

func (d dice) points() string {
	points := make([]string, 1+d.IntN(4))
	for i := range points {
		points[i] = fmt.Sprintf("(%d,%d)", d.IntN(2), d.IntN(2))
	}
	return "(" + strings.Join(points, ",") + ")"
}

func (d dice) hstore() string {
	pairs := make([]string, d.IntN(20))
	for i := range pairs {
		pairs[i] = quoted(d.text()) + "=>" + quoted(d.text())
	}
	return strings.Join(pairs, ",")
}

func quoted(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
}

const userTypes = `CREATE EXTENSION hstore; CREATE EXTENSION citext;
	CREATE TYPE mood AS ENUM ('good', 'so "so"', 'a,b', 'NULL');
	CREATE TYPE pair AS (n numeric, s text);
	CREATE TYPE floats AS RANGE (subtype = float8, multirange_type_name = many_floats);`

// builtIn has every type of PostgreSQL, hstore and citext that takes a value.
var builtIn = []sample{
	of("boolean", "t", "f"),
	of("smallint", "-32768", "32767"),
	of("integer", "-2147483648", "0"),
	of("bigint", "9007199254740995", "-9223372036854775808"),
	of("oid", "4294967295", "0"),
	of("real", "NaN", "-Infinity", "-0", "1e-45", "3.4028235e38").and(dice.real),
	of("double precision", "NaN", "Infinity", "-0", "5e-324", "2e23").and(dice.double),
	of("numeric", "10.500", "0.000", "NaN", "Infinity", "-Infinity", "1e400", "1e-400", "100").and(dice.decimal),
	of("numeric(40,12)", "NaN", "0", "-0.000000000001").and(dice.decimal),
	of("money", "-92233720368547758.08", "92233720368547758.07", "0", "-0.01").and(dice.money),
	of("text", "", "NULL", `\N`, "__debezium_unavailable_value").and(dice.text),
	of("varchar(20)", " ").and(dice.text),
	of("char(14)", "", "a ").and(dice.text),
	of("bpchar", "a  "),
	of(`"char"`, "c", "", `\`),
	of("name", "").and(dice.text),
	of("citext", "MiXed").and(dice.text),
	of("refcursor", "a b"),
	of("bytea", `\x`, `\x00ff5c0a`),
	of("bit(1)", "0", "1"),
	of("bit(10)", "0000000101", "0000000000", "1111111111"),
	of(`"bit"`, "00101", "", "1"),
	of("varbit", "00101", "", "0", "00").and(dice.bits),
	of("varbit(1)", "", "0", "1"),
	of("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
	of("json", `{"a":  1.0, "a": "\u00e9"}`, "null", ` "x" `),
	of("jsonb", `{"n": 9007199254740995.00}`, "null"),
	of("jsonpath", `$.a[*] ? (@ > 1.50)`),
	of("xml", "<a>b</a>", "", `<?xml version="1.1"?><a/>`),
	of("hstore", "", `a=>NULL, ""=>""`).and(dice.hstore),
	of("date", "4713-01-01 BC", "5874897-12-31", "0001-01-01 BC", "infinity", "-infinity").and(dice.date),
	of("time", "24:00:00", "00:00:00").and(dice.clock),
	of("time(3)", "24:00:00").and(dice.clock),
	of("timetz", "09:15-03:30", "24:00:00+00", "00:00:00+15:59:59", "01:00+00:00:01").and(dice.zoned),
	of("timestamp", "294270-01-01", "294247-01-10 04:00:54.775807", "4713-01-01 BC", "infinity",
		"-infinity").and(dice.timestamp),
	of("timestamp(2)", "294276-12-31 23:59:59.99", "1969-12-31 23:59:59.99", "-infinity").and(dice.timestamp),
	of("timestamptz", "294276-12-31 23:59:59.999999+00", "0044-03-15 12:00+00 BC", "infinity").and(dice.timestamp),
	of("interval", "1 mon 2 days", "36 hours", "1 day -1 hour", "178000000 years", "2147483647 days", "0",
		"-0.000001 s", "106751991 days 04:00:54.775807").and(dice.interval),
	of("interval year to month", "1 year 2 mons", "0"),
	of("interval minute to second(1)", "100 hours", "00:05:03.1", "1 day"),
	of("point", "(NaN,-Infinity)", "(-0,1e300)"),
	of("line", "{1,-0,3e-300}"),
	of("lseg", "[(1,2),(1,2)]", "[(NaN,2),(Infinity,-0)]"),
	of("box", "(3,4),(1,2)", "(Infinity,NaN),(0,-0)"),
	of("path", "[(1,2)]", "[(1,2),(3,4),(1,2)]").and(dice.points),
	of("polygon", "((0,0),(1,1),(0,0))", "((1,1))", "((NaN,1),(NaN,1))", "((0,0),(-0,0))").and(dice.points),
	of("circle", "<(1,2),0>", "<(1,2),Infinity>"),
	of("inet", "127.0.0.1/8", "::1"),
	of("cidr", "127.0.0.0/8"),
	of("macaddr", "08:00:2b:01:02:03"),
	of("macaddr8", "08:00:2b:01:02:03:04:05"),
	of("tsvector", "", `'a b':1A 'it''s'`),
	of("tsquery", `!a & (b:* <2> 'c d')`),
	of("pg_lsn", "16/B374D848"),
	of("pg_snapshot", "10:20:10,14"),
	of("txid_snapshot", "10:20:"),
	of("xid", "4294967295"),
	of("xid8", "18446744073709551615"),
	of("cid", "7"),
	of("tid", "(1,2)"),
	of("int2vector", "1 2"),
	of("oidvector", "1 2"),
	of("aclitem", "postgres=r*w/postgres"),
	of("regclass", "pg_class", "fence", "4000000000"),
	of("regcollation", `"C"`),
	of("regconfig", "english"),
	of("regdictionary", "simple"),
	of("regnamespace", "public"),
	of("regoper", "96", "0"), // The name of operator 96 is ambiguous.
	of("regoperator", "+(int4,int4)"),
	of("regproc", "now", "1397"), // So is that of function 1397.
	of("regprocedure", "abs(int4)"),
	of("regrole", "postgres"),
	of("regtype", "int4[]", "fence"),
	of("int4range", "[1,5)", "empty"),
	of("int8range", "(,)"),
	of("numrange", "(1.50,NaN]"),
	of("tsrange", "[2024-01-02 03:04:05.1,infinity]"),
	of("tstzrange", "[2024-01-02 03:04:05+02,)"),
	of("daterange", "[0044-03-15 BC,2024-01-01]"),
	of("int4multirange", "{}", "{[1,2),[5,9)}"),
	of("int8multirange", "{(,)}"),
	of("nummultirange", "{[1.50,2.0]}"),
	of("tsmultirange", "{[2024-01-02,2024-01-03)}"),
	of("tstzmultirange", "{[2024-01-02 00:00+02,)}"),
	of("datemultirange", "{[2024-01-02,2024-01-03)}"),
	of("mood", "good", `so "so"`, "a,b", "NULL"),
	of("pair", "(,)", `(1.50,"")`).and(func(d dice) string { return "(" + d.decimal() + "," + quoted(d.text()) + ")" }),
	of("floats", "[1.5,Infinity)"),
	of("many_floats", "{[1.5,2),[3,4]}"),
}

var pgvector = []sample{
	of("vector", "[1,0.1,-3e10]", "[-0,1e-45,100000,1000000,0.0001,0.00001]").and(func(d dice) string {
		return fmt.Sprintf("[%g,%g]", float32(d.NormFloat64()), float32(d.NormFloat64()*1e7))
	}),
	of("vector(2)", "[1,2]"),
	of("halfvec", "[1,0.1,65504,6e-8]").and(func(d dice) string { return fmt.Sprintf("[%.3f]", d.NormFloat64()*100) }),
	of("sparsevec", "{1:1.5,3:0.1,17:1,20:-2,100:1e20}/300", "{}/5", "{40000:1}/50000"),
}

var postgis = []sample{
	of("geometry", "POINT(1 2)", "SRID=4326;LINESTRING(0 0,1 1)", "SRID=3857;POINT ZM (1 2 3 4)", "POINT EMPTY",
		"GEOMETRYCOLLECTION EMPTY", "CIRCULARSTRING(0 0,1 1,2 0)", "TIN(((0 0 0,0 0 1,0 1 0,0 0 0)))"),
	of("geometry(Point,4326)", "SRID=4326;POINT(0.1 2)"),
	of("geography", "POINT(1 2)", "POLYGON EMPTY"),
	of("box2d", "BOX(0.1 0,1 1)"),
	of("box3d", "BOX3D(0 0 0,1 1 1.5)"),
	of("spheroid", `SPHEROID("WGS 84",6378137,298.257223563)`),
	of("raster", "0100000000000000000000F03F000000000000F0BF"+strings.Repeat("0", 72)+"01000100"),
}

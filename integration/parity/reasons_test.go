package parity

import (
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// varies reports whether a difference is in a clock or a position. In a live run the streamed changes are the same
// ones, so there their commit times, transaction ids and LSNs must be equal.
func varies(d difference, live bool) bool {
	switch {
	case clock.MatchString(d.path) && (!live || !strings.HasSuffix(d.topic, ".transaction")):
		return d.debezium != absent && d.walpost != absent && len(d.debezium) == len(d.walpost)
	case d.topic == "prefix.notifications":
		return slices.Contains([]string{"key.id", "value.id", "value.timestamp"}, d.path) && len(d.debezium) == len(d.walpost)
	case d.path == "header __walpost.version":
		return true
	case !position.MatchString(d.path) && (d.topic != "prefix.transaction" || !strings.HasSuffix(d.path, ".id")):
		return false
	case !live || d.op == "r":
		return true
	case d.op == "m" && strings.HasPrefix(d.path, "value.source.ts_"):
		return true // a message outside a transaction has no commit time
	}
	// Debezium has no first half until it has seen a commit.
	second, found := strings.CutPrefix(d.debezium, `"[null,`)
	return found && strings.HasSuffix(d.walpost, ","+second)
}

var (
	clock    = regexp.MustCompile(`^(value\.ts_[mun]s|header __debezium\.context\.runId)$`)
	position = regexp.MustCompile(`^(value\.source\.(ts_[mun]s|txId|lsn|sequence)|value\.transaction\.id)$`)
)

// reason is a row of docs/compatibility.md, and the differences that it explains.
type reason struct {
	row     string
	pattern *regexp.Regexp // for the start of a difference's text
	holds   func(difference) bool
}

func (r reason) explains(d difference) bool {
	return r.pattern.MatchString(d.String()) && (r.holds == nil || r.holds(d))
}

func because(row string, patterns ...string) reason {
	return reason{row: row, pattern: regexp.MustCompile("^(" + strings.Join(patterns, "|") + ")")}
}

func (r reason) when(holds func(difference) bool) reason {
	r.holds = holds
	return r
}

// value and field begin a pattern for a column's value and for its schema; either is for both.
const (
	value  = ` value\.(before|after)\.`
	field  = ` value\.schema\.(before|after)\.`
	either = ` value\.(schema\.)?(before|after)\.`
)

var reasons = []reason{
	because("NULL in a column with a default", `public\.defaults`+value+`\w+: .* => null$`),
	because("`source.snapshot` of a streamed change", `\S+ value\.source\.snapshot: null => "false"$`),
	because("Arrays that Debezium leaves out", `public\.unknown`+either+`\w+s: \(absent\)`),
	because("Arrays of `bit` and of geometric types", `public\.arrays`+either+`bits?:`,
		`public\.unknown`+value+`(boxe|circle|line|lseg|path|polygon)s: null`),
	because("Array of a domain over an enum", `public\.unknown`+field+`feelings: .*"allowed":""`),
	because("`name`", `public\.strings`+value+`name: null`),
	because("Source type of a bare `numeric`", `\S+`+field+`bare\w*: .*column\.length":"0".* => .*column\.length":"131089"`),
	because("Placeholder that does not fit its field", `public\.large`+value+`\w+: null`),
	because("Headers of walpost's own", `\S+ header __walpost\.\w+: \(absent\)`),
	because("Snapshot of a partitioned table", `public\.sales records: 2 => 0`, `public\.sales_eu value\.source\.snapshot: .* => "first"`),
	because("Logical messages in `data_collections`", `transaction value\.data_collections: .*LogicalDecodingMessageId.* => .*"message"`),
	because("Array of several dimensions", `public\.arrays`+value+`(int4: \[null,null\]|text: \["\[Ljava)`),
	because("NULL in an array of enums, `tsvector` or an unknown type",
		`public\.(arrays|unknown)`+field+`(mood|tsvector|pairs):`, `public\.(arrays|unknown)`+value+`(mood|tsvector|pairs): null`),
	because("NaN or infinity in an array of `numeric`", `public\.arrays`+value+`(fixed|bare): null`),
	because("`numeric` with a negative scale", `public\.numbers`+either+`rounded:`),
	because("Timestamp beyond 64 bits", `public\.times`+value+`timestamp3?: (-92233720368537\d+ => null|null => -9223372036854775000)`),
	because("`timetz` whose offset has seconds", `public\.times`+value+`timetz: null => "02:02:02Z"`),
	because("`time` of `24:00:00`", `public\.(times|arrays)`+value+`time0?: .* => \[?("24:|\{"hour":24)`),
	because("Infinite `interval`", `public\.times`+value+`interval: (0|"P0Y0M0DT0H0M0S"|\{.*\}) => (-?922337203685477580[78]|"-?infinity"|null)$`),
	because("Fraction of an `interval`", `\S+`+value+`interval: -?\d+ => -?\d+$`).when(withinRounding),
	because("Fraction of an `interval`", `\S+`+value+`interval: "P.*\.\d{6}999S" => "P.*\.\d{1,6}S"$`),
	because("Mask on a column that is not of a character type",
		`public\.people`+either+`(mask|hash)_(int|texts): .* => null$`,
		`public\.people`+value+`(mask|hash)_(uuid|json): .* => "(\*{4}|\\"\*{4}\\"|[0-9a-f]{64})"$`,
		`public\.people`+field+`(mask|hash)_uuid: .* => \{"type":"string","optional":true,"parameters"`),
	because("Default and labels of a masked or truncated column",
		`public\.people`+field+`(cut_long|(mask|hash)_default|mask_mood):`,
		`public\.people`+value+`(cut_long: "abcdef" => "abc"|hash_default: "x" => null)$`),
	because("Truncation of a field that is neither a string nor bytes", `public\.people`+value+`cut_int: 12345 => null$`),
	because("Mask on `citext`", `public\.people`+value+`mask_citext: .* => "\*+"$`),
	because("Truncation inside a character", `public\.people`+value+`\w+: ".*\\uD83D" => `),
	because("Key column that is excluded", `public\.people key\.(schema\.id\.(optional: false => true|default: 0 => \(absent\))|id: 0 => \d)`),
	because("Key column of a type without a mapping", `public\.opaque (\S+position: \(absent\)|partition:)`),
	because("Date before 1970 in the header of a key change", `public\.births header \S+: \{"day":00:00:00.000Z\}`),
	because("A transform's `replace.null.with.default`", `public\.t value\.note: "none" => null$`),
	because("More than three digits under `S` in `TimestampConverter`", `public\.t value\.zoned: 1704165145000 => 1704164645500$`),
	because("Date before 1582 in `TimestampConverter`", `public\.t value\.ancient: "0001-01-03" => "0001-01-01"$`),
	because("Date before 1970 in `Cast` or in a header", `public\.t value\.born: "00:00:00.000Z" => "1960-05-06"$`),
	because("Literal of `InsertHeader`", `public\.t header opens: 10 => 10:30$`),
	because("Expanded array whose objects differ", `order value\.(schema\.)?deep\b`),
	because("Infinite default", `public\.defaults`+either+`\w+_infinite:`),
	because("Digits of a float", `\S+`+value+`.*\dE-?\d`).when(sameFloats),
}

// withinRounding allows for what a double loses.
func withinRounding(d difference) bool {
	theirs, _ := strconv.ParseInt(d.debezium, 10, 64) // the pattern has seen that they are numbers
	ours, _ := strconv.ParseInt(d.walpost, 10, 64)
	return math.Abs(float64(theirs-ours)) <= 1+math.Abs(float64(ours))/(1<<51)
}

var scientific = regexp.MustCompile(`\d\.\d+E-?\d+`)

func sameFloats(d difference) bool {
	bits := 64
	if strings.Contains(d.path, "float4") {
		bits = 32
	}
	shortest := func(text string) string {
		f, _ := strconv.ParseFloat(text, bits) // the pattern has seen that it is a number
		return strconv.FormatFloat(f, 'g', -1, bits)
	}
	return scientific.ReplaceAllStringFunc(d.debezium, shortest) == scientific.ReplaceAllStringFunc(d.walpost, shortest)
}

func TestEveryReasonIsDocumentedAndExplainsSomething(t *testing.T) {
	page := readFile(t, "../../docs/compatibility.md")
	files, _ := filepath.Glob("testdata/differences/*.txt") // fails only on a malformed pattern
	var listed strings.Builder
	for _, file := range files {
		listed.WriteString(readFile(t, file))
	}
	for _, r := range reasons {
		if !strings.Contains(page, "\n| "+r.row+" |") {
			t.Errorf("docs/compatibility.md has no row %q", r.row)
		}
		if !strings.Contains(listed.String(), "# "+r.row+"\n") {
			t.Errorf("no scenario shows %q", r.row)
		}
	}
}

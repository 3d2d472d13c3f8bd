package config

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// leastSource is the shortest source that loads. It has six lines.
const leastSource = `name=shop
bootstrap.servers=kafka:9092
database.hostname=db
database.user=cdc
database.dbname=shop
topic.prefix=shop
`

var sameSettings = cmp.Options{
	cmp.Exporter(func(reflect.Type) bool { return true }),
	cmp.Comparer(func(a, b *Pattern) bool { return a.source == b.source }),
	cmp.Comparer(func(a, b Matcher) bool { return (a == nil) == (b == nil) }),
	cmpopts.IgnoreTypes(&Renewal[Login]{}, &Renewal[*SASL]{}, &Renewal[*Registry]{}),
	cmp.Comparer(func(a, b *tls.Config) bool { return (a == nil) == (b == nil) }),
}

func tempFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustLoad(t *testing.T, path string, options Options) *Pipeline {
	t.Helper()
	pipeline, err := Load(path, options)
	if err != nil {
		t.Fatal(err)
	}
	return pipeline
}

// pipelineWith loads leastSource with further lines.
func pipelineWith(t *testing.T, lines ...string) *Pipeline {
	t.Helper()
	pipeline, err := parse("c", leastSource+strings.Join(lines, "\n"), Options{})
	if err != nil {
		t.Fatal(err)
	}
	return pipeline
}

func sourceWith(t *testing.T, lines ...string) *Source {
	t.Helper()
	return pipelineWith(t, lines...).Source
}

// wantMistakes checks that each mistake, in order, starts with the text that is wanted.
func wantMistakes(t *testing.T, err error, want ...string) {
	t.Helper()
	failure, ok := errors.AsType[*Error](err)
	if !ok || !slices.EqualFunc(failure.Mistakes, want, func(m Remark, w string) bool { return strings.HasPrefix(m.String(), w) }) {
		t.Errorf("got: %v\nwant:\n  %s", err, strings.Join(want, "\n  "))
	}
}

func wantSame[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, sameSettings); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestEveryFormAndEncodingGivesTheSameSource(t *testing.T) {
	want := mustLoad(t, "testdata/forms/connector.properties", Options{}).Source
	wantSame(t, want.Database, Database{Host: "db", Port: 6432, User: "cdc", Password: "pä55:#wörd", Name: "shop", SSLMode: SSLDisable})
	wantSame(t, fmt.Sprint(want.Capture.Tables.Include), `[public\.orders public\.items_\d{1,3}]`)

	in := func(e encoding.Encoding) func(string) string {
		return func(text string) string {
			saved, _ := e.NewEncoder().String(text) // What fails to encode fails to load.
			return saved
		}
	}
	savings := map[string]func(string) string{
		"UTF-8":          in(encoding.Nop),
		"BOM":            in(unicode.UTF8BOM),
		"UTF-16LE":       in(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16BE":       in(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"CRLF":           func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"no final break": strings.TrimSpace,
	}
	for _, name := range []string{"connector.properties", "request.json", "flat.json", "strimzi.yaml", "pipeline.yaml"} {
		text, err := readText("testdata/forms/" + name)
		if err != nil {
			t.Fatal(err)
		}
		for how, save := range savings {
			t.Run(name+"/"+how, func(t *testing.T) {
				got := mustLoad(t, tempFile(t, "no-extension", save(text)), Options{})
				wantSame(t, got.Source.Values.IncludeUnknown, got.Sinks != nil)
				got.Source.Values.IncludeUnknown = false
				wantSame(t, got.Source, want)
			})
		}
	}
}

func TestAByteThatIsNotUTF8IsRefusedWithItsLine(t *testing.T) {
	for _, name := range []string{"connector.properties", "request.json", "flat.json", "strimzi.yaml", "pipeline.yaml"} {
		text, err := readText("testdata/forms/" + name)
		if err != nil {
			t.Fatal(err)
		}
		for _, start := range []string{"", "\uFEFF"} {
			path := tempFile(t, name, start+"# one\r\n# caf\xE9\r\n"+text)
			_, err = Load(path, Options{})
			wantMistakes(t, err, path+": cannot read the file: line 2 has a byte that is not UTF-8")
		}
		latin1, _ := charmap.ISO8859_1.NewEncoder().String(text) // What fails to encode fails to load.
		pipeline, err := Load(tempFile(t, "no-extension", latin1), Options{})
		if name == "connector.properties" && err == nil {
			wantSame(t, pipeline.Source.Database.Password, "pä55:#wörd")
		} else if name == "connector.properties" || err == nil || !strings.Contains(err.Error(), "is not UTF-8") {
			t.Errorf("%s in Latin-1: %v", name, err)
		}
	}
}

func TestEveryMistakeIsReportedAtOnceWithItsLine(t *testing.T) {
	_, err := parse("c.json", `{
  "name": "shop",
  "config": {
    "database.hostname": "db", "database.dbname": "shop",
    "database.port": "fifty",
    "table.include.lsit": "public.orders",
    "snapshot.mode": "sometimes",
    "column.exclude.list": "(",
    "transforms": "unwrap",
    "transforms.unwrap.type": "com.example.ExtractNewState",
    "topic.prefix": "my shop",
    "tombstones.on.delete": "maybe"
  }
}`, Options{Set: []string{"slot.nme=x"}})
	wantMistakes(t, err,
		"--set: slot.nme: unknown property; did you mean slot.name?",
		"c.json: bootstrap.servers: is required",
		"c.json: database.user: is required",
		`c.json:5: database.port: "fifty" is not a whole number from 1 to 65535`,
		"c.json:6: table.include.lsit: unknown property; did you mean table.include.list?",
		`c.json:7: snapshot.mode: "sometimes" is not supported; use initial, always`,
		`c.json:8: column.exclude.list: "(" is not a regular expression`,
		"c.json:10: transforms.unwrap.type: walpost has no com.example.ExtractNewState",
		`c.json:11: topic.prefix: "my shop" cannot be part of a topic's name`,
		`c.json:12: tombstones.on.delete: "maybe" is neither true nor false`)
}

func TestBrokenFilesGiveOneMistakeWithTheCure(t *testing.T) {
	var bomb strings.Builder
	bomb.WriteString("x-0: &a0 {k: v}\n")
	for i := 1; i < 12; i++ {
		fmt.Fprintf(&bomb, "x-%[1]d: &a%[1]d {a: *a%[2]d, b: *a%[2]d, c: *a%[2]d, d: *a%[2]d, e: *a%[2]d, f: *a%[2]d}\n", i, i-1)
	}
	for text, want := range map[string]string{
		"":                              "c: the file describes no connector",
		"# nothing\n":                   "c: the file describes no connector",
		"{}":                            "c: the file describes no connector",
		"[1]":                           "c:1: the file must consist of keys with values",
		"{\n\"a\": 1\n\"b\": 2}":        "c:3: not valid JSON: a comma is missing",
		"{\n\"a\": \"public\\.x\"}":     "c:2: not valid JSON: a backslash in a string must be doubled",
		"{\n“a”: 1}":                    "c:2: not valid JSON: a key in straight double quotes",
		"{\"a\": 1":                     "c:1: not valid JSON: the file ends before",
		"{\"a\": 1}\n{\"b\": 2}":        "c:2: not valid JSON: there is more text",
		strings.Repeat("[", 100_000):    "c:1: not valid JSON: it is nested more than 16 levels deep",
		"source:\n\tname: a":            "c:2: not valid YAML",
		"sinks: {name: a}":              "c:1: sinks: must be a list",
		bomb.String() + "source: *a11":  "c: there are more than 10000 properties",
		strings.Repeat("a=b\n", 10_001): "c:10001: there are more than 10000 properties",
		"a: &a " + strings.Repeat("x", 500_000) + "\nb: [*a, *a, *a, *a, *a]": "c: there are more than 10000 properties, or aliases",
		leastSource + "table.include.list=" + strings.Repeat("a,", 10_001):    "c:7: table.include.list: has more than 10000",
		leastSource + "stray":                 "c:7: this line is not of the form key=value",
		leastSource + `slot.name=\u12`:        `c:7: \u must be followed by four`,
		leastSource + "slot.name\u00a0=a":     `c:7: "slot.name\u00a0": unknown property; did you mean slot.name?`,
		leastSource + "SLOT_NAME=a":           "c:7: SLOT_NAME: unknown property; did you mean slot.name?",
		leastSource + "connection.username=a": "c:7: connection.username: is a property of a sink",
		"connector.class=io.debezium.connector.mysql.MySqlConnector\ndatabase.server.id=1": "c:1: connector.class: walpost cannot stand in for",
		leastSource + strings.Repeat("k", 2000) + "=v":                                     "c:7: this key is longer than the limit",
	} {
		_, err := parse("c", text, Options{})
		wantMistakes(t, err, want)
	}
}

func TestUnreadableFilesAreNamed(t *testing.T) {
	for path, want := range map[string]string{
		filepath.Join(t.TempDir(), "absent"): "no such file",
		t.TempDir():                          "is a directory",
		tempFile(t, "big", strings.Repeat(" ", maxFileSize+1)): "it is larger than the limit of 1 MiB",
		tempFile(t, "binary", "PK\x03\x04\x00\x00"):            "it is not a text file",
	} {
		_, err := Load(path, Options{})
		wantMistakes(t, err, path+": cannot read the file: "+want)
	}
}

func TestYAMLDoesNotSwallowAnUnquotedPassword(t *testing.T) {
	for _, password := range []string{"!hunter2", "&hunter2", "*hunter2"} {
		_, err := parse("c", strings.ReplaceAll(leastSource, "=", ": ")+"database.password: "+password, Options{})
		if err == nil || !strings.Contains(err.Error(), "single quotes") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives: %v", password, err)
		}
	}
	pipeline := mustLoad(t, tempFile(t, "c", strings.ReplaceAll(leastSource, "=", ": ")+"database.password: 0012.50"), Options{})
	wantSame(t, string(pipeline.Source.Database.Password), "0012.50")
}

func TestHarmlessPropertiesAreListedAndRepeatsWarnedOf(t *testing.T) {
	p := pipelineWith(t, "max.batch.size=8192", "schema.history.internal.kafka.topic=h", "transforms=", "xmin.fetch.interval.ms=0",
		"signal.kafka.topic=unused", "slot.name=a", "slot.name=b")
	wantSame(t, p.Ignored, []string{"max.batch.size", "schema.history.internal.kafka.topic", "signal.kafka.topic"})
	wantSame(t, fmt.Sprint(p.Warnings), "[c:13: slot.name: is also set on line 12; the later value counts]")
	wantSame(t, p.Source.Slot.Name, "b")
}

func TestLaterLayersWin(t *testing.T) {
	worker := tempFile(t, "worker.properties", "client.id=worker\nproducer.client.rack=a\nclient.rack=b\ngroup.id=connect\nlog4j.root=INFO\nrest.port=${vault:a:b}")
	clientID := func(kafka, source string, set ...string) string {
		own := strings.ReplaceAll(strings.ReplaceAll(leastSource, "=", ": "), "\n", "\n  ")
		p := mustLoad(t, tempFile(t, "p.yaml", "kafka: {"+kafka+"}\nsource:\n  "+own+source), Options{WorkerFile: worker, Set: set})
		wantSame(t, p.Source.Kafka.Rack, "a")
		return p.Source.Kafka.ClientID
	}
	wantSame(t, clientID("", ""), "worker")
	wantSame(t, clientID("client.id: shared", ""), "shared")
	wantSame(t, clientID("client.id: shared", "client.id: own"), "own")
	wantSame(t, clientID("", "producer.override.client.id: override\n  client.id: own"), "override")
	wantSame(t, clientID("", "producer.override.client.id: override", "client.id=first", "client.id=a=b"), "a=b")
	wantSame(t, clientID("client.id: shared", "", "client.id="), "")
}

func TestAWorkersHeartbeatIsNotTheConnectors(t *testing.T) {
	p := mustLoad(t, tempFile(t, "c", leastSource), Options{WorkerFile: tempFile(t, "w", "heartbeat.interval.ms=3000")})
	wantSame(t, p.Source.Heartbeat, Heartbeat{})
	wantSame(t, p.Ignored, []string{"heartbeat.interval.ms"})
}

func TestHabitsFromTheShellArePointedOut(t *testing.T) {
	p := pipelineWith(t, `database.password="a"`, "table.include.list=a # b", "publication.name=${NAME}")
	wantSame(t, fmt.Sprint(p.Warnings), "[c:7: database.password: the quotes count as part of the value "+
		"c:8: table.include.list: the # and what follows count as part of the value c:9: publication.name: an environment variable is written ${env:NAME}]")
	_, err := parse("c", leastSource+"database.port='1'", Options{})
	wantMistakes(t, err, `c:7: database.port: "'1'" is not a whole number from 1 to 65535 (the quotes count`)
}

func TestASlipInAWorkersFileIsRefused(t *testing.T) {
	worker := tempFile(t, "worker.properties", "value.convertor=x")
	_, err := parse("c", leastSource, Options{WorkerFile: worker})
	wantMistakes(t, err, worker+":1: value.convertor: unknown property; did you mean value.converter?")
}

func TestAConvertersOptionsComeFromWhereItsClassDoes(t *testing.T) {
	const class, off = "value.converter=" + jsonConverter + "\n", "value.converter.schemas.enable=false\n"
	for _, c := range []struct {
		worker, own string
		set         []string
		schemas     bool
	}{
		{schemas: true},
		{own: off},
		{worker: class + off},
		{worker: class + off, own: class, schemas: true},
		{worker: class, own: off, schemas: true},
		{worker: class, own: class + off},
		{worker: class, set: []string{off}},
	} {
		p := mustLoad(t, tempFile(t, "c", leastSource+c.own), Options{WorkerFile: tempFile(t, "w", c.worker), Set: c.set})
		if p.Source.Value.Schemas != c.schemas {
			t.Errorf("%+v: schemas.enable is %t", c, p.Source.Value.Schemas)
		}
	}
}

const twoSinks = `name: shop
kafka: {bootstrap.servers: "kafka:9092"}
source:
  database: {hostname: db, user: "${env:WALPOST_SOURCE_PASSWORD}", dbname: shop, password: "${env:WALPOST_SOURCE_PASSWORD}"}
  topic.prefix: shop
sinks:
  - &first {name: a, connection.url: "postgres://app@replica/a", connection.password: "${env:WALPOST_SINK_PASSWORD}"}
  - {<<: *first, name: b}
`

func TestACommandNeedsOnlyTheSecretsOfItsSide(t *testing.T) {
	for variable, need := range map[string]Need{"WALPOST_SOURCE_PASSWORD": OnlySource, "WALPOST_SINK_PASSWORD": OnlySinks} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, "x")
			mustLoad(t, tempFile(t, "p", twoSinks), Options{Need: need})
			if _, err := parse("p", twoSinks, Options{}); err == nil || !strings.Contains(err.Error(), "is not set") {
				t.Errorf("with one of two secrets: %v", err)
			}
		})
	}
	_, err := parse("c", leastSource, Options{Need: OnlySinks})
	wantMistakes(t, err, "c: the file has no sinks")
}

func TestSetReachesThePartsThatKnowTheKey(t *testing.T) {
	p := mustLoad(t, tempFile(t, "p", twoSinks), Options{Set: []string{
		"database.user=cdc", "database.password=source", "connection.password=both", "sinks.b.connection.password=second", "name=renamed", "client.id=all", "source.client.rack=a",
	}})
	a, b := p.Sinks[0], p.Sinks[1]
	wantSame(t, []Secret{p.Source.Database.Password, a.Database.Password, b.Database.Password}, []Secret{"source", "both", "second"})
	wantSame(t, []string{p.Source.Name, a.Name, p.Source.Kafka.ClientID, b.Kafka.ClientID, p.Source.Kafka.Rack, b.Kafka.Rack}, []string{"renamed", "a", "all", "all", "a", ""})
}

func TestPlaceholders(t *testing.T) {
	file := tempFile(t, "secrets.properties", "\uFEFF# secrets\r\npassword = from file\r\nnested=${env:HOME}\r\n")
	directory := filepath.Dir(tempFile(t, "password", "from directory\n"))
	t.Setenv("WALPOST_PASSWORD", "from env")
	for value, want := range map[string]Secret{
		"${file:" + file + ":password}":                    "from file",
		"${file:" + file + ":nested}":                      "${env:HOME}",
		"${secrets:" + directory + ":password}":            "from directory",
		"${directory:" + directory + ":password}":          "from directory",
		"<${env:WALPOST_PASSWORD}${env:WALPOST_PASSWORD}>": "<from envfrom env>",
		"${topic} $x ${":                                   "${topic} $x ${",
	} {
		source := sourceWith(t, "config.providers=secrets", "config.providers.secrets.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider", "database.password="+value)
		wantSame(t, string(source.Database.Password), string(want))
	}
	for value, want := range map[string]string{
		"${env:WALPOST_ABSENT}":                 "the environment variable WALPOST_ABSENT is not set",
		"${file:" + file + ":absent}":           file + " has no line absent=",
		"${file:" + file + "}":                  "this placeholder has the form ${file:PATH:KEY}",
		"${file:" + file + "x:password}":        "cannot read " + file + "x: no such file",
		"${directory:" + directory + ":../any}": "../any is not the name of a file",
		"${vault:secret/db:password}":           "its placeholder needs a config provider that walpost lacks",
	} {
		_, err := parse("c", leastSource+"database.port="+value, Options{})
		wantMistakes(t, err, "c:7: database.port: "+want)
	}
}

func TestAPlaceholderThatIsEmptyCountsAsNotSet(t *testing.T) {
	t.Setenv("WALPOST_EMPTY", "")
	wantSame(t, sourceWith(t, "database.port=${env:WALPOST_EMPTY}").Database.Port, 5432)
	_, err := parse("c", leastSource+"topic.prefix=${env:WALPOST_EMPTY}", Options{})
	wantMistakes(t, err, "c:7: topic.prefix: is required")
}

func TestSecretsReachNoMessage(t *testing.T) {
	const secret = "hunter2"
	t.Setenv("WALPOST_SECRET", "("+secret+" !")
	const sasl = "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n"
	texts := []string{
		secret,
		"database.pasword=" + secret,
		"database.hostname=postgres://cdc:" + secret + "@db/shop",
		"bootstrap.servers=cdc:" + secret + "@kafka:9092",
		"column.mask.hash.v2.MD4.with.salt." + secret + "=a",
		"column.mask.hsh.MD5.with.salt." + secret + "=a",
		"database.password=${" + secret + ":x}",
		sasl + `sasl.jaas.config=M required password="` + secret,
		sasl + `sasl.jaas.config=M required password=a ` + secret + ";",
		"security.protocol=SSL\nssl.keystore.key=" + secret,
	}
	for _, s := range sourceProperties {
		for _, row := range s.rows {
			texts = append(texts, row.name+"=${env:WALPOST_SECRET}")
		}
	}
	for i := range texts {
		texts[i] = leastSource + texts[i]
	}
	for _, url := range []string{"mysql://a:%s@b/c", "postgres://a:%s%%@b/c", "postgres://a:1/%s@b/c", "postgres://a:%s#@b/c", "postgres://a@b/c?password=a&%s"} {
		texts = append(texts, "name=a\nconnection.url="+fmt.Sprintf(url, secret))
	}
	for _, text := range texts {
		p, err := parse("c", text, Options{})
		said := fmt.Sprint(err)
		if err == nil {
			said = fmt.Sprint(p.Ignored, p.Warnings)
		}
		if strings.Contains(said, secret) {
			t.Errorf("%s\ngives the secret away: %s", text, said)
		}
	}
	_, err := parse("c", leastSource, Options{Set: []string{secret}})
	wantMistakes(t, err, "--set: number 1 is not of the form key=value")
}

func TestASecretPrintsAsAsterisks(t *testing.T) {
	db := struct{ Password Secret }{"hunter2"}
	var printed strings.Builder
	fmt.Fprintf(&printed, "%v %+v %#v %s %q", db, db, db, db.Password, db.Password)
	slog.New(slog.NewJSONHandler(&printed, nil)).Info("", "db", db, "password", db.Password)
	if err := json.NewEncoder(&printed).Encode(db); err != nil || strings.Contains(printed.String(), "hunter2") {
		t.Errorf("printed %s (%v)", &printed, err)
	}
}

package parity

import (
	"slices"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

// everyScenarioLive is set under the parity build tag.
var everyScenarioLive bool

// keptVersion is the first PostgreSQL that accepts all values of testdata/tables. With an older one the files in testdata
// do not apply, and every scenario runs against Debezium.
const keptVersion = 17

// settings reads properties that are written as key=value, parted by spaces.
func settings(text string) stack.Properties {
	properties := stack.Properties{}
	for field := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(field, "=")
		properties[key] = value
	}
	return properties
}

const (
	schemaless = " key.converter.schemas.enable=false value.converter.schemas.enable=false "
	// nullAsDefault is Kafka Connect's default, and not walpost's.
	nullAsDefault = " key.converter.replace.null.with.default=true value.converter.replace.null.with.default=true "
)

// modes has each value of each mode at least once.
var modes = map[string]string{
	"adaptive_time_microseconds": "decimal.handling.mode=double binary.handling.mode=base64 include.unknown.datatypes=true" + nullAsDefault,
	"connect":                    "value.converter.decimal.format=NUMERIC money.fraction.digits=4 include.unknown.datatypes=true" + nullAsDefault,
	"isostring":                  "decimal.handling.mode=string interval.handling.mode=string binary.handling.mode=hex hstore.handling.mode=map" + nullAsDefault,
	"microseconds":               "binary.handling.mode=base64-url-safe money.fraction.digits=1 column.propagate.source.type=.*" + nullAsDefault,
	"nanoseconds":                "value.converter.replace.null.with.default=false decimal.handling.mode=string" + schemaless,
	"structured":                 `datatype.propagate.source.type=.+\.(numeric|varchar|_int4|mood|price|serial)` + nullAsDefault,
}

func typesScenario(t *testing.T, name, properties string) scenario {
	t.Helper()
	var tables []table
	for _, name := range []string{"numbers", "strings", "times", "arrays", "domains", "defaults", "shapes", "unknown"} {
		tables = append(tables, readTable(t, name))
	}
	// In nanoseconds, Debezium stops at the delete of a row with a NOT NULL timestamp.
	if !strings.Contains(properties, "=nanoseconds") {
		tables = append(tables, readTable(t, "required"))
	}
	if stack.SharedPostgres(t).Version(t) < keptVersion {
		for i := range tables {
			tables[i].columns = slices.DeleteFunc(tables[i].columns, func(c column) bool {
				return strings.Contains(c.definition, ",-") // a negative scale
			})
			for j, c := range tables[i].columns {
				tables[i].columns[j].values = slices.DeleteFunc(c.values, func(value string) bool {
					return c.name == "interval" && strings.Contains(value, "infinity")
				})
			}
		}
	}
	return valuesScenario(name, readFile(t, "testdata/setup.sql"), settings(properties), tables...)
}

// scriptScenario reads a file of testdata/scripts, whose paragraphs are the set-up and then the changes.
func scriptScenario(t *testing.T, name, script, properties string) scenario {
	t.Helper()
	paragraphs := strings.Split(readFile(t, "testdata/scripts/"+script+".sql"), "\n\n")
	return scenario{name: name, properties: settings(properties), before: readFile(t, "testdata/setup.sql") + paragraphs[0], changes: paragraphs[1:]}
}

func checkAll(t *testing.T, live bool, scenarios ...scenario) {
	t.Helper()
	t.Parallel()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			server := stack.SharedPostgres(t)
			if server.Version(t) >= keptVersion {
				s.check(t, server, live)
				return
			}
			debezium, walpost := s.run(t, server, true)
			explain(t, compare(t, debezium, walpost), true)
		})
	}
}

func TestTypesInTheDefaultModesEqualDebeziums(t *testing.T) {
	checkAll(t, true, typesScenario(t, "types", ""), typesScenario(t, "types-schemaless", schemaless))
}

func TestTypesInEveryModeEqualDebeziums(t *testing.T) {
	var scenarios []scenario
	for mode, properties := range modes {
		scenarios = append(scenarios, typesScenario(t, "types-"+mode, "time.precision.mode="+mode+" "+properties))
	}
	checkAll(t, everyScenarioLive, scenarios...)
}

func TestEventsEqualDebeziums(t *testing.T) {
	throughRoot := scriptScenario(t, "partitions-root", "partitions", `publish.via.partition.root=true table.include.list=public\.(sales|zz_last)`)
	throughRoot.before += "; CREATE PUBLICATION pub FOR ALL TABLES WITH (publish_via_partition_root)"
	const all = " provide.transaction.metadata=true skipped.operations=none heartbeat.interval.ms=100 topic.creation.default.cleanup.policy=delete "
	checkAll(t, everyScenarioLive,
		scriptScenario(t, "events", "events", all+"notification.enabled.channels=sink"),
		scriptScenario(t, "events-schemaless", "events", all+schemaless+"binary.handling.mode=hex"),
		scriptScenario(t, "events-filtered", "events", schemaless+`skipped.operations=c,t tombstones.on.delete=false extended.headers.enabled=false
			skip.messages.without.change=true message.prefix.exclude.list=audit table.exclude.list=public\.keyless`),
		scriptScenario(t, "partitions", "partitions", ""),
		throughRoot)
}

func TestKeysAndTheirPartitionsEqualDebeziums(t *testing.T) {
	const custom = ` message.key.columns=public\.custom:b,A `
	checkAll(t, everyScenarioLive,
		scriptScenario(t, "keys", "keys", custom+"column.propagate.source.type=public.custom.*"),
		scriptScenario(t, "keys-schemaless", "keys", custom+schemaless+"topic.creation.default.partitions=5 time.precision.mode=connect"),
		scriptScenario(t, "keys-string", "keys", custom+`key.converter=org.apache.kafka.connect.storage.StringConverter
			value.converter.schemas.enable=false topic.creation.default.partitions=5 table.exclude.list=public\.(wide|opaque)`))
}

func TestPlaceholdersEqualDebeziums(t *testing.T) {
	const unread = " snapshot.mode=no_data unavailable.value.handling.mode=placeholder include.unknown.datatypes=true" + schemaless
	checkAll(t, everyScenarioLive,
		scriptScenario(t, "unchanged", "unchanged", unread),
		scriptScenario(t, "unchanged-modes", "unchanged", unread+`unavailable.value.placeholder=hex:3f3f decimal.handling.mode=string
			binary.handling.mode=base64 hstore.handling.mode=map time.precision.mode=connect`))
}

func TestMasksFiltersAndNamesEqualDebeziums(t *testing.T) {
	checkAll(t, everyScenarioLive,
		scriptScenario(t, "masks", "masks", `column.exclude.list=public\.people\.(secret|id) column.propagate.source.type=.*\.both.*
			column.truncate.to.3.chars=.*\.cut_.*,.*\.both_cut column.mask.with.4.chars=.*\.mask_.*,.*\.both_mask
			column.mask.hash.SHA-256.with.salt.pepper=.*\.hash_.* column.mask.hash.v2.MD5.with.salt.pepper=.*\.v2_.*
			message.key.hidden.columns=publish`+nullAsDefault),
		scriptScenario(t, "names", "names", `column.include.list=.*\.(id|.*[^x])`),
		scriptScenario(t, "names-avro", "names", "schema.name.adjustment.mode=avro field.name.adjustment.mode=avro"),
		scriptScenario(t, "names-avro_unicode", "names",
			"schema.name.adjustment.mode=avro_unicode field.name.adjustment.mode=avro_unicode provide.transaction.metadata=true"))
}

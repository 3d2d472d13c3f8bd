package config

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// otherValue returns a line that sets a row to something other than its default, if the row shows one.
func otherValue(row property) (string, bool) {
	if i := slices.IndexFunc(row.values, func(v string) bool { return v != row.def }); i >= 0 {
		return row.name + "=" + row.values[i], true
	}
	if n, err := strconv.Atoi(row.def); err == nil {
		return row.name + "=" + strconv.Itoa(n+1), true
	}
	if on, err := strconv.ParseBool(row.def); err == nil {
		return row.name + "=" + strconv.FormatBool(!on), true
	}
	return row.name + "=other", !strings.Contains(row.name, "<")
}

func TestEverySupportedSourcePropertyChangesTheSettings(t *testing.T) {
	const signals, group = "signal.enabled.channels=kafka", "topic.creation.groups=g\ntopic.creation.g.include=a"
	// The last line is the one whose effect is wanted. The files of TLS are tested with real servers.
	special := map[string][]string{
		"plugin.name": nil, "exactly.once.support": nil,
		"database.sslrootcert": nil, "database.sslcert": nil, "database.sslkey": nil, "database.sslpassword": nil, "database.sslfactory": nil,

		"database.iam.region":                             {"database.iam.enabled=true", "database.iam.region=eu-west-1"},
		"database.connection.factory.class":               {"database.connection.factory.class=io.debezium.connector.postgresql.connection.PostgresAwsIamConnectionFactory"},
		"slot.stream.params":                              {"slot.stream.params=origin=none"},
		"replica.identity.autoset.values":                 {"replica.identity.autoset.values=a:FULL"},
		"message.key.columns":                             {"message.key.columns=a:b"},
		truncateRule:                                      {"column.truncate.to.5.chars=a"},
		maskRule:                                          {"column.mask.with.5.chars=a"},
		hashRule:                                          {"column.mask.hash.MD5.with.salt.x=a"},
		hashRuleV2:                                        {"column.mask.hash.v2.MD5.with.salt.x=a"},
		"topic.creation.groups":                           {"topic.creation.g.include=a", "topic.creation.groups=g"},
		"topic.creation.<group>.include":                  {group, "topic.creation.g.include=b"},
		"topic.creation.<group>.exclude":                  {group, "topic.creation.g.exclude=b"},
		"topic.creation.<group>.partitions":               {group, "topic.creation.g.partitions=2"},
		"topic.creation.<group>.replication.factor":       {group, "topic.creation.g.replication.factor=2"},
		"topic.creation.<group>.<config>":                 {group, "topic.creation.g.retention.ms=2"},
		"snapshot.select.statement.overrides":             {"snapshot.select.statement.overrides.a.b=SELECT", "snapshot.select.statement.overrides=a.b"},
		"snapshot.select.statement.overrides.<table>":     {"snapshot.select.statement.overrides=a.b", "snapshot.select.statement.overrides.a.b=SELECT"},
		"signal.data.collection":                          {"signal.data.collection=a.b"},
		"signal.kafka.topic":                              {signals, "signal.kafka.topic=other"},
		"signal.kafka.groupId":                            {signals, "signal.kafka.groupId=other"},
		"signal.kafka.bootstrap.servers":                  {signals, "signal.kafka.bootstrap.servers=other:9092"},
		"errors.deadletterqueue.topic.name":               {"errors.tolerance=all", "errors.deadletterqueue.topic.name=other"},
		"errors.deadletterqueue.topic.replication.factor": {"errors.tolerance=all", "errors.deadletterqueue.topic.replication.factor=2"},

		"notification.enabled.channels": {"notification.enabled.channels=log"},
		"notification.sink.topic.name":  {"notification.enabled.channels=sink", "notification.sink.topic.name=a", "notification.sink.topic.name=b"},
	}
	for _, s := range sourceProperties {
		for _, row := range s.rows {
			lines, isSpecial := special[row.name]
			if row.support != isSupported || (isSpecial && lines == nil) {
				continue
			}
			t.Run(row.name, func(t *testing.T) {
				if line, ok := otherValue(row); !isSpecial {
					if lines = []string{line}; !ok {
						t.Fatal("this test needs a sample of the property")
					}
				}
				if cmp.Equal(sourceWith(t, lines[:len(lines)-1]...), sourceWith(t, lines...), sameSettings) {
					t.Errorf("%s changes nothing", lines[len(lines)-1])
				}
			})
		}
	}
}

func TestBadSourcePropertiesAreRefusedByName(t *testing.T) {
	for line, want := range map[string]string{
		"plugin.name=decoderbufs":                           `"decoderbufs" is not supported; use pgoutput`,
		"slot.name=My-Slot":                                 `"My-Slot" is not the name of a slot`,
		"slot.stream.params=binary=true":                    `"binary=true" is not supported`,
		"table.whitelist=a":                                 "is not supported: Debezium 2.0 renamed it",
		"table.exclude.list=a\ntable.include.list=b":        "cannot be set together with table.include.list",
		"table.include.list=*":                              `"*" is not a regular expression`,
		"skipped.operations=none,c":                         "none cannot stand beside",
		"message.key.columns=a:id,b:id":                     `"a:id,b:id" is not of the form`,
		"replica.identity.autoset.values=a:INDEX":           `"a:INDEX" is not of the form`,
		"column.truncate.to.x.chars=a":                      "the length in its name must be",
		"unavailable.value.placeholder=hex:0":               "hex: must be followed by",
		"signal.data.collection=signals":                    `"signals" is not of the form schema.table`,
		"signal.enabled.channels=source,file":               `"file" is not supported`,
		"topic.creation.default.partitions=0":               "cannot be 0",
		"topic.naming.strategy=com.example.Names":           "is not supported",
		"producer.override.partitioner.class=com.a.B":       "is not supported",
		"producer.override.compression.type=brotli":         `"brotli" is not supported`,
		"database.options=-c search_path":                   "a setting lacks its name or value",
		"value.converter=com.a.B\nvalue.converter.x=1":      `"com.a.B" is not supported`,
		"value.converter.schema.enable=false":               "unknown property; did you mean value.converter.schemas.enable?",
		"sasl.mechanism=GSSAPI\nsecurity.protocol=SASL_SSL": `"GSSAPI" is not supported`,
	} {
		_, err := parse("c", leastSource+line, Options{})
		key, _, _ := strings.Cut(line, "=")
		wantMistakes(t, err, "c:7: "+key+": "+want)
	}
}

func TestTopicsAreNamedAsDebeziumNamesThem(t *testing.T) {
	topics := sourceWith(t).Topics
	wantSame(t, topics.Table("Sales-EU", "Order Items é😀"), "shop.Sales-EU.Order_Items____")
	wantSame(t, len(topics.Table("public", strings.Repeat("x", 300))), 249)

	topics = sourceWith(t, "topic.delimiter=_", "offsets.storage.topic=own").Topics
	wantSame(t, []string{topics.Table("a", "b"), topics.Transaction, topics.Heartbeat, topics.Message},
		[]string{"shop_a_b", "shop_transaction", "__debezium-heartbeat_shop", "shop.message"})
	wantSame(t, topics.ConnectOffsets, []string{"own", "connect-offsets"})
}

func TestTheFirstMatchingTopicGroupInheritsOnlyCounts(t *testing.T) {
	topics := sourceWith(t, "topic.creation.groups=big, all", "topic.creation.default.partitions=3", "topic.creation.default.replication.factor=2",
		"topic.creation.default.cleanup.policy=Compact, Delete", "topic.creation.big.include=shop.big.*", "topic.creation.big.exclude=.*not",
		"topic.creation.big.partitions=12", "topic.creation.all.include=shop.*", "topic.creation.all.retention.ms=1").Topics
	for topic, want := range map[string]TopicCreation{
		"shop.big.a":   {12, 2, map[string]string{}},
		"shop.big.not": {3, 2, map[string]string{"retention.ms": "1"}},
		"SHOP.big.a":   {3, 2, map[string]string{"cleanup.policy": "compact,delete"}},
	} {
		got, err := topics.Creation(topic)
		wantSame(t, []any{got, err}, []any{want, nil})
	}
}

func TestCaptureCombinesItsListsAndAlwaysHasTheSignalTable(t *testing.T) {
	capture := sourceWith(t, "schema.exclude.list=audit", "table.include.list=.*\\\\.orders", `signal.data.collection=shop."My.Ops".signals`).Capture
	for name, want := range map[[2]string]bool{
		{"public", "Orders"}: true, {"public", "orders2"}: false, {"audit", "orders"}: false, {"pg_catalog", "orders"}: false, {"My.Ops", "signals"}: true,
	} {
		if got, err := capture.Table(name[0], name[1]); got != want || err != nil {
			t.Errorf("%v: captured is %t (%v)", name, got, err)
		}
	}
}

func TestPropertiesWithAGrammarOfTheirOwn(t *testing.T) {
	source := sourceWith(t, "database.initial.statements=SET a=1; SELECT ';;';", "unavailable.value.placeholder=hex:00fF",
		"replica.identity.autoset.values=a.b:full, (?:c|d).e : INDEX my_key", "message.key.columns=(?:a|b).c:x, y; d.e:z",
		"column.mask.hash.v2.sha256.with.salt.a.b=c", "flush.lsn.source=false",
		`snapshot.select.statement.overrides="A"."b c"`, `snapshot.select.statement.overrides.A.b\ c=SELECT 1`)
	wantSame(t, source.Database.InitialStatements, []string{"SET a=1", "SELECT ';'"})
	wantSame(t, source.Values.Placeholder, []byte{0, 255})
	wantSame(t, source.Publication.Identities, []IdentityRule{{&Pattern{source: "a.b"}, IdentityFull, ""}, {&Pattern{source: "(?:c|d).e"}, IdentityIndex, "my_key"}})
	wantSame(t, []int{len(source.Values.Keys[0].Columns), len(source.Values.Keys[1].Columns)}, []int{2, 1})
	hash := source.Values.Hashes[0]
	wantSame(t, []any{hash.Algorithm, string(hash.Salt), hash.V2}, []any{"SHA-256", "a.b", true})
	wantSame(t, source.Slot.Confirm, false)
	wantSame(t, source.Snapshot.Overrides, map[string]string{"A.b c": "SELECT 1"})
}

func TestWhatDebeziumImpliesIsImplied(t *testing.T) {
	wantSame(t, sourceWith(t, "lsn.flush.mode=connector_and_driver").Heartbeat.Interval, 10*time.Minute)

	const avro = "value.converter=" + avroConverter + "\nvalue.converter.schema.registry.url=http://registry"
	wantSame(t, sourceWith(t, avro).Values.FieldNames, AdjustAvro)
	byWorker := mustLoad(t, tempFile(t, "c", leastSource), Options{WorkerFile: tempFile(t, "w", avro)})
	wantSame(t, byWorker.Source.Values.FieldNames, AdjustNone)
}

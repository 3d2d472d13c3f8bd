package avro

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/integration/stack"
)

// javaJars has Debezium, Apache Avro and Apicurio's converter, which derives schemas with a copy of Confluent's code.
// Confluent's own is not in Maven Central.
func javaJars(t stack.T) string {
	return stack.Jars(t, "debezium-avro", "io.debezium:debezium-connector-postgres:"+stack.DebeziumVersion,
		"io.apicurio:apicurio-registry-utils-converter:2.6.13.Final")
}

var sharedWorker stack.Shared[*stack.Connect]

// worker returns a Kafka Connect worker that has that converter.
func worker(t *testing.T) *stack.Connect {
	t.Helper()
	stack.NeedJava(t)
	return sharedWorker.Get(t, func(t stack.T) *stack.Connect {
		plugin := filepath.Join(stack.TempDir(t), "debezium")
		stack.Check(t, "making the plugin", os.Mkdir(plugin, 0o755))
		jars, err := filepath.Glob(filepath.Join(javaJars(t), "*.jar"))
		stack.Check(t, "listing jars", err)
		workersOwn := regexp.MustCompile(`^(connect|kafka|slf4j)-`)
		for _, jar := range jars {
			if name := filepath.Base(jar); !workersOwn.MatchString(name) {
				stack.Check(t, "making the plugin", os.Symlink(jar, filepath.Join(plugin, name)))
			}
		}
		kafka, name := stack.SharedKafka(t), stack.UniqueName()
		t.Cleanup(func() { kafka.DeleteTopics(t, name) })
		return stack.StartConnect(t, kafka, stack.ConnectConfig{Properties: stack.Properties{
			"plugin.path": filepath.Dir(plugin), "plugin.discovery": "only_scan", "group.id": name,
			"config.storage.topic": name + "-configs",
			"offset.storage.topic": name + "-offsets", "offset.storage.partitions": "1",
			"status.storage.topic": name + "-status", "status.storage.partitions": "1",
		}})
	})
}

// startDebezium captures a database beside walpost. Its schemas have the same names, and its topics begin with "dbz.".
func startDebezium(t *testing.T, db *stack.Database, properties ...stack.Properties) {
	t.Helper()
	all := stack.Merge(properties...)
	worker(t).Create(t, db.Name, db.Connector(), onePartition, all, stack.Properties{
		"slot.name": db.Name + "_dbz", "publication.name": db.Name + "_dbz", "poll.interval.ms": "20",
		"transforms": strings.TrimPrefix(all["transforms"]+",aside", ","), "transforms.aside.type": "org.apache.kafka.connect.transforms.RegexRouter",
		"transforms.aside.regex": ".+", "transforms.aside.replacement": "dbz.$0",
	})
}

// readAvro returns the records' keys and values as Apache Avro reads them, less what differs between two connectors.
func readAvro(t *testing.T, records []*kgo.Record) (data []map[string]any) {
	t.Helper()
	var lines []string
	for _, record := range records {
		for _, part := range [][]byte{record.Key, record.Value} {
			if part != nil {
				lines = append(lines, base64.StdEncoding.EncodeToString(part))
			}
		}
	}
	decoder := json.NewDecoder(strings.NewReader(stack.RunCommand(t, "Apache Avro", exec.Command("java",
		"-XX:TieredStopAtLevel=1", "-cp", filepath.Join(javaJars(t), "*"), "testdata/ReadAvro.java",
		sharedRegistry(t).URL(), stack.WriteFile(t, "data", strings.Join(lines, "\n"))))))
	decoder.UseNumber()
	for range lines {
		var datum map[string]any
		stack.Check(t, "reading Apache Avro's output", decoder.Decode(&datum))
		source, _ := datum["source"].(map[string]any)
		for _, name := range []string{"ts_ms", "ts_us", "ts_ns", "version", "sequence", "lsn", "txId"} {
			delete(datum, name)
			delete(source, name)
		}
		data = append(data, datum)
	}
	return data
}

func TestAvroEqualsThatOfDebezium(t *testing.T) {
	t.Parallel()
	for name, modes := range map[string]stack.Properties{
		"default modes": {},
		"other modes": {
			"time.precision.mode": "connect", "decimal.handling.mode": "string", "binary.handling.mode": "hex",
			"interval.handling.mode": "string", "hstore.handling.mode": "map",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, kafka, registry := everyType(t), stack.SharedKafka(t), sharedRegistry(t)
			things, boundaries, heartbeats := db.Name+".public.things", db.Name+".transaction", "__debezium-heartbeat."+db.Name
			properties := stack.Merge(apicurio(registry), modes,
				stack.Properties{"provide.transaction.metadata": "true", "heartbeat.interval.ms": "1000"})
			startDebezium(t, db, properties)
			kafka.Read(t, "dbz."+things, 3)
			connect(t, db, properties)
			db.Exec(t, changeThings)

			theirs, ours := kafka.Read(t, "dbz."+things, 9), kafka.Read(t, things, 9)
			// A registry gives one id to one text, and an equal key goes to the same partition.
			for i, record := range ours {
				if !bytes.Equal(record.Key, theirs[i].Key) {
					t.Errorf("key %d is %x, and Debezium's is %x", i, record.Key, theirs[i].Key)
				}
			}
			for _, topic := range []string{things, boundaries, heartbeats} {
				theirs, ours := kafka.Read(t, "dbz."+topic, 1)[0], kafka.Read(t, topic, 1)[0]
				sameSchema(t, theirs.Key, ours.Key)
				sameSchema(t, theirs.Value, ours.Value)
			}
			data := readAvro(t, slices.Concat(theirs, ours))
			if diff := cmp.Diff(data[:len(data)/2], data[len(data)/2:]); diff != "" {
				t.Errorf("-Debezium +walpost:\n%s", diff)
			}

			end := kafka.Reader(t, boundaries).Until(t, func(r *kgo.Record) bool { return bytes.Contains(r.Value, []byte("public.things")) })
			counted := readAvro(t, end[len(end)-1:])[1]
			if want := map[string]any{"long": json.Number("5")}; counted["status"] != "END" || !cmp.Equal(counted["event_count"], want) {
				t.Errorf("the transaction ends with %v", counted)
			}
		})
	}
}

func sameSchema(t *testing.T, theirs, ours []byte) {
	t.Helper()
	if schemaID(theirs) == schemaID(ours) {
		return
	}
	text := func(data []byte) string {
		schema, err := registryClient(t).SchemaByID(t.Context(), schemaID(data))
		stack.Check(t, "reading a schema", err)
		return schema.Schema
	}
	t.Errorf("the schemas have different ids; -Debezium +walpost:\n%s", cmp.Diff(text(theirs), text(ours)))
}

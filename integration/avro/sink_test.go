package avro

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/integration/stack"
)

// awaitCopy waits until the target's things have the same text as the source's, in these columns.
func awaitCopy(t *testing.T, sink *stack.Process, source, target *stack.Database, columns string) {
	t.Helper()
	query := "SELECT " + columns + " FROM things ORDER BY id"
	want := source.Rows(t, query)
	sink.Eventually(t, func() error {
		got, err := target.TryRows(t, query)
		if diff := cmp.Diff(want, got); err == nil && diff != "" {
			err = fmt.Errorf("-source +target:\n%s", diff)
		}
		return err
	})
}

func TestAPipelineCarriesEveryTypeThroughAvro(t *testing.T) {
	t.Parallel()
	source, target, kafka := everyType(t), stack.NewDatabase(t), stack.SharedKafka(t)
	target.Exec(t, "CREATE EXTENSION hstore; CREATE EXTENSION ltree; CREATE EXTENSION citext")
	// JSON is YAML too.
	pipeline, err := json.Marshal(map[string]any{
		"name": source.Name, "kafka": kafka.Properties(),
		"source": stack.Merge(source.Connector(), onePartition, confluent(sharedRegistry(t).URL())),
		"sinks":  []stack.Properties{{"name": target.Name, "connection.url": target.URL(), "delete.mode": "hard"}},
	})
	stack.Check(t, "writing the pipeline", err)
	file := stack.WriteFile(t, "pipeline.yaml", string(pipeline))
	walpost := stack.StartWalpost(t, "run", file)
	walpost.AwaitLog(t, "snapshot finished")

	source.Exec(t, changeThings)
	source.Exec(t, "ALTER TABLE things ADD late numeric(5,1); UPDATE things SET late = 1.5, with_label = NULL WHERE id = 3")
	awaitCopy(t, walpost, source, target, stack.Value[string](t, source,
		"SELECT string_agg(quote_ident(attname), ',') FROM pg_attribute WHERE attrelid = 'things'::regclass AND attnum > 0"))

	stack.StartWalpost(t, "tail", file, "--from-beginning").AwaitLog(t, `update    public.things  id=3  region=eu  with_label="a \"b\" <é>" → NULL  late=NULL → 1.5`)
}

func TestConsumersReadTheAvroOfDebezium(t *testing.T) {
	t.Parallel()
	source, target, kafka := everyType(t), stack.NewDatabase(t), stack.SharedKafka(t)
	address, topic := sharedRegistry(t).URL(), "dbz."+source.Name+".public.things"
	// With this the converter registers each nested record as a schema of its own, to which the envelope's refers.
	startDebezium(t, source, apicurio(sharedRegistry(t), stack.Properties{"apicurio.registry.dereference-schema": "false"}))
	kafka.Read(t, topic, 3)
	source.Exec(t, changeThings)

	sink := stack.StartWalpost(t, "sink", stack.ConnectorFile(t, target.Name, kafka.Properties(), confluent(address),
		stack.Properties{"connection.url": target.URL(), "topics": topic, "delete.mode": "hard"}))
	awaitCopy(t, sink, source, target,
		"id, flag, small, big, single, wide, price, whole, exact, label, raw, uid, feeling, day, clock, stamp, instant, ints, texts, prices")

	var decoder envelope.Decoder
	var err error
	decoder.Values, err = consumer.Avro(address)
	stack.Check(t, "making a reader", err)
	decoder.Keys = decoder.Values
	reader, err := consumer.OpenKafka(t.Context(), consumer.KafkaConfig{Brokers: []string{kafka.Addr}, Topics: []string{topic}, Decoder: &decoder})
	stack.Check(t, "opening Kafka", err)
	defer reader.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var update string
	stack.Check(t, "reading", consumer.Runner{Source: reader}.Events(ctx, func(_ context.Context, e *envelope.Event) error {
		if e.Op == envelope.OpUpdate {
			update = fmt.Sprint(e.Key, ": ", strings.Join(e.Changed(), " "), ": ", e.After.Get("price"))
			cancel()
		}
		return nil
	}))
	if want := "id=1 region=eu: label ints: 1234.56"; update != want {
		t.Errorf("got %q, want %q", update, want)
	}
}

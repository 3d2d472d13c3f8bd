// Package sink tests the PostgreSQL sink and the consumer library on real servers.
package sink

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/kafka"
)

func TestMain(m *testing.M) { stack.Main(m) }

// rig is a target database and topics that the test itself writes, for orders and faults that a connector
// produces only by chance. Its topics are named after the target.
type rig struct {
	t      *testing.T
	target *stack.Database
	kafka  *stack.Kafka
	client *kgo.Client
	prefix string
	topics map[string]int32 // partitions by topic
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	target, broker := stack.NewDatabase(t), stack.SharedKafka(t)
	return &rig{
		t: t, target: target, kafka: broker, prefix: target.Name, topics: map[string]int32{},
		client: broker.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1)),
	}
}

func (r *rig) topic(table string) string { return r.prefix + ".public." + table }

func (r *rig) createTopic(name string, partitions int32) {
	if r.topics[name] == 0 {
		r.kafka.CreateTopic(r.t, name, partitions, nil)
		r.topics[name] = int32(len(r.ends(name))) // which also waits for the broker to have it
	}
}

// describe publishes a table's shape, and makes its topic. Columns are like "id integer"; that named id is the key.
func (r *rig) describe(table string, partitions int32, since uint64, columns ...string) {
	shape := &envelope.Table{Topic: r.topic(table), Schema: "public", Name: table, Since: version(since)}
	for _, column := range columns {
		name, typeName, _ := strings.Cut(column, " ")
		shape.Columns = append(shape.Columns, envelope.Column{Name: name, Type: typeName, Schema: &envelope.Schema{Type: envelope.String}})
		if name == "id" {
			shape.Key = []string{name}
		}
	}
	r.control(envelope.Control{Table: shape})
	r.createTopic(shape.Topic, partitions)
}

func (r *rig) control(c envelope.Control) {
	r.createTopic(envelope.ControlTopic(r.prefix), 1)
	c.Format = envelope.ControlFormat
	value, err := json.Marshal(c)
	stack.Check(r.t, "encoding a control record", err)
	r.produce(&kgo.Record{Topic: envelope.ControlTopic(r.prefix), Value: value})
}

// floor voids a table's rows below a version, at the present ends of its topic.
func (r *rig) floor(table string, at uint64, cause envelope.FloorCause) {
	floor := &envelope.Floor{Topic: r.topic(table), Schema: "public", Name: table, Version: version(at), Cause: cause, Ends: r.ends(r.topic(table))}
	r.control(envelope.Control{Floor: floor})
}

func (r *rig) ends(topic string) []int64 {
	var ends []int64
	stack.Eventually(r.t, func() (err error) {
		ends, err = kafka.EndOffsets(r.t.Context(), r.client, topic)
		return err
	})
	return ends
}

func (r *rig) produce(records ...*kgo.Record) {
	r.t.Helper()
	stack.Check(r.t, "producing", r.client.ProduceSync(r.t.Context(), records...).FirstErr())
}

func version(n uint64) envelope.Version { return envelope.Version{Commit: n, Change: n} }

// event is a change to the row with an id. Its row has the other columns as JSON members, such as `"n":1`.
type event struct {
	// op is an envelope's, or 0 for a tombstone.
	op  byte
	id  int
	at  uint64
	row string
	// sequence replaces the one made from at.
	sequence string
	headers  map[string]string
}

func (r *rig) record(table string, e event) *kgo.Record {
	topic := r.topic(table)
	record := &kgo.Record{Topic: topic, Partition: int32(e.id) % r.topics[topic], Key: fmt.Appendf(nil, `{"id":%d}`, e.id)}
	for key, value := range e.headers {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
	}
	sequence, _ := version(e.at).MarshalText()
	if e.sequence != "" {
		sequence = []byte(e.sequence)
	}
	if e.op == 0 {
		if e.at != 0 {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: envelope.HeaderVersion, Value: sequence})
		}
		return record
	}
	after := strings.TrimSuffix(fmt.Sprintf(`{"id":%d,%s`, e.id, e.row), ",") + "}"
	if e.op == 'd' || e.op == 't' {
		after = "null"
	}
	record.Value = fmt.Appendf(nil, `{"before":null,"after":%s,"source":{"name":%q,"ts_ms":1700000000000,"sequence":%q,"schema":"public","table":%q},"op":"%c"}`,
		after, r.prefix, sequence, table, e.op)
	return record
}

func (r *rig) send(table string, events ...event) {
	r.t.Helper()
	records := make([]*kgo.Record, len(events))
	for i, e := range events {
		records[i] = r.record(table, e)
	}
	r.produce(records...)
}

// start runs a sink of the rig's topics. Properties are like "delete.mode=hard".
func (r *rig) start(properties ...string) *stack.Process {
	return startSink(r.t, r.target, r.prefix, properties...)
}

func startSink(t *testing.T, target *stack.Database, prefix string, properties ...string) *stack.Process {
	own := stack.Merge(stack.SharedKafka(t).Properties(), stack.Properties{
		"connection.url": target.URL(), "topics.regex": prefix + `\.public\..*`, "consumer.override.session.timeout.ms": "6000",
	}, propertiesOf(properties))
	return stack.StartWalpost(t, "sink", stack.ConnectorFile(t, target.Name, own))
}

func propertiesOf(pairs []string) stack.Properties {
	properties := stack.Properties{}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		properties[key] = value
	}
	return properties
}

// drain waits until the sink has committed all that a table's topic holds now.
func (r *rig) drain(sink *stack.Process, table string) {
	r.t.Helper()
	var want []string
	for _, end := range r.ends(r.topic(table)) {
		want = append(want, strconv.FormatInt(end, 10))
	}
	awaitRows(r.t, sink, r.target, "SELECT next_offset FROM walpost.positions WHERE topic = '"+r.topic(table)+"' ORDER BY partition", want...)
}

// expect waits for the sink to drain a table's topic, and then compares a query's rows.
func (r *rig) expect(sink *stack.Process, table, sql string, want ...string) {
	r.t.Helper()
	r.drain(sink, table)
	checkRows(r.t, r.target, sql, want...)
}

func checkRows(t *testing.T, db *stack.Database, sql string, want ...string) {
	t.Helper()
	if got := db.Rows(t, sql); !slices.Equal(got, want) {
		t.Fatalf("%s (-want +got):\n%s", sql, cmp.Diff(want, got))
	}
}

func awaitRows(t *testing.T, sink *stack.Process, db *stack.Database, sql string, want ...string) {
	t.Helper()
	sink.Eventually(t, func() error {
		got, err := db.TryRows(t, sql)
		if err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("%s (-want +got):\n%s", sql, cmp.Diff(want, got))
		}
		return err
	})
}

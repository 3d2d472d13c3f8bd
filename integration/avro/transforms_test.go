package avro

import (
	"bytes"
	"slices"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

const kafkas = "org.apache.kafka.connect.transforms."

func TestTransformedAvroEqualsThatOfDebezium(t *testing.T) {
	t.Parallel()
	db, kafka := stack.NewDatabase(t), stack.SharedKafka(t)
	db.Exec(t, `CREATE TABLE orders (id int PRIMARY KEY, card text, n bigint DEFAULT 3, total numeric(8,2), bare numeric, at timestamp(3));
		CREATE TABLE outbox (id int PRIMARY KEY, aggregatetype text, aggregateid text NOT NULL, payload jsonb);
		INSERT INTO orders VALUES (1, '4111', 5, 1.50, 2.5, '2024-01-02 03:04:05.678')`)
	chain := stack.Merge(apicurio(sharedRegistry(t), stack.Properties{"ignore.default.for.nullables": "false"}), stack.Properties{
		"transforms": "outbox,unwrap,mask,cast,at,flat,key", "predicates": "outbox,orders",
		"predicates.outbox.type": kafkas + "predicates.TopicNameMatches", "predicates.outbox.pattern": ".*outbox",
		"predicates.orders.type": kafkas + "predicates.TopicNameMatches", "predicates.orders.pattern": ".*orders",

		"transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter", "transforms.outbox.predicate": "outbox",
		"transforms.outbox.route.topic.replacement": db.Name + ".$1", "transforms.outbox.table.expand.json.payload": "true",
		"transforms.outbox.table.fields.additional.placement": "id:envelope",

		"transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState", "transforms.unwrap.add.fields": "op,table",
		"transforms.unwrap.delete.tombstone.handling.mode": "rewrite",
		"transforms.mask.type":                             kafkas + "MaskField$Value", "transforms.mask.fields": "card",
		"transforms.cast.type": kafkas + "Cast$Value", "transforms.cast.spec": "n:int16",
		"transforms.at.type": kafkas + "TimestampConverter$Value", "transforms.at.field": "at", "transforms.at.target.type": "Timestamp",
		"transforms.flat.type": kafkas + "Flatten$Value", "transforms.flat.delimiter": "_", "transforms.flat.predicate": "orders",
		"transforms.key.type": kafkas + "InsertField$Key", "transforms.key.topic.field": "topic", "transforms.key.predicate": "orders",
	})
	startDebezium(t, db, chain)
	kafka.Read(t, "dbz."+db.Name+".public.orders", 1)
	connect(t, db, chain)
	db.Exec(t, `INSERT INTO orders (id) VALUES (2); DELETE FROM orders WHERE id = 1;
		INSERT INTO outbox VALUES (1, 'event', 'k', '{"a": 1, "lines": [{"sku": "x", "price": 1.5}], "to": {"city": "Oslo"}}')`)

	sameRecords(t, db.Name+".public.orders", 3)
	sameRecords(t, db.Name+".event", 1)
}

// sameRecords compares a topic with Debezium's. A registry gives one id to one schema, so equal bytes mean equal schemas too.
func sameRecords(t *testing.T, topic string, count int) {
	t.Helper()
	kafka := stack.SharedKafka(t)
	theirs := kafka.Read(t, "dbz."+topic, count)
	for i, ours := range kafka.Read(t, topic, count) {
		for part, data := range map[string][2][]byte{"key": {theirs[i].Key, ours.Key}, "value": {theirs[i].Value, ours.Value}} {
			if bytes.Equal(data[0], data[1]) {
				continue
			}
			if t.Errorf("%s %d of %s is %x, and Debezium's is %x", part, i, topic, data[1], data[0]); data[0] != nil && data[1] != nil {
				sameSchema(t, data[0], data[1])
			}
		}
	}
}

// bareTables are outboxes whose keys and payloads are each a string or bytes, required or optional.
const bareTables = `
	CREATE TABLE texts (id int PRIMARY KEY, aggregatetype text DEFAULT 'texts', aggregateid text NOT NULL, payload jsonb);
	CREATE TABLE blobs (id int PRIMARY KEY, aggregatetype text DEFAULT 'blobs', aggregateid bytea, payload bytea NOT NULL);
	CREATE TABLE files (name bytea PRIMARY KEY, title text NOT NULL);
	INSERT INTO files VALUES ('one', 'é')`

const bareRows = `
	INSERT INTO texts (id, aggregateid, payload) VALUES (1, 'k', '{"a": 1}'), (2, '', NULL);
	INSERT INTO blobs (id, aggregateid, payload) VALUES (1, 'k', '\x00ff'), (2, NULL, '')`

// bareChain routes the outboxes, and leaves one field of the key and of the value of files.
func bareChain(db *stack.Database) stack.Properties {
	return stack.Properties{
		"transforms": "outbox,unwrap,key,value", "predicates": "files",
		"predicates.files.type": kafkas + "predicates.TopicNameMatches", "predicates.files.pattern": ".*files",

		"transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter", "transforms.outbox.route.topic.replacement": db.Name + ".$1",
		"transforms.outbox.predicate": "files", "transforms.outbox.negate": "true",

		"transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState", "transforms.unwrap.predicate": "files",
		"transforms.key.type": kafkas + "ExtractField$Key", "transforms.key.field": "name", "transforms.key.predicate": "files",
		"transforms.value.type": kafkas + "ExtractField$Value", "transforms.value.field": "title", "transforms.value.predicate": "files",
	}
}

func TestBareStringsAndBytesEqualThoseOfDebezium(t *testing.T) {
	t.Parallel()
	db := stack.NewDatabase(t)
	db.Exec(t, bareTables)
	chain := stack.Merge(apicurio(sharedRegistry(t)), bareChain(db))
	startDebezium(t, db, chain)
	stack.SharedKafka(t).Read(t, "dbz."+db.Name+".public.files", 1)
	connect(t, db, chain)
	db.Exec(t, bareRows)

	sameRecords(t, db.Name+".public.files", 1)
	sameRecords(t, db.Name+".texts", 2)
	sameRecords(t, db.Name+".blobs", 2)
}

// Confluent's serializer writes a datum of the schema "bytes" as it is, and any other in Avro's encoding.
func TestBareBytesHaveNoLengthUnderConfluentsConverter(t *testing.T) {
	t.Parallel()
	db, kafka := stack.NewDatabase(t), stack.SharedKafka(t)
	db.Exec(t, bareTables)
	connect(t, db, confluent(sharedRegistry(t).URL()), bareChain(db))
	db.Exec(t, bareRows)

	var got []string
	for _, record := range slices.Concat(kafka.Read(t, db.Name+".public.files", 1), kafka.Read(t, db.Name+".blobs", 2)) {
		for _, data := range [][]byte{record.Key, record.Value} {
			if data == nil {
				got = append(got, "null")
				continue
			}
			schema, err := registryClient(t).SchemaByID(t.Context(), schemaID(data))
			stack.Check(t, "reading a schema", err)
			got = append(got, schema.Schema+" "+string(data[5:]))
		}
	}
	want := []string{`"bytes" one`, "\"string\" \x04é", `["null","bytes"] ` + "\x02\x02k", "\"bytes\" \x00\xff", "null", `"bytes" `}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

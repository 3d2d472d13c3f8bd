package avro

import (
	"bytes"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

func TestTransformedAvroEqualsThatOfDebezium(t *testing.T) {
	t.Parallel()
	db, kafka := stack.NewDatabase(t), stack.SharedKafka(t)
	db.Exec(t, `CREATE TABLE orders (id int PRIMARY KEY, card text, n bigint DEFAULT 3, total numeric(8,2), bare numeric, at timestamp(3));
		CREATE TABLE outbox (id int PRIMARY KEY, aggregatetype text, aggregateid text NOT NULL, payload jsonb);
		INSERT INTO orders VALUES (1, '4111', 5, 1.50, 2.5, '2024-01-02 03:04:05.678')`)
	const kafkas = "org.apache.kafka.connect.transforms."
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

	// A registry gives one id to one schema, so equal bytes mean equal schemas too.
	for topic, count := range map[string]int{db.Name + ".public.orders": 3, db.Name + ".event": 1} {
		theirs := kafka.Read(t, "dbz."+topic, count)
		for i, ours := range kafka.Read(t, topic, count) {
			if !bytes.Equal(ours.Key, theirs[i].Key) || !bytes.Equal(ours.Value, theirs[i].Value) {
				t.Errorf("record %d of %s is %x: %x, and Debezium's is %x: %x", i, topic, ours.Key, ours.Value, theirs[i].Key, theirs[i].Value)
				sameSchema(t, theirs[i].Key, ours.Key)
				sameSchema(t, theirs[i].Value, ours.Value)
			}
		}
	}
}

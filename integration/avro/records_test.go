package avro

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

func TestApacheAvroReadsEveryKindOfRecord(t *testing.T) {
	t.Parallel()
	db, kafka := everyType(t), stack.SharedKafka(t)
	db.Exec(t, `
		CREATE TABLE files (id int PRIMARY KEY, body text, sizes int[], seen bool);
		ALTER TABLE files ALTER body SET STORAGE EXTERNAL, ALTER sizes SET STORAGE EXTERNAL;
		INSERT INTO files VALUES (1, repeat('x', 9000), array_fill(7, ARRAY[9000]), false);
		CREATE TABLE visits (page text);
		ALTER TABLE visits REPLICA IDENTITY FULL`)
	connect(t, db, confluent(sharedRegistry(t).URL()), stack.Properties{
		"time.precision.mode": "structured", "unavailable.value.handling.mode": "placeholder", "skipped.operations": "none",
		"notification.enabled.channels": "sink", "notification.sink.topic.name": db.Name + ".notifications",
	})
	db.Exec(t, `
		UPDATE files SET seen = true;
		INSERT INTO visits VALUES ('/');
		TRUNCATE visits;
		SELECT pg_logical_emit_message(true, 'audit', 'hello')`)

	text, err := json.Marshal(readAvro(t, slices.Concat(
		kafka.Read(t, db.Name+".public.things", 3), kafka.Read(t, db.Name+".public.files", 2), kafka.Read(t, db.Name+".public.visits", 2),
		kafka.Read(t, db.Name+".message", 1), kafka.Read(t, db.Name+".notifications", 1),
	)))
	stack.Check(t, "printing the records", err)
	for kind, want := range map[string]string{
		"structured date": `"year":{"int":2024}`,
		"placeholder":     `"body":{"string":"__debezium_unavailable_value"}`,
		"keyless row":     `"page":{"string":"/"}`,
		"truncate":        `"op":"t"`,
		"message":         `"content":{"bytes":"hello"}`,
		"notification":    `"aggregate_type":"Initial Snapshot"`,
	} {
		if !strings.Contains(string(text), want) {
			t.Errorf("no %s, %s, in %.3000s", kind, want, text)
		}
	}
}

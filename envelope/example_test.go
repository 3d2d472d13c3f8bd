package envelope_test

import (
	"context"
	"fmt"
	"log"

	"github.com/walpost/walpost/envelope"
)

func decodeExample(value string) *envelope.Event {
	event := &envelope.Event{Record: envelope.Record{Key: []byte(`{"id":1}`), Value: []byte(value)}}
	if err := new(envelope.Decoder).Decode(context.Background(), event); err != nil {
		log.Fatal(err)
	}
	return event
}

func ExampleDecoder() {
	event := envelope.Event{Record: envelope.Record{Value: []byte(`{
		"schema": {"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": [
			{"field": "total", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
			{"field": "due", "type": "int32", "name": "io.debezium.time.Date"}]}]},
		"payload": {"op": "c", "after": {"total": "BOI=", "due": 19782}, "source": {"schema": "public", "table": "orders"}}}`)}}
	var decoder envelope.Decoder
	if err := decoder.Decode(context.Background(), &event); err != nil {
		log.Fatal(err)
	}
	due, err := event.After.Get("due").Time()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(event.Table(), event.After.Get("total"), due.Format("2 January 2006"))
	// Output: public.orders 12.50 29 February 2024
}

func ExampleEvent_Changelog() {
	event := decodeExample(`{"op": "u", "before": {"id": 1, "status": "new"}, "after": {"id": 1, "status": "paid"}, "source": {}}`)
	fmt.Println(event.Changed())
	for kind, row := range event.Changelog() {
		fmt.Println(kind, row)
	}
	// Output:
	// [status]
	// -U id=1 status=new
	// +U id=1 status=paid
}

func ExampleValue_Unchanged() {
	event := decodeExample(`{"op": "u", "after": {"id": 1, "note": null, "contract": "__debezium_unavailable_value"}, "source": {}}`)
	for name, value := range event.After.All() {
		switch {
		case value.Unchanged():
			fmt.Println("keep", name)
		case value.IsNull():
			fmt.Println("clear", name)
		default:
			fmt.Println("set", name, "to", value)
		}
	}
	// Output:
	// set id to 1
	// clear note
	// keep contract
}

package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/envelope"
)

// eventsOf returns a line of text for each event that a source has before it ends or fails.
func eventsOf(t *testing.T, source consumer.Source) (events []string, err error) {
	err = consumer.Runner{Source: source}.Events(t.Context(), func(_ context.Context, e *envelope.Event) error {
		events = append(events, fmt.Sprintf("%s %s %s %d", e.Op, e.Table(), e.Key, e.Version.Change))
		return nil
	})
	return events, err
}

const (
	quotedInsert = `{"topic":"shop.public.orders","partition":2,"offset":7,"tstype":"create","ts":1700000000000,"broker":1,` +
		`"key":"{\"id\":1}","payload":"{\"after\":{\"id\":1},\"source\":{\"schema\":\"public\",\"table\":\"orders\",\"lsn\":5},\"op\":\"c\"}"}`
	listedTombstone = `{"topic":"shop.public.orders","headers":["__walpost.version","[\"8\",\"9\"]"],"key":"{\"id\":2}","payload":null}`
	mappedTombstone = `{"topic":"shop.public.orders","headers":{"__walpost.version":"[\"8\",\"10\"]"},"key":{"id":3},"payload":null}`
	heartbeat       = `{"topic":"__debezium-heartbeat.shop","key":{"serverName":"shop"},"payload":{"ts_ms":1}}`
)

func TestLinesAreReadAsPeopleSaveThem(t *testing.T) {
	deleted := `{"topic":"shop.public.orders","key":{"id":4},"payload":null}`
	text := "\uFEFF" + strings.Join([]string{
		quotedInsert, "", listedTombstone, heartbeat, "  " + mappedTombstone, linesOf(change{"d", "orders", 4, 1}), deleted,
	}, "\r\n")
	want := []string{"c public.orders id=1 5", "d public.orders id=2 9", "d public.orders id=3 10", "d public.orders id=4 0"}
	for _, input := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
		if got, err := eventsOf(t, consumer.NewLines(input)); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestABadLineIsNamedAfterTheEventsBeforeIt(t *testing.T) {
	for rest, want := range map[io.Reader]string{
		strings.NewReader("% Reached end of topic"):           "line 2: not a record as kcat -J prints it",
		strings.NewReader(`{"op":"c"}`):                       "line 2: not a record as kcat -J prints it: it needs a topic and a payload",
		strings.NewReader(`{"topic":"t","payload":{"id":1}}`): "line 2: the value: it is not a Debezium envelope",
		strings.NewReader(quotedInsert[:99]):                  "line 2: not a record",
		iotest.ErrReader(errors.New("disk gone")):             "line 2: disk gone",
	} {
		got, err := eventsOf(t, consumer.NewLines(io.MultiReader(strings.NewReader(quotedInsert+"\n"), rest)))
		if len(got) != 1 || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %q and %v, want one event and %q", got, err, want)
		}
	}
}

func TestLinesFollowAPipe(t *testing.T) {
	reader, writer := io.Pipe()
	go fmt.Fprintln(writer, quotedInsert)
	batch, err := consumer.NewLines(reader).Read(t.Context())
	want := envelope.Position{Topic: "shop.public.orders", Partition: 2, Offset: 8}
	if err != nil || len(batch.Events) != 1 || !slices.Equal(batch.Next, []envelope.Position{want}) {
		t.Errorf("got %+v, %v", batch, err)
	}
}

// FuzzLines checks that no input panics, and that transactions divide exactly the events that there are without them.
func FuzzLines(f *testing.F) {
	f.Add(strings.Join([]string{quotedInsert, listedTombstone, mappedTombstone, heartbeat}, "\n"))
	f.Add(linesOf(change{"c", "orders", 1, 8}, change{"t", "items", 0, 7}, change{"r", "orders", 2, 8}))
	f.Add(`{"topic":"__walpost-control.shop","payload":{"format":1,"table":{"topic":"shop.public.orders","schema":"public","name":"orders",` +
		`"since":"[\"0\",\"0\"]","columns":[{"name":"id","type":"integer","schema":{"type":"int32"}}],"key":["id"]}}}` + "\n" + quotedInsert)
	f.Fuzz(func(t *testing.T, text string) {
		events, looseErr := eventsOf(t, consumer.NewLines(strings.NewReader(text)))
		source, assembled := consumer.NewLines(strings.NewReader(text)), 0
		source.Transactions = true
		err := consumer.Runner{Source: source}.Transactions(t.Context(), func(_ context.Context, tx *envelope.Transaction) error {
			assembled += len(tx.Events)
			return nil
		})
		if (err == nil) != (looseErr == nil) || err == nil && assembled != len(events) {
			t.Errorf("%d events and %v, but in transactions %d and %v", len(events), looseErr, assembled, err)
		}
	})
}

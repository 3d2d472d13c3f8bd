package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/envelope"
)

// recorded returns a source of two transactions, in the form that `kcat -C -J` prints.
func recorded() *consumer.Lines {
	return consumer.NewLines(strings.NewReader(`
{"topic":"shop.public.orders","offset":0,"key":{"id":1},"payload":{"op":"c","after":{"id":1,"status":"new"},"source":{"schema":"public","table":"orders","txId":7,"lsn":100}}}
{"topic":"shop.public.orders","offset":1,"key":{"id":1},"payload":{"op":"u","after":{"id":1,"status":"paid"},"source":{"schema":"public","table":"orders","txId":8,"lsn":300}}}
{"topic":"shop.public.items","offset":0,"key":{"id":5},"payload":{"op":"c","after":{"id":5,"order_id":1},"source":{"schema":"public","table":"items","txId":7,"lsn":200}}}
`))
}

func Example() {
	runner := consumer.Runner{Source: recorded()}
	err := runner.Events(context.Background(), func(_ context.Context, event *envelope.Event) error {
		fmt.Println(event.Op, event.Table(), event.After)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// c public.orders id=1 status=new
	// u public.orders id=1 status=paid
	// c public.items id=5 order_id=1
}

func ExampleOpenKafka() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	source, err := consumer.OpenKafka(ctx, consumer.KafkaConfig{
		Brokers: []string{"localhost:9092"},
		Topics:  []string{"shop.public.orders"},
		Group:   "mailer",
	})
	if err != nil {
		log.Print(err)
		return
	}
	defer source.Close()

	runner := consumer.Runner{Source: source, Order: consumer.PerKey}
	err = runner.Events(ctx, func(_ context.Context, event *envelope.Event) error {
		fmt.Println(event.Key, event.Changed())
		return nil
	})
	if err != nil {
		log.Print(err)
	}
}

func ExampleRunner_Transactions() {
	source := recorded()
	source.Transactions = true // With Kafka, set TransactionTopic.
	err := consumer.Runner{Source: source}.Transactions(context.Background(), func(_ context.Context, tx *envelope.Transaction) error {
		fmt.Println("transaction", tx.XID)
		for _, event := range tx.Events {
			fmt.Println("-", event.Op, event.Table(), event.Key)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// transaction 7
	// - c public.orders id=1
	// - c public.items id=5
	// transaction 8
	// - u public.orders id=1
}

func ExampleChain() {
	paidOrder := func(_ context.Context, event *envelope.Event) (int64, error) {
		if event.After.Get("status").String() != "paid" {
			return 0, consumer.ErrSkipped
		}
		return event.Key.Get("id").Int64()
	}
	ship := func(_ context.Context, id int64) error {
		fmt.Println("shipping order", id)
		return nil
	}
	thank := func(_ context.Context, id int64) error {
		fmt.Println("thanking for order", id)
		return nil
	}
	err := consumer.Runner{Source: recorded()}.Events(context.Background(), consumer.ByTable(map[string]consumer.Processor[*envelope.Event]{
		"public.orders": consumer.Chain(paidOrder, consumer.FanOut(ship, thank)),
	}))
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// shipping order 1
	// thanking for order 1
}

func ExampleRetry() {
	runner := consumer.Runner{Source: recorded(), MaxRetries: 1}
	runner.Observer.Processed = func(result error, _ time.Duration) { fmt.Println("result:", result) }
	err := runner.Events(context.Background(), consumer.Named("index", func(context.Context, *envelope.Event) error {
		return consumer.Retry(errors.New("the search engine is down"))
	}))
	if failure, ok := errors.AsType[*consumer.Failure](err); ok {
		fmt.Println("gave up on", failure.Processor)
	}
	// Output:
	// result: index: the search engine is down
	// result: index: the search engine is down
	// gave up on index
}

// Command invalidator keeps a cache honest: whenever an order changes, it deletes the key order:{id} from Redis or Valkey.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/envelope"
)

var (
	brokers = flag.String("brokers", "localhost:9092", "Kafka's bootstrap servers")
	topic   = flag.String("topic", "shop.public.orders", "the topic of the orders")
	address = flag.String("redis", "localhost:6379", "the cache's address")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	source, err := consumer.OpenKafka(ctx, consumer.KafkaConfig{
		Brokers: strings.Split(*brokers, ","),
		Topics:  []string{*topic},
		Group:   "invalidator." + *topic, // A restart carries on, and further copies share the partitions.
	})
	if err != nil {
		return err
	}
	defer source.Close()

	cache := redis.NewClient(&redis.Options{Addr: *address})
	// Deleting a key twice does no harm, so neither order nor repeats matter.
	runner := consumer.Runner{Source: source, Order: consumer.Unordered}
	return runner.Events(ctx, func(ctx context.Context, event *envelope.Event) error {
		id, err := event.Key.Get("id").Text()
		if err != nil {
			return err
		}
		// While the cache is down, the runner tries again and the position stays where it is.
		return consumer.Retry(cache.Del(ctx, "order:"+id).Err())
	})
}

package sink

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/integration/stack"
)

// capturedOrders returns a database whose connector is running, and the topic of its three orders.
func capturedOrders(t *testing.T) (*stack.Database, string) {
	db := stack.NewDatabase(t)
	db.Exec(t, "CREATE TABLE orders (id int PRIMARY KEY, total numeric(12,2), note text); INSERT INTO orders SELECT generate_series(1, 3)")
	file := stack.ConnectorFile(t, db.Name, db.Connector(), stack.SharedKafka(t).Properties(), stack.Properties{
		"value.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter.schemas.enable": "false",
		"provide.transaction.metadata":      "true",
		"topic.creation.default.partitions": "3", "topic.creation.default.replication.factor": "1",
	})
	stack.StartWalpost(t, "connect", file).AwaitLog(t, "snapshot finished")
	return db, db.Name + ".public.orders"
}

func TestTheInvalidatorDeletesTheKeysOfChangedOrders(t *testing.T) {
	t.Parallel()
	server, program := stack.StartRedis(t), filepath.Join(stack.TempDir(t), "invalidator")
	stack.RunCommand(t, "go build", exec.Command("go", "build", "-o", program, "../../consumer/examples/invalidator"))
	db, topic := capturedOrders(t)
	link := stack.NewProxy(t, server.Addr)
	start := func() *stack.Process {
		return stack.StartProcess(t, "invalidator", exec.Command(program, "-brokers", stack.SharedKafka(t).Addr, "-topic", topic, "-redis", link.Addr))
	}
	cache := redis.NewClient(&redis.Options{Addr: server.Addr})
	t.Cleanup(func() { stack.Check(t, "closing the cache", cache.Close()) })
	fill := func() {
		stack.Check(t, "filling the cache", cache.MSet(t.Context(), "order:1", 1, "order:2", 2, "order:3", 3, "order:4", 4).Err())
	}
	await := func(invalidator *stack.Process, want ...string) {
		t.Helper()
		invalidator.Eventually(t, func() error {
			keys, err := cache.Keys(t.Context(), "*").Result()
			if slices.Sort(keys); err == nil && !slices.Equal(keys, want) {
				err = fmt.Errorf("the cache has %v, want %v", keys, want)
			}
			return err
		})
	}

	fill()
	invalidator := start()
	await(invalidator, "order:4")
	fill()
	db.Exec(t, "DELETE FROM orders WHERE id = 1")
	await(invalidator, "order:2", "order:3", "order:4")

	// A change that it could not act on before it stopped is still to do afterwards, and the earlier ones are not.
	link.Refuse()
	db.Exec(t, "UPDATE orders SET id = 4 WHERE id = 2")
	stack.SharedKafka(t).Read(t, topic, 8)
	if status := invalidator.Stop(t); status != 0 {
		t.Errorf("exit status %d after SIGTERM", status)
	}
	link.Restore()
	await(start(), "order:3")
}

func TestWhatKcatPrintsReplaysAsTypedTransactions(t *testing.T) {
	t.Parallel()
	db, topic := capturedOrders(t)
	kafka := stack.SharedKafka(t)
	db.Exec(t, `UPDATE orders SET total = 1.5, note = E'"é"\n🐘' WHERE id = 3; DELETE FROM orders WHERE id = 1; INSERT INTO orders VALUES (4)`)
	db.Exec(t, "UPDATE orders SET total = -2 WHERE id = 2")
	kafka.Read(t, topic, 8)

	source := consumer.NewLines(strings.NewReader(kafka.Kcat(t, envelope.ControlTopic(db.Name), topic)))
	source.Transactions = true
	var got [][]string
	err := consumer.Runner{Source: source}.Transactions(t.Context(), func(_ context.Context, tx *envelope.Transaction) error {
		var events []string
		for _, e := range tx.Events {
			events = append(events, fmt.Sprintf("%s %s: %s", e.Op, e.Key, e.After))
		}
		if tx.XID == 0 {
			slices.Sort(events)
		}
		got = append(got, events)
		return nil
	})
	want := [][]string{
		{"r id=1: id=1 total=NULL note=NULL", "r id=2: id=2 total=NULL note=NULL", "r id=3: id=3 total=NULL note=NULL"},
		{"u id=3: id=3 total=1.50 note=\"é\"\n🐘", "d id=1: ", "c id=4: id=4 total=NULL note=NULL"},
		{"u id=2: id=2 total=-2.00 note=NULL"},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v: %s", err, diff)
	}
}

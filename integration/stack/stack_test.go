package stack_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { stack.Main(m) }

func TestPrivatePostgresKeepsItsDataThroughACrash(t *testing.T) {
	t.Parallel()
	server := stack.StartPostgres(t, stack.PostgresConfig{Settings: stack.Properties{"work_mem": "7MB"}})
	db := server.NewDatabase(t)
	db.Exec(t, "CREATE TABLE kept AS SELECT 1 AS id, NULL::text AS absent, '' AS empty")
	server.Freeze(t)
	server.Kill(t)
	server.Start(t)
	got := db.Rows(t, "SELECT *, current_setting('work_mem') FROM kept")
	if want := []string{"1|NULL||7MB"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReaderPassesOverAbortedRecordsToTheEnd(t *testing.T) {
	t.Parallel()
	kafka, topic := stack.SharedKafka(t), stack.NewDatabase(t).Name
	kafka.CreateTopic(t, topic, 1, nil)
	producer := kafka.Client(t, kgo.TransactionalID(topic), kgo.DefaultProduceTopic(topic))
	for _, value := range []string{"aborted", "committed", "aborted"} {
		stack.Check(t, "begin", producer.BeginTransaction())
		stack.Check(t, "produce", producer.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
		stack.Check(t, "end", producer.EndTransaction(t.Context(), value == "committed"))
	}
	if records := kafka.ReadAll(t, topic); len(records) != 1 || string(records[0].Value) != "committed" {
		t.Errorf("got %d records, want only the committed one", len(records))
	}
}

func TestKafkaProxyAdvertisesItself(t *testing.T) {
	t.Parallel()
	proxy := stack.SharedKafka(t).Proxy(t)
	through := stack.Kafka{Server: proxy.Server}
	metadata, err := through.Admin(t).BrokerMetadata(t.Context())
	stack.Check(t, "asking for the brokers", err)
	if got := strconv.Itoa(int(metadata.Brokers[0].Port)); got != proxy.Port() {
		t.Errorf("the broker is advertised on port %s, want the proxy's %s", got, proxy.Port())
	}
}

func TestProxyHoldsRepliesOfRequestsThatTookEffect(t *testing.T) {
	t.Parallel()
	db := stack.NewDatabase(t)
	proxy := stack.NewProxy(t, db.Server.Addr)
	through := stack.Postgres{Server: proxy.Server}
	conn := through.Database(db.Name).Conn(t)

	proxy.HoldReplies()
	outcome := make(chan error, 1)
	go func() {
		_, err := conn.Exec(context.Background(), "CREATE TABLE made ()")
		outcome <- err
	}()
	db.Await(t, "SELECT to_regclass('made') IS NOT NULL")
	proxy.Cut()
	if <-outcome == nil {
		t.Error("the client got an answer")
	}
	proxy.Restore()
	through.Database(db.Name).Exec(t, "DROP TABLE made")
}

func TestScriptCleansUpAfterAFailure(t *testing.T) {
	t.Parallel()
	var steps []string
	err := stack.Run(t.Context(), func(s *stack.Script) {
		s.Cleanup(func() { steps = append(steps, "outer") })
		s.Cleanup(func() { steps = append(steps, "inner") })
		stack.Check(s, "working", errors.New("broken"))
		steps = append(steps, "went on")
	})
	if err == nil || err.Error() != "working: broken" || !slices.Equal(steps, []string{"inner", "outer"}) {
		t.Errorf("got error %v after steps %q", err, steps)
	}
}

package worker_test

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walpost/walpost/integration/stack"
)

func TestConnectorsAndTheirStatesSurviveARestart(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	w := startWorker(t, newGroup(t))
	w.run(t, "orders", s.Connector())
	s.wantOrders(t, 1)
	w.awaitText(t, "/connectors/orders/topics", s.topic)
	for i, name := range []string{"eu/orders 100%", "deleted", "paused"} {
		w.want(t, 201, "POST", "/connectors", stoppedRequest(name, s.Connector(), props{"slot.name": "other" + strconv.Itoa(i)}))
	}
	w.want(t, 202, "PUT", "/connectors/paused/pause", nil)
	notice := w.want(t, 204, "DELETE", "/connectors/deleted", nil).header.Get("Walpost-Notice")
	if !strings.Contains(notice, "pg_drop_replication_slot('other1')") || !strings.Contains(notice, s.Name) {
		t.Errorf("the notice is %q", notice)
	}
	w.AwaitLog(t, "Replication slot other")

	w.Kill(t)
	s.order(t, 2)
	w.start(t, nil)
	w.want(t, 200, "GET", "/connectors", nil, `["eu/orders 100%","orders","paused"]`)
	w.want(t, 200, "GET", "/connectors/orders/topics", nil, s.topic)
	w.await(t, "eu%2Forders%20100%25", "STOPPED")
	w.await(t, "paused", "PAUSED PAUSED")
	s.wantOrders(t, 1, 2)
	if status := w.Stop(t); status != 0 {
		t.Errorf("the exit status is %d", status)
	}
}

func TestTwoConnectorsCannotShareASlot(t *testing.T) {
	t.Parallel()
	const cure = "Connector old already uses slot"
	s := newShop(t)
	w := startWorker(t, newGroup(t))
	w.run(t, "old", s.Connector())
	w.want(t, 400, "POST", "/connectors", request("new", s.Connector()), cure)
	w.want(t, 200, "PUT", "/connector-plugins/PostgresConnector/config/validate", stack.Merge(s.Connector(), props{"name": "new"}), cure)
	w.want(t, 201, "POST", "/connectors", stoppedRequest("new", s.Connector()))
	w.want(t, 400, "PUT", "/connectors/new/resume", nil, cure)

	w.want(t, 204, "PUT", "/connectors/old/stop", nil)
	w.want(t, 202, "PUT", "/connectors/new/resume", nil)
	if notice := w.want(t, 204, "DELETE", "/connectors/old", nil).header.Get("Walpost-Notice"); notice != "" {
		t.Errorf("the slot is still needed, but the notice is %q", notice)
	}
}

func TestWorkersAreEachOthersStandbys(t *testing.T) {
	t.Parallel()
	s, group := newShop(t), newGroup(t)
	first := startWorker(t, group)
	first.run(t, "orders", s.Connector())
	second, third := startWorker(t, group), startWorker(t, group)
	awaitLeader := func(asked, leader *worker) {
		t.Helper()
		stack.Await(t, "the leader in the status", func() bool { return asked.await(t, "orders", "RUNNING RUNNING")[0].Worker == leader.addr })
	}
	second.awaitText(t, "/readyz", "standby")
	awaitLeader(second, first)
	awaitLeader(third, first)
	third.Stop(t)

	// A task also runs during its snapshot, which a successor would take again.
	first.AwaitLog(t, "msg=streaming")
	s.wantOrders(t, 1)
	first.Kill(t)
	s.order(t, 2)
	s.wantOrders(t, 1, 2)
	awaitLeader(second, second)

	first.start(t, nil)
	first.want(t, 202, "PUT", "/connectors/orders/pause", nil)
	second.want(t, 200, "GET", "/connectors/orders/status", nil, `"connector":{"state":"PAUSED"`)
	first.await(t, "orders", "PAUSED PAUSED")
	s.Await(t, "SELECT NOT active FROM pg_replication_slots WHERE slot_name = $1", s.Name)
}

func TestWorkersShareASink(t *testing.T) {
	t.Parallel()
	s, target, group := newShop(t), stack.NewDatabase(t), newGroup(t)
	first, second := startWorker(t, group), startWorker(t, group)
	first.run(t, "orders", s.Connector(), props{"topic.creation.default.partitions": "2"})
	sink := "/connectors/" + target.Name
	second.want(t, 201, "PUT", sink+"/config", s.sinkInto(target), `"type":"sink"`)
	tasks := first.await(t, target.Name, "RUNNING RUNNING RUNNING")
	if tasks[0].Worker == tasks[1].Worker {
		t.Errorf("both tasks are on %s", tasks[0].Worker)
	}
	s.Exec(t, "INSERT INTO orders SELECT generate_series(2, 20)")
	awaitRows(t, target, 20)
	first.awaitText(t, sink+"/topics", s.topic)
	second.Stop(t)
	first.await(t, target.Name, "RUNNING RUNNING")

	first.want(t, 204, "PUT", sink+"/stop", nil)
	first.want(t, 200, "GET", sink+"/offsets", nil, `"kafka_topic":"`+s.topic, `"kafka_offset":`)
	first.want(t, 400, "PATCH", sink+"/offsets", `{"offsets": [{"partition": {"server": "x"}, "offset": null}]}`, "kafka_topic")
	first.want(t, 200, "DELETE", sink+"/offsets", nil, "reset")
	first.want(t, 200, "GET", sink+"/offsets", nil, `{"offsets":[]}`)
	target.Exec(t, "TRUNCATE orders")
	first.want(t, 202, "PUT", sink+"/resume", nil)
	awaitRows(t, target, 20)
	if notice := first.want(t, 204, "DELETE", sink, nil).header.Get("Walpost-Notice"); notice != "" {
		t.Errorf("a sink has no slot, but the notice is %q", notice)
	}
}

func TestChangesThroughSeveralWorkersAtOnceAreAllKept(t *testing.T) {
	t.Parallel()
	const requests = 6
	s, group := newShop(t), newGroup(t)
	workers := []*worker{startWorker(t, group), startWorker(t, group)}
	atOnce := func(method, path string, body func(int) any) []int {
		statuses := make([]int, requests)
		var all sync.WaitGroup
		for i := range requests {
			all.Go(func() {
				got, err := workers[i%2].try(t, method, path, body(i))
				if statuses[i] = got.status; err != nil || got.status >= http.StatusInternalServerError {
					t.Errorf("%s %s: %v %s", method, path, err, got.text)
				}
			})
		}
		all.Wait()
		slices.Sort(statuses)
		return statuses
	}

	created := atOnce("POST", "/connectors", func(int) any { return stoppedRequest("orders", s.Connector()) })
	if !slices.Equal(created, []int{201, 409, 409, 409, 409, 409}) {
		t.Errorf("creating one connector %d times gave %v", requests, created)
	}
	atOnce("PATCH", "/connectors/orders/config", func(i int) any { return props{"internal.patch" + strconv.Itoa(i): "made"} })
	for _, w := range workers {
		if got := w.want(t, 200, "GET", "/connectors/orders/config", nil).text; strings.Count(got, "made") != requests {
			t.Errorf("a patch is lost: %s", got)
		}
	}
}

func TestAChangeIsReportedAsMadeThoughItsCommitWentUnanswered(t *testing.T) {
	t.Parallel()
	s, group := newShop(t), newGroup(t)
	other := startWorker(t, group)
	var losing atomic.Bool
	proxy := stack.KafkaProxies(t, []*stack.Kafka{stack.SharedKafka(t)}, func(request stack.KafkaRequest) bool {
		if request.Key != kmsg.EndTxn || !losing.Swap(false) {
			return true
		}
		// The commit arrives. Before it can be asked for again, the other worker takes the transactional id.
		delivered := request.Deliver()
		if got, err := other.try(t, "PUT", "/connectors/absent/pause", nil); delivered != nil || got.status != http.StatusNotFound {
			t.Errorf("delivering the commit gave %v, and the other worker %v %s", delivered, err, got.text)
		}
		return false
	})[0]
	w := startWorker(t, group, props{"bootstrap.servers": proxy.Addr})

	losing.Store(true)
	w.want(t, 201, "POST", "/connectors", stoppedRequest("orders", s.Connector()))
	if losing.Swap(true) {
		t.Fatal("no commit came through the proxy")
	}
	if w.want(t, 204, "DELETE", "/connectors/orders", nil).header.Get("Walpost-Notice") == "" {
		t.Error("there is no notice of the slot")
	}
}

func TestAWorkerThatIsCutOffFromKafkaSaysSo(t *testing.T) {
	t.Parallel()
	s, group, proxy := newShop(t), newGroup(t), stack.SharedKafka(t).Proxy(t)
	cut := newWorker(t, group, props{"bootstrap.servers": proxy.Addr}).start(t, nil, "--stall-after=3s")
	cut.run(t, "orders", s.Connector())
	s.wantOrders(t, 1)

	proxy.Refuse()
	s.order(t, 2)
	cut.awaitText(t, "/health", "unhealthy")
	if trace := cut.await(t, "orders", "RUNNING FAILED")[0].Trace; !strings.HasPrefix(trace, "stalled at ") {
		t.Errorf("the trace is %q", trace)
	}
	cut.want(t, 503, "GET", "/readyz", nil, "connector orders: stalled")

	proxy.Restore()
	cut.awaitText(t, "/health", `"healthy"`)
	cut.await(t, "orders", "RUNNING RUNNING")
	s.wantOrders(t, 1, 2)
}

func TestATopicThatCannotBeTrustedIsRefused(t *testing.T) {
	t.Parallel()
	kafka := stack.SharedKafka(t)
	prepare := func(policy, key, value string) *worker {
		group := newGroup(t)
		topic := "__walpost-worker." + group["group.id"]
		kafka.CreateTopic(t, topic, 1, props{"cleanup.policy": policy})
		record := &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value)}
		stack.Check(t, "producing", kafka.Client(t).ProduceSync(t.Context(), record).FirstErr())
		return newWorker(t, group)
	}
	const key = `{"kind":"connector","connector":"orders"}`
	for cure, w := range map[string]*worker{
		"set it to compact": prepare("delete", key, "{}"),
		"upgrade this one":  prepare("compact", key, `{"format":2,"connector":[]}`),
	} {
		stack.StartWalpost(t, "worker", w.file).AwaitExit(t, 1, cure)
	}

	// This is format 1, which every later release must read.
	const stored = `{"format":1,"connector":{"config":{"connector.class":"PostgresConnector","name":"orders"},"state":"RUNNING","run":"A","tracking":"B"}}`
	w := prepare("compact", key, stored).start(t, nil)
	if trace := w.await(t, "orders", "RUNNING FAILED")[0].Trace; !strings.Contains(trace, "topic.prefix: is required") {
		t.Errorf("the trace is %q", trace)
	}
	prepare("compact", "stray", "record").start(t, nil).AwaitLog(t, "passing over a record")
}

package sink

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/integration/stack"
)

// advice returns the SQL that a sink's last message says to run.
func advice(t *testing.T, sink *stack.Process) string {
	t.Helper()
	found := regexp.MustCompile(`run on the target: ((?:DELETE [^;]+; ?)+)`).FindStringSubmatch(sink.Log())
	if found == nil {
		t.Fatal("the message has no SQL to run")
	}
	return found[1]
}

func commitAsConnect(t *testing.T, kafka *stack.Kafka, group, topic string, offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	stack.Eventually(t, func() error { return kafka.Admin(t).CommitAllOffsets(t.Context(), group, offsets) })
}

func poisonedRig(t *testing.T) *rig {
	r := newRig(t)
	r.target.Exec(t, "CREATE TABLE items (id int PRIMARY KEY, code varchar(2))")
	r.describe("items", 1, 1, "id integer", "code text")
	var records []*kgo.Record
	for id := range 80 {
		records = append(records, r.record("items", event{op: 'c', id: id, at: 10, row: `"code":"ok"`}))
	}
	records[40] = r.record("items", event{op: 'c', id: 40, at: 10, row: `"code":"too long"`})
	records[60].Value = []byte(`{"before":null,"after":{"id":`)
	r.produce(records...)
	return r
}

func TestAPoisonRecordStopsTheSinkJustBeforeIt(t *testing.T) {
	r := poisonedRig(t)
	r.start().AwaitExit(t, 1, "topic "+r.topic("items")+", partition 0, offset 40", "value too long", "errors.deadletterqueue.topic.name")
	checkRows(t, r.target, "SELECT count(*), (SELECT next_offset FROM walpost.positions) FROM items", "40|40")

	r.target.Exec(t, "ALTER TABLE items ALTER code TYPE text")
	r.start().AwaitExit(t, 1, "offset 60", "not valid JSON")
	checkRows(t, r.target, "SELECT count(*), (SELECT next_offset FROM walpost.positions) FROM items", "60|60")
}

func TestPoisonRecordsGoToTheDeadLetterTopicIfAsked(t *testing.T) {
	r := poisonedRig(t)
	dead := r.topic("dead") // which the sink's expression matches
	sink := r.start("errors.tolerance=all", "errors.deadletterqueue.topic.name="+dead)
	r.expect(sink, "items", "SELECT count(*) FROM items", "78")

	var got []string
	for _, letter := range r.kafka.ReadAll(t, dead) {
		headers := map[string]string{}
		for _, h := range letter.Headers {
			headers[strings.TrimPrefix(h.Key, "__connect.errors.")] = string(h.Value)
		}
		cause := regexp.MustCompile("value too long|not valid JSON").FindString(headers["exception.message"])
		got = append(got, fmt.Sprint(string(letter.Key), " ", headers["topic"] == r.topic("items"), " ", headers["offset"], " ", cause))
	}
	slices.Sort(got)
	if want := []string{`{"id":40} true 40 value too long`, `{"id":60} true 60 not valid JSON`}; !slices.Equal(got, want) {
		t.Fatalf("dead letters %q, want %q", got, want)
	}
}

func TestOneFailingSinkDoesNotStopTheOthers(t *testing.T) {
	r := newRig(t)
	r.describe("good", 1, 1, "id integer")
	r.describe("bad", 1, 1, "id integer")
	r.produce(&kgo.Record{Topic: r.topic("bad"), Value: []byte("junk")})
	sinks := stack.StartWalpost(t, "sink", stack.WriteFile(t, "pipeline.yaml", fmt.Sprintf(`
kafka: {bootstrap.servers: "%s"}
sinks:
  - {name: %[2]s-bad, connection.url: "%[3]s", topics: %[2]s.public.bad}
  - {name: %[2]s-good, connection.url: "%[3]s", topics: %[2]s.public.good}
`, r.kafka.Addr, r.prefix, r.target.URL())))
	sinks.AwaitLog(t, "sink failed")
	r.send("good", event{op: 'c', id: 1, at: 10})
	r.expect(sinks, "good", "SELECT id FROM good", "1")
}

func (r *rig) sendRange(from, to int) {
	var events []event
	for id := from; id < to; id++ {
		events = append(events, event{op: 'c', id: id, at: uint64(10 + id)})
	}
	r.send("items", events...)
}

// A plain history shows any record that is applied twice.
const countHistory = "SELECT count(*), count(DISTINCT id) FROM items"

func TestPassingFaultsOfEitherServerAreRiddenOut(t *testing.T) {
	r := newRig(t)
	r.describe("items", 2, 1, "id integer")
	database, broker := stack.NewProxy(t, r.target.Server.Addr), r.kafka.Proxy(t)
	sink := r.start("write.mode=append", "connection.url=postgres://postgres@"+database.Addr+"/"+r.target.Name, "bootstrap.servers="+broker.Addr)
	r.sendRange(0, 100)
	r.drain(sink, "items")

	database.Refuse()
	r.sendRange(100, 200)
	sink.AwaitLogCount(t, "retrying", 2)
	database.Restore()
	r.drain(sink, "items")

	broker.Refuse()
	r.sendRange(200, 300)
	broker.Restore()
	r.expect(sink, "items", countHistory, "300|300")
}

func (r *rig) awaitMembers(n int) {
	r.t.Helper()
	admin := r.kafka.Admin(r.t)
	stack.Await(r.t, strconv.Itoa(n)+" members with partitions", func() bool {
		groups, _ := admin.DescribeGroups(r.t.Context(), r.prefix)
		busy := 0
		for _, member := range groups[r.prefix].Members {
			if assigned, ok := member.Assigned.AsConsumer(); ok && len(assigned.Topics) > 0 {
				busy++
			}
		}
		return busy == n && groups[r.prefix].State == "Stable"
	})
}

func TestCopiesShareThePartitionsAndTellTheGroup(t *testing.T) {
	r := newRig(t)
	r.describe("items", 4, 1, "id integer")
	first := r.start("write.mode=append")
	r.sendRange(0, 1000)
	second := r.start("write.mode=append")
	r.sendRange(1000, 2000)
	r.awaitMembers(2)
	r.sendRange(2000, 3000)
	first.Stop(t)
	r.sendRange(3000, 4000)
	r.expect(second, "items", countHistory, "4000|4000")

	admin := r.kafka.Admin(t)
	second.Eventually(t, func() error {
		lags, err := admin.Lag(t.Context(), r.prefix)
		if lag := lags[r.prefix].Lag; err == nil && (len(lag[r.topic("items")]) != 4 || lag.Total() != 0) {
			err = fmt.Errorf("the group's lag is %v", lag.TotalByTopic())
		}
		return err
	})
}

func TestAFrozenCopyThatThawsChangesNothing(t *testing.T) {
	r := newRig(t)
	r.describe("items", 1, 1, "id integer")
	zombie := r.start("write.mode=append")
	r.sendRange(0, 10)
	r.drain(zombie, "items")

	// It is frozen in the middle of a batch, with its position's row locked.
	blocker := r.target.Conn(t)
	_, err := blocker.Exec(t.Context(), "BEGIN; LOCK items")
	stack.Check(t, "locking the table", err)
	r.sendRange(10, 100)
	r.target.Await(t, "SELECT count(*) > 0 FROM pg_locks WHERE relation = 'items'::regclass AND NOT granted")
	zombie.Freeze(t)
	_, err = blocker.Exec(t.Context(), "COMMIT")
	stack.Check(t, "unlocking the table", err)

	successor := r.start("write.mode=append")
	r.expect(successor, "items", countHistory, "100|100")
	zombie.Thaw(t)
	zombie.AwaitLogCount(t, "sink started", 2)
	r.sendRange(100, 110)
	r.expect(successor, "items", countHistory, "110|110")
}

func TestABatchWhosePositionHasMovedIsNotCommitted(t *testing.T) {
	r := newRig(t)
	r.describe("items", 1, 1, "id integer")
	sink := r.start("write.mode=append")
	r.sendRange(0, 10)
	r.drain(sink, "items")
	// as a successor would have, after applying five more
	r.target.Exec(t, "UPDATE walpost.positions SET epoch = epoch + 1, next_offset = 15")
	r.sendRange(10, 20)
	sink.AwaitLog(t, "another copy of the sink has taken over")
	r.expect(sink, "items", "SELECT count(*), count(*) FILTER (WHERE id BETWEEN 10 AND 14) FROM items", "15|0")
}

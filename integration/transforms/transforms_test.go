// Package transforms tests, through the built binary, what the parity suite cannot: topics, failures and kills.
package transforms

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { audit.Main(m) }

// set adds properties that are written as key=value and parted by spaces. PREFIX stands for topic.prefix.
func set(r *audit.Rig, text string) {
	for field := range strings.FieldsSeq(strings.ReplaceAll(text, "PREFIX", r.DB.Name)) {
		key, value, _ := strings.Cut(field, "=")
		r.Properties[key] = value
	}
}

// values returns what a topic, named without its prefix, holds so far.
func values(r *audit.Rig, topic string) (values []string) {
	r.Helper()
	for _, record := range r.Records(r.DB.Name + "." + topic) {
		values = append(values, string(record.Value))
	}
	return values
}

func await(r *audit.Rig, topic, value string) []string {
	r.Helper()
	r.Await(value+" on "+topic, func() bool { return slices.Contains(values(r, topic), value) })
	return values(r, topic)
}

const outbox = `CREATE TABLE outbox (id bigserial PRIMARY KEY, aggregatetype text, aggregateid text, payload text);`

// onOutbox routes the rows of that table to PREFIX.event.*, and leaves other tables alone.
const onOutbox = ` transforms.outbox.type=io.debezium.transforms.outbox.EventRouter transforms.outbox.route.topic.replacement=PREFIX.event.$1
	transforms.outbox.predicate=outbox predicates=outbox predicates.outbox.type=TopicNameMatches predicates.outbox.pattern=.*outbox
	value.converter=org.apache.kafka.connect.storage.StringConverter `

func TestDroppedAndRoutedRecordsArriveOnceThroughKills(t *testing.T) {
	const rounds, perRound, routes = 5, 3000, 3
	r := audit.New(t, outbox, audit.Partitions(2))
	set(r, "transforms=outbox"+onOutbox)
	// Each event is deleted by its own transaction, as outboxes are meant to be used: two of three records are dropped.
	write := func(from, to int) {
		r.Exec(fmt.Sprintf(`DO $$ BEGIN FOR n IN %d..%d BY 50 LOOP
			INSERT INTO outbox SELECT i, 'r' || i %% %d, i %% 7, i FROM generate_series(n, n + 49) i; DELETE FROM outbox WHERE id >= n; COMMIT;
			END LOOP; END $$`, from, to-1, routes))
	}
	r.Start()
	random := rand.New(rand.NewPCG(1, 1))
	for round := range rounds {
		var err error
		written := make(chan struct{})
		go func() {
			defer close(written)
			err = r.DB.TryExec(t, fmt.Sprintf("INSERT INTO outbox SELECT -i, 'bulk', 'k', i FROM generate_series(%d, %d) i", round*perRound+1, (round+1)*perRound))
		}()
		write(round*perRound, round*perRound+50*(1+random.IntN(perRound/50-1)))
		r.Kill()
		<-written
		stack.Check(t, "writing", err)
		r.Start()
	}
	r.Exec("INSERT INTO outbox VALUES (1e9, 'last', 'k', 'end')")
	await(r, "event.last", "end")

	random = rand.New(rand.NewPCG(1, 1))
	want := map[string][]string{}
	for round := range rounds {
		for i := range 50 * (1 + random.IntN(perRound/50-1)) {
			n := round*perRound + i
			id := fmt.Sprintf("r%d %d", n%routes, n%7)
			want[id] = append(want[id], strconv.Itoa(n))
		}
		for i := range perRound {
			want["bulk k"] = append(want["bulk k"], strconv.Itoa(round*perRound+i+1))
		}
	}
	got := map[string][]string{}
	for _, route := range []string{"r0", "r1", "r2", "bulk"} {
		for _, record := range r.Kafka.ReadAll(t, r.DB.Name+".event."+route) {
			id := route + " " + strings.Trim(string(record.Key), `"`)
			got[id] = append(got[id], string(record.Value))
		}
	}
	r.Equal("the events of each route and key", got, want)

	// Records that are all dropped must not hold the slot back.
	r.Exec("DELETE FROM outbox")
	r.DB.Await(t, "SELECT confirmed_flush_lsn >= $2::pg_lsn FROM pg_replication_slots WHERE slot_name = $1",
		r.DB.Name, stack.Value[string](t, r.DB, "SELECT pg_current_wal_lsn()::text"))
}

func TestOnlyATopicThatIsOneTableIsCompactedAndDescribed(t *testing.T) {
	r := audit.New(t, outbox+`CREATE TABLE orders (id int PRIMARY KEY); CREATE TABLE flat (id int PRIMARY KEY); CREATE TABLE rekeyed (id int PRIMARY KEY, n int);
		CREATE TABLE shard_1 (id int PRIMARY KEY); CREATE TABLE items (id int PRIMARY KEY); CREATE TABLE items_old (id int PRIMARY KEY);
		INSERT INTO outbox VALUES (1, 'order', 'k', 'made')`)
	set(r, onOutbox+`value.converter=JsonConverter transforms=outbox,flat,rekey,route predicates=outbox,flat,rekeyed
		predicates.flat.type=TopicNameMatches predicates.flat.pattern=.*(flat|rekeyed) predicates.rekeyed.type=TopicNameMatches predicates.rekeyed.pattern=.*rekeyed
		transforms.flat.type=ExtractNewRecordState transforms.flat.delete.tombstone.handling.mode=rewrite transforms.flat.predicate=flat
		transforms.rekey.type=ValueToKey transforms.rekey.fields=n transforms.rekey.predicate=rekeyed
		transforms.route.type=RegexRouter transforms.route.regex=.*\.public\.([a-z]+).* transforms.route.replacement=PREFIX.cdc.$1`)
	r.Start()
	r.Exec("TRUNCATE orders, flat, rekeyed, shard_1, items, items_old; INSERT INTO outbox VALUES (2, 'order', 'k', 'last')")
	await(r, "event.order", `"last"`)

	policies := map[string]string{}
	for _, topic := range r.Kafka.Topics(t, r.DB.Name+".") {
		_, settings := r.TopicSettings(topic)
		policies[strings.TrimPrefix(topic, r.DB.Name+".")] = settings["cleanup.policy"]
	}
	r.Equal("the topics", policies, map[string]string{
		"cdc.fence": "compact", "cdc.orders": "compact", "cdc.flat": "compact",
		"cdc.rekeyed": "delete", "cdc.shard": "delete", "cdc.items": "delete", "event.order": "delete",
	})
	var spoken []string
	for _, record := range r.Records("__walpost-control." + r.DB.Name) {
		if words := strings.Fields(strings.ReplaceAll(string(record.Key), r.DB.Name+".", "")); words[0] == "table" || words[0] == "floor" {
			spoken = append(spoken, words[0]+" "+words[1])
		}
	}
	slices.Sort(spoken)
	r.Equal("the control topic", slices.Compact(spoken), []string{"floor cdc.orders", "floor cdc.shard", "table cdc.fence", "table cdc.orders", "table cdc.shard"})

	// A floor of one shard would void the rows of another that has joined it.
	r.Exec("CREATE TABLE shard_2 (id int PRIMARY KEY); INSERT INTO shard_2 VALUES (1)")
	r.Await("the second shard", func() bool { return len(values(r, "cdc.shard")) > 0 })
	floors := r.Floors()
	r.Exec("TRUNCATE shard_1; INSERT INTO outbox VALUES (3, 'order', 'k', 'again')")
	await(r, "event.order", `"again"`)
	r.Equal("the floors", r.Floors(), floors)
}

func TestAFailingTransformStopsTheConnectorAndLosesNothing(t *testing.T) {
	r := audit.New(t, "CREATE TABLE t (id int PRIMARY KEY, n text)")
	set(r, `transforms=unwrap,number transforms.unwrap.type=io.debezium.transforms.ExtractNewRecordState
		transforms.number.type=org.apache.kafka.connect.transforms.Cast$Value transforms.number.spec=n:int8`)
	r.Start()
	r.Exec("INSERT INTO t VALUES (1, '1'), (2, '300'), (3, '3')")
	r.Fails("key (id=2) of table public.t", "transform number (Cast$Value)", `"n"`)

	set(r, "transforms.number.spec=n:int16")
	r.Start()
	r.Equal("the rows", await(r, "public.t", `{"id":3,"n":3}`), []string{`{"id":1,"n":1}`, `{"id":2,"n":300}`, `{"id":3,"n":3}`})
}

func TestAnEventForAMissingPartitionWaitsUntilThatExists(t *testing.T) {
	r := audit.New(t, outbox+"ALTER TABLE outbox ADD slot int")
	set(r, "transforms=outbox transforms.outbox.table.fields.additional.placement=slot:partition"+onOutbox)
	r.Start()
	r.Exec("INSERT INTO outbox VALUES (1, 'order', 'k', 'made', 1)")
	r.Fails("key (id=1) of table public.outbox", "partition 1", "Add partitions")

	topic := r.DB.Name + ".event.order"
	_, err := r.Kafka.Admin(t).UpdatePartitions(t.Context(), 2, topic)
	stack.Check(t, "adding a partition", err)
	stack.Await(t, "the new partition", func() bool {
		partitions, _ := r.TopicSettings(topic)
		return partitions == 2
	})
	r.Start()
	await(r, "event.order", "made")
	r.Equal("the partition", r.Records(topic)[0].Partition, int32(1))
}

func TestReselectReadsTheColumnsThatItLists(t *testing.T) {
	r := audit.New(t, `CREATE TABLE t (id int PRIMARY KEY, n int, listed text, other text);
		ALTER TABLE t ALTER listed SET STORAGE EXTERNAL, ALTER other SET STORAGE EXTERNAL;
		INSERT INTO t SELECT i, 0, repeat('l', 3000), repeat('o', 3000) FROM generate_series(1, 2) i`)
	set(r, `snapshot.mode=no_data topic.creation.default.cleanup.policy=delete unavailable.value.placeholder=?
		transforms=unwrap transforms.unwrap.type=ExtractNewRecordState post.processors=again
		again.type=io.debezium.processors.reselect.ReselectColumnsPostProcessor again.reselect.columns.include.list=public\.t:(listed|n)
		again.reselect.null.values=true again.reselect.error.handling.mode=fail`)
	r.Start()
	r.Exec("INSERT INTO t VALUES (3, NULL, 'a', NULL); UPDATE t SET n = 1, other = 'b' WHERE id = 3; UPDATE t SET n = 1 WHERE id < 3; DELETE FROM t WHERE id = 2")
	r.Fails("cannot reselect key (id=2) of table public.t", "reselect.error.handling.mode")

	set(r, "again.reselect.error.handling.mode=warn")
	r.Start()
	got := strings.ReplaceAll(strings.Join(await(r, "public.t", "null"), " "), strings.Repeat("l", 3000), "large")
	r.Equal("the rows", strings.Fields(got)[:2], []string{`{"id":3,"n":1,"listed":"a","other":null}`, `{"id":3,"n":1,"listed":"a","other":"b"}`})
	r.Equal("the rows", strings.Fields(got)[2:], []string{`{"id":1,"n":1,"listed":"large","other":"?"}`, `{"id":2,"n":1,"listed":"?","other":"?"}`, "null"})
	var unchanged []string
	for _, record := range r.Kafka.Read(t, r.Topic("t"), 3) {
		for _, header := range record.Headers {
			if header.Key == envelope.HeaderReselected {
				unchanged = append(unchanged, string(record.Key)+string(header.Value))
			}
		}
	}
	r.Equal("the values that are said to be unchanged", unchanged, []string{`{"id":1}["listed"]`})
}

func TestASinkFollowsARouterAndRefusesAFlattenedTopic(t *testing.T) {
	r := audit.New(t, "CREATE TABLE t (id int PRIMARY KEY, n numeric(5,2)); CREATE TABLE flat (id int PRIMARY KEY); INSERT INTO t VALUES (1, 1.5)")
	set(r, `transforms=route,unwrap transforms.route.type=RegexRouter transforms.route.regex=(.*)\.public\.(.*) transforms.route.replacement=$1.cdc.$2
		transforms.unwrap.type=ExtractNewRecordState`)
	sink := r.NewSink()
	sink.Launch("run")
	r.Exits(sink.Process, 2, "transform unwrap (ExtractNewRecordState)", "no version to guard on")

	set(r, "transforms.unwrap.predicate=flat predicates=flat predicates.flat.type=TopicNameMatches predicates.flat.pattern=.*flat")
	r.Start()
	sink.Process = stack.StartWalpost(t, "sink", stack.ConnectorFile(t, sink.DB.Name, r.Kafka.Properties(), stack.Properties{
		"connection.url": sink.DB.URL(), "topics.regex": r.DB.Name + `\.cdc\..*`, "truncate.mode": "apply", "write.mode": "upsert",
	}))
	sink.AwaitEqual("t", "id, n")
	r.Exec("TRUNCATE t; INSERT INTO t VALUES (2, 2.5)")
	sink.AwaitEqual("t", "id, n")
	r.Exec("INSERT INTO flat VALUES (1)")
	r.Exits(sink.Process, 1, "cdc.flat", "no version to guard on")
}

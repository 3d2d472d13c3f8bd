// Package audit judges the connector from outside. It runs the built binary, reads its topics with nothing but
// encoding/json, and compares them with what PostgreSQL itself recorded. It shares no code with the product.
package audit

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/integration/stack"
)

// Main is [stack.Main] for tests that mostly wait, so that more of them run at once than there are cores.
// The -parallel flag still overrides that.
func Main(m *testing.M) {
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	stack.Main(m)
}

// Rig is one test's database and the connector that captures its public schema.
type Rig struct {
	*testing.T
	DB    *stack.Database
	Kafka *stack.Kafka
	// Properties are the connector's, and may be changed between starts.
	Properties stack.Properties
	// Walpost is the connector's latest process.
	Walpost *stack.Process
	// Binary is the walpost that the rig and its sinks start from now on. If it is empty, that is today's build.
	Binary string

	fences int
}

// New makes t parallel, and runs schema in a new database of the shared server. Unless the properties say otherwise,
// records are JSON without schemas and topics have one partition.
func New(t *testing.T, schema string, properties ...stack.Properties) *Rig {
	t.Helper()
	t.Parallel()
	return On(t, stack.NewDatabase(t), schema, properties...)
}

// NewPrivate is like [New] with a server of its own. A test that stops the server needs that, and so does one that
// keeps a transaction open while a slot is made: a new slot waits for the transactions of every database.
func NewPrivate(t *testing.T, settings stack.Properties, schema string, properties ...stack.Properties) *Rig {
	t.Helper()
	t.Parallel()
	return On(t, stack.StartPostgres(t, stack.PostgresConfig{Settings: settings}).NewDatabase(t), schema, properties...)
}

// On is like [New] for a given database.
func On(t *testing.T, db *stack.Database, schema string, properties ...stack.Properties) *Rig {
	t.Helper()
	return Between(t, db, stack.SharedKafka(t), schema, properties...)
}

// Between is like [On] for a given broker too.
func Between(t *testing.T, db *stack.Database, kafka *stack.Kafka, schema string, properties ...stack.Properties) *Rig {
	t.Helper()
	r := &Rig{T: t, DB: db, Kafka: kafka}
	r.Exec("CREATE TABLE fence (id int PRIMARY KEY);" + schema)
	r.Properties = stack.Merge(db.Connector(), r.Kafka.Properties(), stack.Properties{
		"database.sslmode":                          "disable",
		"table.include.list":                        `public\..*`,
		"key.converter":                             "org.apache.kafka.connect.json.JsonConverter",
		"value.converter":                           "org.apache.kafka.connect.json.JsonConverter",
		"key.converter.schemas.enable":              "false",
		"value.converter.schemas.enable":            "false",
		"topic.creation.default.partitions":         "1",
		"topic.creation.default.replication.factor": "1",
		"retriable.restart.connector.wait.ms":       "500",
	}, stack.Merge(properties...))
	return r
}

// Partitions returns the property that gives new topics n partitions.
func Partitions(n int) stack.Properties {
	return stack.Properties{"topic.creation.default.partitions": strconv.Itoa(n)}
}

// Exec runs SQL as the superuser, in one transaction.
func (r *Rig) Exec(sql string, args ...any) {
	r.Helper()
	r.DB.Exec(r, sql, args...)
}

// Role creates a role that may log in and replicate, and makes the connector use it.
// In grants, %[1]s stands for its name.
func (r *Rig) Role(grants string) string {
	r.Helper()
	role := r.DB.Name + "_reader"
	r.Exec(fmt.Sprintf("CREATE ROLE %[1]s LOGIN REPLICATION;"+grants, role))
	r.Properties["database.user"] = role
	return role
}

// File writes the connector's file as the properties now stand.
func (r *Rig) File() string { return stack.ConnectorFile(r, r.DB.Name, r.Properties) }

// Launch starts the connector.
func (r *Rig) Launch() *stack.Process {
	r.Helper()
	r.Walpost = r.Command("connect")
	return r.Walpost
}

// Start starts the connector and waits until it streams, which is after any snapshot.
func (r *Rig) Start() {
	r.Helper()
	r.Launch().AwaitLog(r, "msg=streaming")
}

// Stop sends SIGTERM, and checks that the connector ends well.
func (r *Rig) Stop() {
	r.Helper()
	if status := r.Walpost.Stop(r); status != 0 {
		r.Fatalf("exit status %d after SIGTERM", status)
	}
}

// Kill sends SIGKILL to a connector that must still be running.
func (r *Rig) Kill() {
	r.Helper()
	if r.Walpost.Exited() {
		r.Fatal("the connector ended by itself")
	}
	r.Walpost.Kill(r)
}

// Fails waits for the connector to exit with status 1, and checks that its output has every part.
func (r *Rig) Fails(parts ...string) {
	r.Helper()
	r.Exits(r.Walpost, 1, parts...)
}

// Command runs a subcommand on the connector's file.
func (r *Rig) Command(name string, args ...string) *stack.Process {
	r.Helper()
	return r.Spawn(append([]string{name, r.File()}, args...)...)
}

// Spawn starts the rig's walpost with any arguments.
func (r *Rig) Spawn(args ...string) *stack.Process {
	r.Helper()
	if r.Binary == "" {
		return stack.StartWalpost(r, args...)
	}
	return stack.StartBinary(r, r.Binary, nil, args...)
}

// Exits waits for p to exit with a status, and checks that its output has every part.
func (r *Rig) Exits(p *stack.Process, status int, parts ...string) {
	r.Helper()
	p.AwaitExit(r, status, parts...)
}

// Logged reports whether one line of the connector's log has every part.
func (r *Rig) Logged(parts ...string) bool {
	for line := range strings.Lines(r.Walpost.Log()) {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			return true
		}
	}
	return false
}

// AwaitLine waits until one line of the connector's log has every part.
func (r *Rig) AwaitLine(parts ...string) {
	r.Helper()
	r.Await(fmt.Sprintf("a log line with %q", parts), func() bool { return r.Logged(parts...) })
}

// Await waits until done returns true, and fails as soon as a connector that it needs has ended.
func (r *Rig) Await(what string, done func() bool) {
	r.Helper()
	r.Walpost.Eventually(r, func() error {
		if !done() {
			return fmt.Errorf("no sign of %s", what)
		}
		return nil
	})
}

// AwaitSlot waits until the slot has its starting point.
func (r *Rig) AwaitSlot() {
	r.Helper()
	r.DB.Await(r, "SELECT confirmed_flush_lsn IS NOT NULL FROM pg_replication_slots WHERE slot_name = $1", r.DB.Name)
}

// AwaitFreeSlot waits until the server has noticed that the slot's reader is gone.
func (r *Rig) AwaitFreeSlot() {
	r.Helper()
	r.DB.Await(r, "SELECT NOT active FROM pg_replication_slots WHERE slot_name = $1", r.DB.Name)
}

// DropSlot drops the slot of a stopped connector.
func (r *Rig) DropSlot() {
	r.Helper()
	r.AwaitFreeSlot()
	r.Exec("SELECT pg_drop_replication_slot($1)", r.DB.Name)
}

// Flush returns once all that was committed before it is in Kafka: it writes a row and waits for its record.
func (r *Rig) Flush() {
	r.Helper()
	r.fences++
	r.Exec("INSERT INTO fence VALUES ($1)", r.fences)
	r.AwaitEvent("fence", func(e Event) bool { return e.ID() == r.fences })
}

// Topic names the topic of a table in the public schema.
func (r *Rig) Topic(table string) string { return r.DB.Name + ".public." + table }

// Records returns the committed records of a topic, which need not exist. It does not wait for open transactions.
func (r *Rig) Records(topic string) []*kgo.Record {
	r.Helper()
	return committed(r, r.Kafka, topic)
}

// Events returns what a table's topic holds so far.
func (r *Rig) Events(table string) []Event {
	r.Helper()
	return r.Decode(r.Records(r.Topic(table)))
}

// AwaitEvent waits until a table's topic has an event that is accepted.
func (r *Rig) AwaitEvent(table string, accept func(Event) bool) {
	r.Helper()
	done := func() bool { return slices.ContainsFunc(r.Events(table), accept) }
	if r.Walpost == nil { // Debezium is at work
		stack.Await(r, "an event of "+table, done)
	} else {
		r.Await("an event of "+table, done)
	}
}

// AwaitAny waits until a table's topic has an event.
func (r *Rig) AwaitAny(table string) {
	r.Helper()
	r.AwaitEvent(table, func(Event) bool { return true })
}

// Settled returns the events of a table, with those of every change committed before the call.
func (r *Rig) Settled(table string) []Event {
	r.Helper()
	r.Flush()
	if !slices.Contains(r.Kafka.Topics(r, r.Topic(table)), r.Topic(table)) {
		return nil
	}
	return r.Decode(r.Kafka.ReadAll(r, r.Topic(table)))
}

// Expect checks the settled events of a table against their [Event.String] forms, and returns them.
func (r *Rig) Expect(table string, want ...string) []Event {
	r.Helper()
	events := r.Settled(table)
	r.Equal("the events of "+table, Strings(events), want)
	return events
}

// Equal ends the test unless got equals want.
func (r *Rig) Equal(what string, got, want any) {
	r.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		r.Fatalf("%s (-want +got):\n%.4000s", what, diff)
	}
}

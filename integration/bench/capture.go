package main

import (
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/walpost/walpost/integration/stack"
)

const (
	partitions = 3
	// warmUpRecords is how far each connector runs, unmeasured, so that the JVMs of the worker and the broker are warm.
	warmUpRecords = 300_000
)

// capture is a scenario from PostgreSQL to Kafka.
type capture struct {
	exactlyOnce bool // for Debezium; walpost has no other mode
	properties  stack.Properties
	// prepare is SQL that makes slot $1 for a run, unless the connector is to make it.
	prepare string
	// begun is a condition on the run's row of pg_replication_slots. The clock starts when it holds.
	begun string
	// trigger is SQL that sets the work off as the clock starts, with the run's name as $1.
	trigger string
}

var (
	streaming = capture{
		exactlyOnce: true,
		properties:  stack.Properties{"snapshot.mode": "no_data"},
		prepare:     "SELECT pg_copy_logical_replication_slot('" + backlogSlot + "', $1)",
		begun:       "active",
	}
	initialSnapshot = capture{
		properties: stack.Properties{"snapshot.mode": "initial"},
		begun:      "true",
	}
	incrementalSnapshot = capture{
		properties: stack.Properties{"snapshot.mode": "no_data", "signal.data.collection": "public.signals"},
		prepare:    "SELECT pg_create_logical_replication_slot($1, 'pgoutput')",
		begun:      "active_pid IN (SELECT pid FROM pg_stat_replication WHERE state = 'streaming')",
		trigger:    `INSERT INTO signals VALUES ($1, 'execute-snapshot', '{"data-collections": ["public.orders"]}')`,
	}
)

// subjects returns the chosen connectors, warmed up.
func (c capture) subjects(s *stack.Script, b *bench, src *source) []subject {
	var connectors []connector
	for _, build := range b.builds {
		connectors = append(connectors, b.walpostConnector(build))
	}
	if b.withBaseline {
		connectors = append(connectors, b.debezium(s, c.exactlyOnce))
	}
	var subjects []subject
	for i, connector := range connectors {
		b.step(s, "warming up "+connector.name, func(s *stack.Script) {
			run := c.begin(s, b, src, connector)
			run.follow(s, min(warmUpRecords, recordCount(src.changes)))
			run.stop()
		})
		subjects = append(subjects, subject{
			name: connector.name, baseline: i == len(b.builds),
			run: func(s *stack.Script) result { return c.begin(s, b, src, connector).complete(s) },
		})
	}
	return subjects
}

// captureRun is one connector at work on a slot and a topic of its own.
type captureRun struct {
	*running
	kafka   *stack.Kafka
	admin   *kadm.Client
	topic   string
	format  format
	changes []change
	meter   meter
	began   reading
}

func (c capture) begin(s *stack.Script, b *bench, src *source, connector connector) *captureRun {
	name := stack.UniqueName()
	run := &captureRun{
		kafka: b.kafka, admin: b.kafka.Admin(s), topic: name + ".public.orders", format: connector.format, changes: src.changes,
	}
	// Compacted, as walpost would make it, but the audit needs every record.
	b.kafka.CreateTopic(s, run.topic, partitions, stack.Properties{"cleanup.policy": "compact", "min.compaction.lag.ms": "86400000"})
	s.Cleanup(func() {
		src.DropSlot(s, name)
		b.kafka.DeleteTopics(s, name)
	})
	if c.prepare != "" {
		src.Exec(s, c.prepare, name)
	}
	src.Exec(s, "CHECKPOINT")

	conn := src.Conn(s)
	run.running = connector.start(s, name, stack.Merge(src.Connector(), c.properties, stack.Properties{
		"slot.name": name, "topic.prefix": name, "publication.name": publication, "table.include.list": "public.orders",
	}))
	run.meter = b.meter(s, run.pid)
	c.awaitBeginning(s, conn, name, run.running)
	run.began = run.meter.read()
	if c.trigger != "" {
		_, err := conn.Exec(s.Context(), c.trigger, name)
		stack.Check(s, "sending the signal", err)
	}
	return run
}

func (c capture) awaitBeginning(s *stack.Script, conn *pgx.Conn, slot string, r *running) {
	query := "SELECT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1 AND " + c.begun + ")"
	for since, asked := time.Now(), time.Now(); time.Since(since) < stallLimit; pause(s, 2*time.Millisecond) {
		var begun bool
		stack.Check(s, "watching the slot", conn.QueryRow(s.Context(), query, slot).Scan(&begun))
		if begun {
			return
		}
		if time.Since(asked) > 2*healthEvery {
			r.checkHealth()
			asked = time.Now()
		}
	}
	s.Fatalf("the connector has not taken its slot in %v", stallLimit)
}

// readable returns the sum of the offsets up to which a read_committed consumer can read.
func (r *captureRun) readable(s *stack.Script) int64 {
	offsets, err := r.admin.ListCommittedOffsets(s.Context(), r.topic)
	stack.Check(s, "watching the topic", err)
	var sum int64
	offsets.Each(func(o kadm.ListedOffset) { sum += max(o.Offset, 0) })
	return sum
}

// follow waits for the first records, without timing them.
func (r *captureRun) follow(s *stack.Script, records int64) {
	r.meter.follow(s, r.running, r.began, func() (int64, bool) {
		n := r.readable(s)
		return min(n, records), n >= records
	})
}

// complete times the run to its last record, stops the connector and audits the topic.
func (r *captureRun) complete(s *stack.Script) result {
	records := recordCount(r.changes)
	measured := r.meter.follow(s, r.running, r.began, func() (int64, bool) {
		n := r.readable(s)
		return n, n >= records
	})
	r.stop()
	auditTopic(s, r.kafka, r.topic, r.format, r.changes)
	return measured
}

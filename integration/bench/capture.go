package main

import (
	"cmp"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/walpost/walpost/integration/stack"
)

// warmUpRecords is how far each connector runs, unmeasured, so that the JVMs of the worker and the broker are warm.
const warmUpRecords = 300_000

// capture is a scenario from PostgreSQL to Kafka.
type capture struct {
	format     *format // or else that of the run
	properties stack.Properties
	boundaries bool // has the transaction topic on
	slot       slotOrigin
	// begun is a condition on the run's row of pg_replication_slots. The clock starts when it holds.
	begun string
	// trigger is SQL that sets the work off as the clock starts, with the run's name as $1.
	trigger string
}

type slotOrigin int

const (
	madeByConnector slotOrigin = iota
	copiedFromBacklog
	madeAfresh
)

const walsenderStreams = "active_pid IN (SELECT pid FROM pg_stat_replication WHERE state = 'streaming')"

var (
	streaming       = capture{properties: stack.Properties{"snapshot.mode": "no_data"}, slot: copiedFromBacklog, begun: "active"}
	following       = capture{properties: stack.Properties{"snapshot.mode": "no_data"}, slot: madeAfresh, begun: walsenderStreams}
	initialSnapshot = capture{properties: stack.Properties{"snapshot.mode": "initial"}, begun: "true"}

	incrementalSnapshot = capture{
		properties: stack.Properties{"snapshot.mode": "no_data", "signal.data.collection": "public.signals"},
		slot:       madeAfresh, begun: walsenderStreams,
		trigger: `INSERT INTO signals VALUES ($1, 'execute-snapshot', '{"data-collections": ["public.orders"]}')`,
	}
)

func (c capture) in(f *format) capture {
	c.format = f
	return c
}

func (c capture) withBoundaries() capture {
	c.boundaries, c.properties = true, stack.Merge(c.properties, stack.Properties{"provide.transaction.metadata": "true"})
	return c
}

// subjects returns the chosen connectors, warmed up.
func (c capture) subjects(s *stack.Script, b *bench, src *source) []subject {
	subjects := c.alone(s, b, src)
	if b.withBaseline {
		subjects = append(subjects, c.warm(s, b, src, b.debezium(s, cmp.Or(c.format, b.format), fastest)))
	}
	return subjects
}

// alone is subjects without Debezium.
func (c capture) alone(s *stack.Script, b *bench, src *source) (subjects []subject) {
	for _, build := range b.builds {
		subjects = append(subjects, c.warm(s, b, src, b.walpostConnector(build, variant{format: c.format})))
	}
	return subjects
}

// variants returns further ways to run each build, for a broker that is warm already.
func (c capture) variants(b *bench, src *source, variants ...variant) (subjects []subject) {
	for _, build := range b.builds {
		for _, v := range variants {
			subjects = append(subjects, c.subject(b, src, b.walpostConnector(build, v)))
		}
	}
	return subjects
}

func (c capture) warm(s *stack.Script, b *bench, src *source, connector connector) subject {
	b.step(s, "warming up "+connector.name, func(s *stack.Script) {
		run := c.begin(s, b, src, connector)
		run.follow(s, min(warmUpRecords, run.records))
		run.stop()
	})
	return c.subject(b, src, connector)
}

func (c capture) subject(b *bench, src *source, connector connector) subject {
	return connector.doing(func(s *stack.Script) result { return c.begin(s, b, src, connector).complete(s) })
}

func (c connector) doing(run func(*stack.Script) result) subject {
	c.run = run
	return c.subject
}

// captureRun is one connector at work on a slot and topics of its own.
type captureRun struct {
	*running
	src    *source
	kafka  *stack.Kafka
	admin  *kadm.Client
	format *format
	// topics has one for each table, and boundaries is the transaction topic, if that is on.
	topics     []string
	boundaries string
	// watched is the topics that get the last records, and records how many they get in all.
	watched []string
	records int64

	meter    meter
	launched time.Time
	began    reading
}

func (c capture) begin(s *stack.Script, b *bench, src *source, connector connector) *captureRun {
	name := stack.UniqueName()
	run := &captureRun{src: src, kafka: b.kafka, admin: b.kafka.Admin(s), format: connector.format}
	run.createTopics(s, name, c.boundaries)
	s.Cleanup(func() {
		src.DropSlot(s, name)
		b.kafka.DeleteTopics(s, name)
	})
	switch c.slot {
	case copiedFromBacklog:
		src.Exec(s, "SELECT pg_copy_logical_replication_slot($1, $2)", src.slot, name)
	case madeAfresh:
		src.Exec(s, "SELECT pg_create_logical_replication_slot($1, 'pgoutput')", name)
	case madeByConnector:
	}
	src.Exec(s, "CHECKPOINT")

	conn := src.Conn(s)
	run.launched = time.Now()
	run.running = connector.start(s, name, stack.Merge(src.Connector(), c.properties, stack.Properties{
		"slot.name": name, "topic.prefix": name, "publication.name": publication, "table.include.list": "public.orders.*",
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

func (r *captureRun) createTopics(s *stack.Script, prefix string, boundaries bool) {
	for number := range r.src.tables {
		r.topics = append(r.topics, prefix+".public."+tableName(number)+r.format.suffix)
	}
	partitions := int32(3)
	if len(r.topics) > 1 {
		partitions = 1
	}
	// Compacted, as walpost would make them, but the audit needs every record.
	settings := map[string]*string{"cleanup.policy": new("compact"), "min.compaction.lag.ms": new("86400000")}
	for topics := range slices.Chunk(r.topics, 100) {
		created, err := r.admin.CreateTopics(s.Context(), partitions, 1, settings, topics...)
		stack.Check(s, "creating topics", cmp.Or(err, created.Error()))
	}
	last := len(r.topics) - 1
	r.watched, r.records = r.topics[last:], recordCount(r.src.changes)/int64(len(r.topics))
	stack.Eventually(s, func() error { // The broker opens their logs after it has answered.
		offsets, err := r.admin.ListEndOffsets(s.Context(), r.topics...)
		return cmp.Or(err, offsets.Error())
	})
	if boundaries {
		r.boundaries = prefix + ".transaction"
		r.kafka.CreateTopic(s, r.boundaries, 1, nil)
		r.watched, r.records = append(slices.Clip(r.watched), r.boundaries), r.records+2*int64(r.transactions())
	}
}

func (r *captureRun) transactions() int { return len(r.src.changes) / r.src.each }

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
	offsets, err := r.admin.ListCommittedOffsets(s.Context(), r.watched...)
	stack.Check(s, "watching the topic", err)
	var sum int64
	offsets.Each(func(o kadm.ListedOffset) { sum += max(o.Offset, 0) })
	return sum
}

// follow times the run up to its first records.
func (r *captureRun) follow(s *stack.Script, records int64) result {
	return r.meter.follow(s, r.running, r.began, func() (int64, bool) {
		n := r.readable(s)
		return min(n, records), n >= records
	})
}

// complete times the run to its last record, stops the connector and audits the topics.
func (r *captureRun) complete(s *stack.Script) result {
	measured := r.meter.follow(s, r.running, r.began, func() (int64, bool) {
		n := r.readable(s)
		return n, n >= r.records
	})
	r.stop()
	measured.work, measured.bytes = len(r.src.changes), auditTopics(s, r.kafka, r.topics, r.format, r.src)
	if r.boundaries != "" {
		auditBoundaries(s, r.kafka, r.boundaries, r.transactions())
	}
	return measured
}

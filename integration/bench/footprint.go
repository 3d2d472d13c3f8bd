package main

import (
	"time"

	"github.com/walpost/walpost/integration/stack"
)

// startSubjects time a first start, with a slot that has changes waiting, up to the first record that can be read.
func startSubjects(s *stack.Script, b *bench) (subjects []subject) {
	src := b.backlog(baseCase(changesEach))
	connectors := b.walposts(variant{})
	if b.withBaseline {
		connectors = append(connectors, b.coldDebezium())
	}
	for _, connector := range connectors {
		subjects = append(subjects, connector.doing(func(s *stack.Script) result {
			run := streaming.begin(s, b, src, connector)
			first := run.began.at.Sub(run.launched) + run.follow(s, 1).elapsed
			run.complete(s)
			return result{elapsed: first}
		}))
	}
	if len(b.builds) > 0 { // The broker makes its transaction log on first use.
		b.step(s, "warming up the broker", func(s *stack.Script) { subjects[0].run(s) })
	}
	return subjects
}

// idleSubjects watch a connector that has published a few changes, and now has nothing to do.
func idleSubjects(_ *stack.Script, b *bench) (subjects []subject) {
	src := b.backlog(baseCase(changesEach))
	for _, connector := range b.walposts(variant{}) {
		subjects = append(subjects, connector.doing(func(s *stack.Script) result {
			run := streaming.begin(s, b, src, connector)
			run.follow(s, run.records)
			// It passes over whatever was logged for other scenarios.
			src.Await(s, "SELECT EXISTS (SELECT FROM pg_stat_replication WHERE sent_lsn >= $1::text::pg_lsn)",
				stack.Value[string](s, src.Database, "SELECT pg_current_wal_flush_lsn()::text"))
			pause(s, min(b.span(), 3*time.Second))
			began := run.meter.read()
			pause(s, b.span())
			measured := run.meter.read().since(began)
			measured.memory = run.complete(s).memory
			return measured
		}))
	}
	return subjects
}

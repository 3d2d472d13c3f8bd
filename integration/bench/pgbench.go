package main

import (
	"errors"
	"runtime"
	"strconv"
	"time"

	"github.com/walpost/walpost/integration/stack"
)

// pgbenchState is equal at source and target once the sink has caught up. pgbench never deletes.
const pgbenchState = `SELECT (SELECT (count(*), sum(hashint8(aid::int8 * abalance))) FROM pgbench_accounts),
	(SELECT (count(*), sum(hashint8(tid::int8 * tbalance))) FROM pgbench_tellers),
	(SELECT (count(*), sum(hashint8(bid::int8 * bbalance))) FROM pgbench_branches),
	(SELECT (count(*), sum(hashint8(id * delta))) FROM pgbench_history)`

func pgbenchSubjects(_ *stack.Script, b *bench) (subjects []subject) {
	for _, build := range b.builds {
		subjects = append(subjects, subject{
			name: build.name, role: product, build: build.name,
			run: func(s *stack.Script) result { return underPgbench(s, b, build) },
		})
	}
	return subjects
}

// underPgbench runs connector and sink while pgbench writes as fast as it can. Its delays are the age of the
// newest row in the target, and at last the time from pgbench's end until the target is equal.
func underPgbench(s *stack.Script, b *bench, build build) result {
	const changesPerTransaction, sampleEvery = 4, 200 * time.Millisecond
	clients := strconv.Itoa(2 * runtime.NumCPU())
	src, target := b.postgres.NewDatabase(s), b.postgres.NewDatabase(s)
	s.Cleanup(func() { b.kafka.DeleteTopics(s, src.Name) })
	b.postgres.Tool(s, "pgbench", "--initialize", "--scale", strconv.Itoa(1+b.size/300_000), src.URL())
	src.Exec(s, "ALTER TABLE pgbench_history ADD id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY")
	pipeline := b.startWalpost(s, build.path, build.name, "run", b.pipelineFile(s, src.Connector(), target, nil))
	awaitEqual := func() {
		want := src.Rows(s, pgbenchState)[0]
		stack.Eventually(s, func() error {
			pipeline.checkHealth()
			got, err := target.TryRows(s, pgbenchState)
			if err == nil && got[0] != want {
				err = errors.New("the target has " + got[0] + ", and the source " + want)
			}
			return err
		})
	}
	awaitEqual()
	src.Exec(s, "CHECKPOINT")

	meter, conn, ended := b.meter(s, pipeline.pid), target.Conn(s), make(chan struct{})
	began := meter.read()
	go func() {
		defer close(ended)
		b.postgres.Tool(s, "pgbench", "--no-vacuum", "--protocol=prepared", "--client", clients, "--time", strconv.Itoa(int(b.span().Seconds())), src.URL())
	}()
	var delays []time.Duration
	for writing := true; writing; {
		select {
		case <-ended:
			writing = false
		case <-time.After(sampleEvery):
			age := time.Since(began.at)
			stack.Check(s, "watching the target", conn.QueryRow(s.Context(),
				"SELECT coalesce((SELECT localtimestamp - mtime FROM pgbench_history ORDER BY id DESC LIMIT 1), $1)", age).Scan(&age))
			delays = append(delays, age)
		}
	}
	end := meter.read()
	awaitEqual()
	measured := end.since(began)
	delays = append(delays, time.Since(end.at))
	measured.delays, measured.memory = delays, peakMemory(s, pipeline.pid)
	measured.work = changesPerTransaction * stack.Value[int](s, src, "SELECT count(*) FROM pgbench_history")
	pipeline.stop()
	return measured
}

package main

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/integration/stack"
)

const (
	commitEvery = time.Millisecond
	// writers is enough connections to keep that pace while each waits for the disk.
	writers = 16
)

func latencySubjects(s *stack.Script, b *bench) (subjects []subject) {
	json := formats["json"] // from which the time of the commit is easily read
	connectors := b.walposts(variant{format: json})
	if b.withBaseline {
		connectors = append(connectors, b.debezium(s, json, eager))
	}
	for _, connector := range connectors {
		run := func(s *stack.Script) result { return measureLatency(s, b, connector) }
		b.step(s, "warming up "+connector.name, func(s *stack.Script) { run(s) })
		subjects = append(subjects, connector.doing(run))
	}
	return subjects
}

// measureLatency takes each delay from the commit's time in PostgreSQL's log to its arrival at a read_committed
// consumer. The first fifth, in which the connector meets the table, does not count.
func measureLatency(s *stack.Script, b *bench, connector connector) result {
	src := newSource(s, b.postgres, workload{tables: 1}, newRows(int(b.span()/commitEvery), envelope.OpCreate))
	run := following.begin(s, b, src, connector)
	consumer := b.kafka.Client(s, kgo.ConsumeTopics(run.topics...), kgo.FetchIsolationLevel(kgo.ReadCommitted()))

	ctx, cancel := context.WithTimeout(s.Context(), b.span()+stallLimit)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	insert := "INSERT INTO orders VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)"
	due := make(chan change)
	for range writers {
		conn := src.Conn(s)
		group.Go(func() error {
			for c := range due {
				if _, err := conn.Exec(ctx, insert, orderAt(c.id, 0).values()...); err != nil {
					return err
				}
			}
			return nil
		})
	}
	began := run.meter.read()
	group.Go(func() error { return pace(ctx, src.changes, due) })
	var delays []time.Duration
	group.Go(func() (err error) {
		delays, err = receive(ctx, consumer, len(src.changes))
		return err
	})
	stack.Check(s, "measuring latency", group.Wait())
	measured := run.meter.read().since(began)
	measured.delays = delays[len(delays)/5:]
	run.complete(s)
	return measured
}

// pace keeps to its timetable, however long a commit takes.
func pace(ctx context.Context, changes []change, due chan<- change) error {
	defer close(due)
	start := time.Now()
	for i, c := range changes {
		time.Sleep(time.Until(start.Add(time.Duration(i) * commitEvery)))
		select {
		case due <- c:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func receive(ctx context.Context, consumer *kgo.Client, n int) (delays []time.Duration, _ error) {
	for len(delays) < n {
		fetches := consumer.PollFetches(ctx)
		now := time.Now()
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		for _, record := range fetches.Records() {
			_, source, _ := bytes.Cut(record.Value, []byte(`"source":`))
			_, rest, _ := bytes.Cut(source, []byte(`"ts_us":`))
			digits, _, _ := bytes.Cut(rest, []byte(","))
			committed, err := strconv.ParseInt(string(digits), 10, 64)
			if err != nil {
				return nil, fmt.Errorf("no source.ts_us in %q", record.Value)
			}
			delays = append(delays, now.Sub(time.UnixMicro(committed)))
		}
	}
	return delays, nil
}

package main

import (
	"encoding/json"
	"os"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/postgres"
)

// sinkSubjects publishes the backlog once, and returns the chosen ways to apply it to an empty database.
func sinkSubjects(s *stack.Script, b *bench) []subject {
	src := b.backlog(baseCase(b.size))
	var subjects []subject
	if len(b.builds) > 0 {
		s.Logf("  publishing the backlog")
		published := streaming.begin(s, b, src, b.walpostConnector(b.builds[0], variant{}))
		published.complete(s)
		for _, build := range b.builds {
			subjects = append(subjects, intoTarget(s, b, src, subject{name: build.name, role: product, build: build.name},
				func(s *stack.Script, target *stack.Database) result {
					return runSink(s, b, build, published.topics[0], target, src.changes)
				}))
		}
	}
	if b.withBaseline {
		subjects = append(subjects, intoTarget(s, b, src, subject{name: "row-wise upserts", role: baseline},
			func(s *stack.Script, target *stack.Database) result { return upsertRowWise(s, b, target, src.changes) }))
	}
	return subjects
}

// intoTarget gives each run of apply a new database, and then compares that with the source.
func intoTarget(s *stack.Script, b *bench, src *source, named subject, apply func(*stack.Script, *stack.Database) result) subject {
	want := digest(s, src.Database, "true")
	named.run = func(s *stack.Script) result {
		target := b.postgres.NewDatabase(s)
		s.Cleanup(func() { src.Exec(s, "DROP DATABASE "+target.Name+" WITH (FORCE)") })
		src.Exec(s, "CHECKPOINT")
		measured := apply(s, target)
		measured.work = len(src.changes)
		if got := digest(s, target, "NOT __deleted"); got != want {
			s.Fatalf("the target differs from the source: its count and checksum are %s, not %s", got, want)
		}
		return measured
	}
	return named
}

func runSink(s *stack.Script, b *bench, build build, topic string, target *stack.Database, changes []change) result {
	file, conn := b.pipelineFile(s, nil, target, stack.Properties{"topics": topic}), target.Conn(s)
	sink := b.startWalpost(s, build.path, build.name, "sink", file)
	meter := b.meter(s, sink.pid)
	measured := meter.follow(s, sink, meter.read(), func() (int64, bool) { return applied(s, conn, changes) })
	sink.stop()
	return measured
}

// pipelineFile describes a sink into target, and a connector too unless that is nil.
func (b *bench) pipelineFile(s *stack.Script, connector stack.Properties, target *stack.Database, sink stack.Properties) string {
	pipeline := map[string]any{
		"name":  target.Name,
		"kafka": stack.Merge(b.kafka.Properties(), b.format.properties(b.registryURL)),
		"sinks": []stack.Properties{stack.Merge(stack.Properties{"name": target.Name, "connection.url": target.URL()}, sink, b.sinkSettings)},
	}
	if connector != nil {
		pipeline["source"] = stack.Merge(connector, b.sourceSettings)
	}
	text, err := json.Marshal(pipeline) // JSON is YAML too.
	stack.Check(s, "encoding the pipeline", err)
	return stack.WriteFile(s, "pipeline.yaml", string(text))
}

// applied tells how far a sink has come by a few index look-ups. The last transaction's updates and deletes are
// the last records of every partition.
func applied(s *stack.Script, conn *pgx.Conn, changes []change) (progress int64, all bool) {
	// Until the last insert is there one cheap query is enough. The baseline is not watched at all.
	var highest int64
	err := conn.QueryRow(s.Context(), "SELECT coalesce(max(id), 0) FROM orders").Scan(&highest)
	if postgres.Code(err) == postgres.UndefinedTable {
		return 0, false
	}
	stack.Check(s, "watching the target", err)
	last := changes[len(changes)-updatesEach-deletesEach:]
	if highest < changes[len(changes)-len(last)-1].id {
		return highest, false
	}
	var updated, deleted []int64
	var revisions []int32
	for _, c := range last {
		if c.op == envelope.OpDelete {
			deleted = append(deleted, c.id)
		} else {
			updated, revisions = append(updated, c.id), append(revisions, c.revision)
		}
	}
	var arrived int64
	stack.Check(s, "watching the target", conn.QueryRow(s.Context(), `
		SELECT count(*) FROM orders
		WHERE id = ANY($1::bigint[] || $2::bigint[])
		  AND CASE WHEN id = ANY($2) THEN __deleted ELSE revision = ($3::integer[])[array_position($1, id)] END`,
		updated, deleted, revisions).Scan(&arrived))
	return highest + arrived, arrived == int64(len(last))
}

// upsertRowWise is the usual hand-written sink at its best: it has its changes in memory, with no Kafka to read and no
// JSON to decode.
func upsertRowWise(s *stack.Script, b *bench, target *stack.Database, changes []change) result {
	const batchSize = 500
	target.Exec(s, "CREATE TABLE orders ("+strings.ReplaceAll(orderDefinitions, " NOT NULL", "")+
		", __deleted boolean NOT NULL, __version_commit bigint NOT NULL, __version_change bigint NOT NULL) WITH (fillfactor = 90)") // as the sink's
	onConflict := func(columns string) string {
		columns += ", __version_commit, __version_change"
		return " ON CONFLICT (id) DO UPDATE SET (" + columns + ") = (EXCLUDED." + strings.ReplaceAll(columns, ", ", ", EXCLUDED.") + ")" +
			" WHERE (orders.__version_commit, orders.__version_change) <= (EXCLUDED.__version_commit, EXCLUDED.__version_change)"
	}
	upsert := "INSERT INTO orders VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, false, $11, $11)" +
		onConflict(strings.TrimPrefix(orderColumns, "id, ")+", __deleted")
	remove := "INSERT INTO orders (id, __deleted, __version_commit, __version_change) VALUES ($1, true, $2, $2)" +
		onConflict("__deleted")

	// The next batch is made while this one is applied.
	batches := make(chan *pgx.Batch, 4)
	conn, meter := target.Conn(s), b.meter(s, os.Getpid())
	began := meter.read()
	go func() {
		defer close(batches)
		var version int64
		for chunk := range slices.Chunk(changes, batchSize) {
			batch := &pgx.Batch{}
			for _, c := range chunk {
				if version++; c.op == envelope.OpDelete {
					batch.Queue(remove, c.id, version)
				} else {
					batch.Queue(upsert, append(orderAt(c.id, c.revision).values(), version)...)
				}
			}
			batches <- batch
		}
	}()
	var err error
	for batch := range batches {
		if err == nil {
			err = conn.SendBatch(s.Context(), batch).Close() // pgx prepares each statement once; a batch is one transaction
		}
	}
	stack.Check(s, "upserting", err)
	return meter.read().since(began)
}

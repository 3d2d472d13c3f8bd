// Package operations tests status, verify, offsets and teardown, from the built binary and on real servers.
package operations

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { audit.Main(m) }

const items = "CREATE TABLE items (id int PRIMARY KEY, name text, n int NOT NULL DEFAULT 0);"

func itemsUpTo(n int) string {
	return items + fmt.Sprintf("INSERT INTO items SELECT i, 'item ' || i FROM generate_series(1, %d) i;", n)
}

// pipeline is a connector and one sink, in processes of their own and one file.
type pipeline struct {
	*audit.Rig
	target   *stack.Database
	settings stack.Properties
	sink     *stack.Process
}

func newPipeline(t *testing.T, schema string, source, sink stack.Properties) *pipeline {
	r := audit.New(t, schema, audit.Partitions(2), source)
	target := stack.NewDatabase(t)
	return &pipeline{Rig: r, target: target, settings: stack.Merge(stack.Properties{"name": target.Name, "connection.url": target.URL()}, sink)}
}

// file is in JSON, which YAML includes.
func (p *pipeline) file() string {
	source := stack.Merge(p.Properties)
	delete(source, "bootstrap.servers")
	text, err := json.Marshal(map[string]any{"name": p.DB.Name, "kafka": p.Kafka.Properties(), "source": source, "sinks": []any{p.settings}})
	stack.Check(p, "encoding the pipeline", err)
	return stack.WriteFile(p, "pipeline.yaml", string(text))
}

func (p *pipeline) command(name string, args ...string) *stack.Process {
	return stack.StartWalpost(p, append([]string{name, p.file()}, args...)...)
}

func (p *pipeline) startSink() {
	p.sink = p.command("sink")
	p.sink.AwaitLog(p, "partitions assigned")
}

func (p *pipeline) stopSink() { p.Equal("the sink's exit status", p.sink.Stop(p), 0) }

// run starts both, and waits until the target has the snapshot.
func (p *pipeline) run() {
	p.Start()
	p.startSink()
	p.drain()
}

// drain waits until the sink has applied all that is committed at the source.
func (p *pipeline) drain() {
	p.Flush()
	p.sink.Eventually(p, func() error {
		ends, err := p.Kafka.Admin(p).ListEndOffsets(p.Context(), p.Kafka.Topics(p, p.DB.Name+".public.")...)
		for topic, partitions := range ends {
			for partition, end := range partitions {
				rows, _ := p.target.TryRows(p, "SELECT FROM walpost.positions WHERE topic = $1 AND partition = $2 AND next_offset >= $3", topic, partition, end.Offset)
				if end.Offset > 0 && len(rows) == 0 {
					return fmt.Errorf("the sink has not passed offset %d of %s, partition %d", end.Offset, topic, partition)
				}
			}
		}
		return err
	})
}

// output waits for a command to end with a status, and decodes what it has printed.
func output[V any](r *audit.Rig, command *stack.Process, status int, parts ...string) (value V) {
	r.Helper()
	r.Exits(command, status, parts...)
	stack.Check(r, "decoding the output", json.Unmarshal([]byte(command.Stdout()), &value))
	return value
}

// hasLine checks that one line of a command's output has these words, whatever the space between them.
func hasLine(r *audit.Rig, command *stack.Process, words string) {
	r.Helper()
	for line := range strings.Lines(command.Stdout()) {
		if strings.Contains(strings.Join(strings.Fields(line), " "), words) {
			return
		}
	}
	r.Fatalf("no line has %q", words)
}

// keepWriting runs a statement over and over on a session of its own, until the function that it returns is called.
func keepWriting(r *audit.Rig, sql string) (stop func()) {
	conn := r.DB.Conn(r)
	ctx, cancel := context.WithCancel(r.Context())
	var writing sync.WaitGroup
	writing.Go(func() {
		for ctx.Err() == nil {
			if _, err := conn.Exec(context.WithoutCancel(ctx), sql+"; SELECT pg_sleep(0.005)"); err != nil {
				r.Errorf("writing: %v", err)
				return
			}
		}
	})
	stop = func() { cancel(); writing.Wait() }
	r.Cleanup(stop)
	return stop
}

//go:build hosted

package hosted

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { stack.Main(m) }

const items = "CREATE TABLE items (id int PRIMARY KEY, name text); INSERT INTO items VALUES (1, 'one'), (2, 'two');"

// pipeline is a source, a target, and the file that connects them.
type pipeline struct {
	*testing.T
	db, target          *stack.Database
	kafka, source, sink stack.Properties
}

func newPipeline(t *testing.T, schema string) *pipeline {
	return pipelineBetween(t, stack.NewDatabase(t), stack.NewDatabase(t), schema)
}

func pipelineBetween(t *testing.T, db, target *stack.Database, schema string) *pipeline {
	db.Exec(t, schema)
	return &pipeline{
		T: t, db: db, target: target, kafka: stack.SharedKafka(t).Properties(), source: db.Connector(),
		sink: stack.Properties{"name": target.Name, "connection.url": target.URL()},
	}
}

// start runs a command on the pipeline's file, which is in JSON, a subset of YAML.
func (p *pipeline) start(command string, args ...string) *stack.Process {
	text, err := json.Marshal(map[string]any{"name": p.db.Name, "kafka": p.kafka, "source": p.source, "sinks": []any{p.sink}})
	stack.Check(p, "encoding the pipeline", err)
	return stack.StartWalpost(p, append([]string{command, stack.WriteFile(p, "pipeline.yaml", string(text))}, args...)...)
}

// awaitCopy waits until a query gives the same rows on the target as on the source.
func (p *pipeline) awaitCopy(walpost *stack.Process, query string) {
	p.Helper()
	want := p.db.Rows(p, query)
	walpost.Eventually(p, func() error {
		if strings.Contains(walpost.Log(), "level=ERROR") { // `walpost run` outlives a sink that has failed.
			p.Fatal("walpost has logged an error")
		}
		got, err := p.target.TryRows(p, query)
		if err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("the target has %.300q, and the source %.300q", got, want)
		}
		return err
	})
}

// insertArrives adds a row to items, and waits for the target to have it.
func (p *pipeline) insertArrives(walpost *stack.Process) {
	p.Helper()
	p.db.Exec(p, "INSERT INTO items SELECT max(id) + 1, 'new' FROM items")
	p.awaitCopy(walpost, "SELECT id, name FROM items ORDER BY id")
}

func urlAt(address string, db *stack.Database) string {
	return "postgres://postgres@" + address + "/" + db.Name
}

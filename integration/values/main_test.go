//go:build values

// Package values tests that a copy has the source's values, and that no topic or log has those that the user hid.
package values

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { audit.Main(m) }

type properties = stack.Properties

// pipeline is a connector and a sink that each have a file of their own, so that unmapped types have no field.
type pipeline struct {
	*audit.Rig
	target       *stack.Database
	sinkSettings properties
	sink         *stack.Process
}

func newPipeline(t *testing.T, schema string, settings ...properties) *pipeline {
	t.Helper()
	t.Parallel()
	return between(t, stack.NewDatabase(t), stack.NewDatabase(t), schema, settings...)
}

func between(t *testing.T, source, target *stack.Database, schema string, settings ...properties) *pipeline {
	t.Helper()
	r := audit.On(t, source, schema, settings...)
	return &pipeline{Rig: r, target: target, sinkSettings: stack.Merge(r.Kafka.Properties(), properties{
		"connection.url": target.URL(), "topics.regex": source.Name + `\.public\..*`, "delete.mode": "hard",
		"consumer.override.session.timeout.ms": "6000",
	})}
}

// formats are the three forms of records.
var formats = map[string]func(*pipeline){
	"json": func(*pipeline) {},
	"json with schemas": func(p *pipeline) {
		maps.Copy(p.Properties, properties{"key.converter.schemas.enable": "true",
			"value.converter.schemas.enable": "true"})
	},
	"avro": func(p *pipeline) {
		registry := srfake.New()
		p.Cleanup(registry.Close)
		for _, converter := range []string{"key.converter", "value.converter"} {
			avro := properties{converter: "io.confluent.connect.avro.AvroConverter",
				converter + ".schema.registry.url": registry.URL()}
			delete(p.Properties, converter+".schemas.enable")
			maps.Copy(p.Properties, avro)
			maps.Copy(p.sinkSettings, avro)
		}
	},
}

func (p *pipeline) sinkFile() string { return stack.ConnectorFile(p, p.target.Name, p.sinkSettings) }

func (p *pipeline) startSink() { p.sink = p.Spawn("sink", p.sinkFile()) }

func (p *pipeline) run() {
	p.Helper()
	p.Start()
	p.startSink()
}

// columnsOf returns a source table's column names.
func (p *pipeline) columnsOf(table string) []string {
	return stack.Column[string](p, p.DB, `SELECT attname::text FROM pg_attribute
		WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum`, table)
}

// texts returns each value of a table as "id column: text", sorted. The first column must tell the rows apart.
// The settings are those under which walpost reads a value that the target must store as text.
func texts(t *testing.T, conn *pgx.Conn, table string, columns []string) ([]string, error) {
	t.Helper()
	sql := "SET search_path = pg_catalog; SET IntervalStyle = iso_8601; SELECT " + strings.Join(columns, ", ") +
		" FROM public." + table
	results, err := conn.PgConn().Exec(t.Context(), sql).ReadAll()
	if err != nil {
		return nil, err
	}
	var all []string
	for _, row := range results[2].Rows {
		for i, value := range row {
			text := fmt.Sprintf("%q", value)
			if value == nil {
				text = "NULL"
			}
			all = append(all, fmt.Sprintf("%s %s: %s", row[0], columns[i], text))
		}
	}
	slices.Sort(all)
	return all, nil
}

// awaitEqual waits until every value of the tables has the same text on the target as at the source.
func (p *pipeline) awaitEqual(tables ...string) {
	p.Helper()
	source, target := p.DB.Conn(p), p.target.Conn(p)
	for _, table := range tables {
		columns := p.columnsOf(table)
		want, err := texts(p.T, source, table, columns)
		stack.Check(p, "reading "+table, err)
		p.sink.Eventually(p, func() error {
			if p.Walpost.Exited() {
				p.Fatal("the connector has ended")
			}
			got, err := texts(p.T, target, table, columns)
			if err == nil && !slices.Equal(got, want) {
				err = fmt.Errorf("%s: only the source has\n%.2000s\nand only the target\n%.2000s", table,
					lacking(want, got), lacking(got, want))
			}
			return err
		})
	}
}

// lacking returns the lines of some that sorted does not have.
func lacking(some, sorted []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(some), func(line string) bool {
		_, found := slices.BinarySearch(sorted, line)
		return found
	}), "\n")
}

// verify runs the command, and returns the differences as "table key kind columns", sorted, and all of its output.
func (p *pipeline) verify(status int, args ...string) (differences []string, output string) {
	p.Helper()
	process := p.Command("verify", append([]string{"--json", "--timeout=2m", "--sink-file", p.sinkFile()}, args...)...)
	got := process.Wait(p)
	var verdict struct {
		Tables []struct {
			Table, Reason string
			Differences   []struct {
				Key, Columns []string
				Kind         string
			}
		}
	}
	stack.Check(p, "reading the verdict", json.Unmarshal([]byte(process.Stdout()), &verdict))
	for _, table := range verdict.Tables {
		if table.Reason != "" {
			p.Errorf("verify says of %s: %s", table.Table, table.Reason)
		}
		for _, d := range table.Differences {
			words := []string{strings.TrimPrefix(table.Table, "public."), strings.Join(d.Key, ","), d.Kind,
				strings.Join(d.Columns, ",")}
			differences = append(differences, strings.TrimSpace(strings.Join(words, " ")))
		}
	}
	slices.Sort(differences)
	if got != status {
		p.Fatalf("verify ends with status %d, not %d, and finds %q", got, status, differences)
	}
	return differences, process.Log()
}

// large is an expression for text that is stored out of line.
const large = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 1000) n)"

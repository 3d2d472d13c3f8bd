// Package check tests `walpost check`, its set-up SQL, and the same checks at start-up.
package check

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/finding"
)

func TestMain(m *testing.M) { stack.Main(m) }

type properties = stack.Properties

const orders = "CREATE TABLE orders (id int PRIMARY KEY, total int); INSERT INTO orders VALUES (1, 10);"

// pipeline is a source, as the superuser until a test says otherwise, and any sinks.
type pipeline struct {
	*testing.T
	db     *stack.Database
	kafka  *stack.Kafka
	source properties
	sinks  []properties
	// target is the database of the last sink added.
	target *stack.Database
}

func newPipeline(t *testing.T, schema string, more ...properties) *pipeline {
	t.Helper()
	t.Parallel()
	return on(t, stack.NewDatabase(t), schema, more...)
}

// on runs schema in db. NAME in SQL stands for the database's name, which also starts that of each role.
func on(t *testing.T, db *stack.Database, schema string, more ...properties) *pipeline {
	t.Helper()
	p := &pipeline{T: t, db: db, kafka: stack.SharedKafka(t), source: stack.Merge(db.Connector(), stack.Merge(more...))}
	p.exec(schema)
	return p
}

func (p *pipeline) exec(sql string) {
	p.Helper()
	p.db.Exec(p, strings.ReplaceAll(sql, "NAME", p.db.Name))
}

// asNobody makes the source use a role that can log in, and no more.
func (p *pipeline) asNobody() {
	p.Helper()
	p.exec("CREATE ROLE NAME LOGIN")
	p.source["database.user"] = p.db.Name
}

// addSink adds a sink with a target of its own, and a role that does not exist unless it is postgres.
func (p *pipeline) addSink(superuser bool, more ...properties) {
	p.Helper()
	p.target = stack.NewDatabase(p.T)
	url := p.target.URL()
	if !superuser {
		url = "postgres://" + p.target.Name + "@" + p.target.Server.Addr + "/" + p.target.Name
	}
	p.sinks = append(p.sinks, stack.Merge(properties{"name": p.target.Name, "connection.url": url}, stack.Merge(more...)))
}

func (p *pipeline) start(command string, args ...string) *stack.Process {
	p.Helper()
	parts := map[string]any{"name": p.db.Name, "kafka": p.kafka.Properties()}
	if p.source != nil {
		parts["source"] = p.source
	}
	if p.sinks != nil {
		parts["sinks"] = p.sinks
	}
	text, err := json.Marshal(parts)
	stack.Check(p, "writing the pipeline", err)
	return stack.StartWalpost(p, append([]string{command, stack.WriteFile(p, "pipeline.json", string(text))}, args...)...)
}

// stream runs the connector until it has published the first row of orders.
func (p *pipeline) stream() *stack.Process {
	p.Helper()
	connector := p.start("connect")
	connector.AwaitLog(p, "msg=streaming")
	p.kafka.Read(p, p.topic("orders"), 1)
	return connector
}

func (p *pipeline) topic(table string) string { return p.db.Name + ".public." + table }

type report struct {
	p        *pipeline
	text     string
	OK       bool
	Tables   []struct{ Table, Topic string }
	Findings finding.List
}

// check also sees that the exit status agrees with the findings.
func (p *pipeline) check(args ...string) *report {
	p.Helper()
	process := p.start("check", append(args, "--json")...)
	status := process.Wait(p)
	r := &report{p: p, text: process.Stdout()}
	stack.Check(p, "reading the report", json.Unmarshal([]byte(r.text), r))
	clean := len(r.Findings.Of(finding.Note)) == len(r.Findings)
	if r.OK != clean || clean != (status == 0) || status > 1 {
		p.Fatalf("the status is %d for:\n%s", status, r.text)
	}
	return r
}

// has demands a finding whose text has all the parts.
func (r *report) has(severity finding.Severity, check finding.Check, parts ...string) finding.Finding {
	r.p.Helper()
	for _, f := range r.Findings.Of(severity) {
		if f.Check == check && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(f.String(), part) }) {
			return f
		}
	}
	r.p.Fatalf("there is no %s of check %s with %q in:\n%s", severity, check, parts, r.text)
	return finding.Finding{}
}

func (r *report) lacks(check finding.Check) {
	r.p.Helper()
	if slices.ContainsFunc(r.Findings, func(f finding.Finding) bool { return f.Check == check }) {
		r.p.Fatalf("there is a finding of check %s in:\n%s", check, r.text)
	}
}

func (r *report) passes() *report {
	r.p.Helper()
	if !r.OK {
		r.p.Fatalf("the check fails:\n%s", r.text)
	}
	return r
}

// obey runs the SQL of every error and warning, in the order given.
func (r *report) obey() {
	r.p.Helper()
	for _, g := range r.Findings.Groups() {
		db := r.p.db
		if g.Sink != "" {
			db = r.p.target
		}
		for _, statement := range g.SQL {
			if g.Severity != finding.Note {
				db.Exec(r.p, statement)
			}
		}
	}
}

// untouched fails if there is any trace of a connector.
func (p *pipeline) untouched() {
	p.Helper()
	traces := p.db.Rows(p, `SELECT slot_name::text FROM pg_replication_slots WHERE database = current_database() UNION ALL SELECT pubname FROM pg_publication`)
	if traces = append(traces, p.kafka.Topics(p, p.db.Name)...); len(traces) > 0 {
		p.Errorf("there are %q", traces)
	}
}

// quiet stops a process, which must have had nothing to complain of.
func (p *pipeline) quiet(process *stack.Process) {
	p.Helper()
	if status := process.Stop(p); status != 0 {
		p.Errorf("the status is %d", status)
	}
	for line := range strings.Lines(process.Log()) {
		if !strings.Contains(line, "level=INFO") && !strings.Contains(line, "waits for an open transaction") { // of another test
			p.Errorf("the log has a complaint: %s", line)
		}
	}
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

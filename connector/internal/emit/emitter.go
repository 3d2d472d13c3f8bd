// Package emit decides which records a change becomes, and adds them to a batch.
package emit

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/connector/internal/publish"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/offsets"
)

// Emitter fills a batch. It is for one goroutine. Its methods add all the records of a change or none.
type Emitter struct {
	cfg     *config.Source
	log     *slog.Logger
	plans   *plan.Compiler
	topics  *publish.Topics
	state   *offsets.State
	batch   *publish.Batch
	ship    func(context.Context) error
	control *publish.Topic

	// context holds Debezium's context headers, which all records of rows share.
	context []kgo.RecordHeader
	skipped [256]bool // by operation
	// warned holds the tables for which a truncate without an event has been logged.
	warned map[string]bool
	// tallies are those of the tables that have events in the batch.
	tallies []*tally
	routing routing
	// unlimited is set while a change is encoded for the dead-letter topic, and so may have any size.
	unlimited bool

	transaction   transaction
	heartbeats    fixed[plan.Heartbeat]
	boundaries    fixed[plan.Boundary]
	messages      fixed[plan.Message]
	notifications fixed[plan.Notification]
}

// New returns an emitter that adds to batch, and keeps in state what it has told the control topic.
// Ship sends the batch on its way together with the state, and leaves it empty.
func New(ctx context.Context, cfg *config.Source, log *slog.Logger, topics *publish.Topics, state *offsets.State,
	batch *publish.Batch, ship func(context.Context) error,
) (*Emitter, error) {
	e := &Emitter{cfg: cfg, log: log, topics: topics, state: state, batch: batch, ship: ship, warned: map[string]bool{}}
	var err error
	if e.plans, err = plan.NewCompiler(cfg, log); err != nil {
		return nil, err
	}
	if e.control, err = topics.Control(ctx); err != nil {
		return nil, err
	}
	if e.control.Created {
		for _, table := range state.Tables() {
			table.Shape = ""
			state.Touch(table)
		}
	}
	for op, skip := range cfg.Events.Skipped {
		e.skipped[op] = skip && op != envelope.OpRead
	}
	if cfg.Events.ContextHeaders {
		run, err := uuid.NewV7()
		if err != nil {
			return nil, fmt.Errorf("making a run id: %w", err)
		}
		e.context = []kgo.RecordHeader{
			{Key: "__debezium.context.connectorLogicalName", Value: []byte(cfg.Topics.Prefix)},
			{Key: "__debezium.context.taskId", Value: []byte("0")},
			{Key: "__debezium.context.connectorName", Value: []byte("postgresql")},
			{Key: "__debezium.context.runId", Value: []byte(run.String())},
		}
	}
	e.heartbeats = fixed[plan.Heartbeat]{compile: e.plans.Heartbeats, ensure: topics.Log}
	e.boundaries = fixed[plan.Boundary]{compile: e.plans.Boundaries, ensure: topics.Transactions}
	e.messages = fixed[plan.Message]{compile: e.plans.Messages, ensure: topics.Log}
	e.notifications = fixed[plan.Notification]{compile: e.plans.Notifications, ensure: topics.Log}
	return e, nil
}

// Full reports whether the batch should be shipped before more is added.
func (e *Emitter) Full() bool { return e.batch.Full() }

// Ship sends the batch on its way, waiting for the one before it. The state must cover just what has been added.
func (e *Emitter) Ship(ctx context.Context) error { return e.ship(ctx) }

// Log writes a line once what has been added so far is committed.
func (e *Emitter) Log(level slog.Level, message string, attributes ...any) {
	e.batch.OnCommit(func() { e.log.Log(context.Background(), level, message, attributes...) })
}

// Table is a table in one shape, with its plan and its topic.
type Table struct {
	*catalog.Table
	// Topic is where its records go. If transforms send them to several topics or to none, it need not exist.
	Topic *publish.Topic
	// Describe, if it is set, gives a new description when a row does not fit the schema. ALTER TYPE … ADD VALUE,
	// for one, sends no Relation message.
	Describe func(context.Context) (*catalog.Table, error)

	plan   *plan.Table
	name   string
	stored *offsets.Table
	tally  *tally
	shape  string // a fingerprint of plan.Shape
	// described is set if its topic has all its events, as envelopes, and so far no others.
	described bool
	// scattered is set if Topic is only a name.
	scattered   bool
	reselection reselection
}

// Table compiles a table's plan, and makes sure of its topic.
func (e *Emitter) Table(ctx context.Context, source *catalog.Table) (*Table, error) {
	compiled, err := e.plans.Table(ctx, source)
	if err != nil {
		return nil, err
	}
	t := &Table{Table: source, plan: compiled, name: source.String(), stored: e.state.Table(source.Schema, source.Name)}
	if err := e.findTopic(ctx, t); err != nil {
		return nil, err
	}
	if err := e.planReselection(t); err != nil {
		return nil, err
	}
	compiled.Shape.Topic = t.Topic.Name
	shape, err := json.Marshal(compiled.Shape)
	if err != nil {
		return nil, fmt.Errorf("describing table %s: %w", source, err)
	}
	sum := sha256.Sum256(shape)
	t.shape = hex.EncodeToString(sum[:8])
	return t, nil
}

func (e *Emitter) recompile(ctx context.Context, t *Table) error {
	source := t.Table
	if t.Describe != nil {
		var err error
		if source, err = t.Describe(ctx); err != nil {
			return err
		}
	}
	wider, err := e.Table(ctx, source)
	if err == nil {
		wider.Describe = t.Describe
		*t = *wider
	}
	return err
}

// Announce publishes a table's shape for the events from version on, unless it is the last one published.
// The shape of an empty table lets a sink create it.
func (e *Emitter) Announce(t *Table, version envelope.Version) error {
	if t.stored.Shape == t.shape || !e.describes(t) {
		return nil
	}
	shape := t.plan.Shape
	shape.Since = version
	value, err := json.Marshal(envelope.Control{Format: envelope.ControlFormat, Table: &shape})
	if err != nil {
		return fmt.Errorf("describing table %s: %w", t.name, err)
	}
	key, _ := version.AppendText([]byte("table " + t.Topic.Name + " ")) // It cannot fail.
	if size := publish.Size(key, value, nil); size > e.control.Limit {
		return e.tooLarge("the description of table "+t.name, size, e.control)
	}
	e.batch.Add(e.control.Name, key, value, nil, time.Now())
	if t.stored.Shape != "" && t.Describe != nil {
		e.log.Info("a table's schema has changed; if ADD COLUMN … DEFAULT or a new type changed its existing rows, PostgreSQL sends no events for them, "+
			"and `walpost snapshot FILE TABLE` publishes them", "table", t.name)
	}
	t.stored.Shape = t.shape
	e.state.Touch(t.stored)
	return nil
}

func (e *Emitter) announceFresh(t *Table, version envelope.Version) error {
	if e.transaction.replay {
		return nil
	}
	return e.Announce(t, version)
}

// Floor tells consumers that the table's rows below version are gone.
func (e *Emitter) Floor(t *Table, version envelope.Version, cause envelope.FloorCause) {
	if e.describes(t) {
		e.batch.AddFloor(envelope.Floor{Topic: t.Topic.Name, Schema: t.Schema, Name: t.Name, Version: version, Cause: cause})
	}
}

// Package emit decides which records a change becomes, and adds them to a batch.
package emit

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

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
	// sweepScheduled is set until the sweeper has heard of a new sweep.
	sweepScheduled bool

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

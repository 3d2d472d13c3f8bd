package emit

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/connector/internal/publish"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/offsets"
)

// Table is a table in one shape, with its plan and its topic.
type Table struct {
	*catalog.Table
	// Topic is where its records go. If transforms send them to several topics or to none, it need not exist.
	Topic *publish.Topic
	// Describe, if it is set, gives a new description when a row does not fit the schema. ALTER TYPE … ADD VALUE,
	// for one, sends no Relation message.
	Describe func(context.Context) (*catalog.Table, error)

	plan    *plan.Table
	name    string
	stored  *offsets.Table
	tally   *tally
	shape   string // a fingerprint of plan.Shape
	keyForm string // see [keyForm]
	// described is set if its topic has all its events, as envelopes, and so far no others.
	described bool
	// scattered is set if Topic is only a name.
	scattered   bool
	reselection reselection
}

// Shape returns the table as [Emitter.Announce] describes it to consumers, if Described says that it does.
func (t *Table) Shape() *envelope.Table { return new(t.plan.Shape) }

// Described reports whether the table's topic has all its events, as envelopes, and no others.
func (t *Table) Described() bool { return t.described }

// Scattered reports whether the transforms send the table's records to several topics, or to none.
func (t *Table) Scattered() bool { return t.scattered }

// Keyless reports whether the table's records have no key, after any transforms.
func (t *Table) Keyless() bool {
	if x := t.plan.Transformed; x != nil {
		return x.Keyless
	}
	return len(t.Key) == 0
}

// Table compiles a table's plan, and makes sure of its topic.
func (e *Emitter) Table(ctx context.Context, source *catalog.Table) (*Table, error) {
	source, err := e.keepHidden(source)
	if err != nil {
		return nil, err
	}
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
	if t.keyForm, err = keyForm(e.cfg.Key, &compiled.Shape); err != nil {
		return nil, fmt.Errorf("describing the key of table %s: %w", source, err)
	}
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
	e.noteKeyForm(t)
	if t.stored.Shape == t.shape || !e.describes(t) {
		return nil
	}
	shape := t.plan.Shape
	shape.Since = version
	value, err := envelope.Control{Table: &shape}.Encode()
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

// floor tells consumers that the table's older rows are gone. The caller sets the floor's version and cause.
func (e *Emitter) floor(t *Table, floor envelope.Floor) {
	if e.describes(t) {
		floor.Topic, floor.Schema, floor.Name = t.Topic.Name, t.Schema, t.Name
		e.batch.AddFloor(floor)
	}
}

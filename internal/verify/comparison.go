package verify

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/money"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/progress"
	"github.com/walpost/walpost/offsets"
)

// comparison is one table of one sink.
type comparison struct {
	*run
	sink   *sinkWatch
	table  *offsets.Table
	topic  string
	modes  config.SinkTable
	result *Result

	source, target side
	// columns and key pair off with the attributes of both sides.
	columns, key []PublishedColumn
	// keyToSource has, for each key column that holds money, a function that rewrites the target's text for the source.
	keyToSource []money.Func
	// id is the target's row in the sink's books, and marksDeleted is set if it has the column for that.
	id           int32
	marksDeleted bool

	// hashed is set if a range of keys holds the same rows on both sides, and equal rows can have equal hashes.
	hashed bool
	// findsMissing and findsExtra are unset where such rows are meant to be, or cannot be told.
	findsMissing, findsExtra bool

	meter    *progress.Meter
	estimate int64
	// suspects differed when they were last read.
	suspects []*suspect
	// caughtUp is at or above the version of all that the last catchUp waited for, and below that of all that follows.
	caughtUp envelope.Version
}

func (c *comparison) compare(ctx context.Context) error {
	if c.modes.Write != config.WriteUpsert {
		return skip(fmt.Sprintf("under write.mode=%s the target is a history", c.modes.Write))
	}
	if route := c.routes[c.table.String()]; route.Flattened {
		return skip("a transform takes its envelopes apart, which the sink cannot read")
	} else if _, single := route.Only(); !single {
		return skip("a transform spreads its records over several topics")
	}
	if err := c.pair(ctx); err != nil {
		return err
	}
	c.meter = progress.Start(c.log, "verify", c.table.String(), 0, c.estimate)
	defer c.meter.Close()
	if err := c.scan(ctx); err != nil {
		return err
	}
	return c.settle(ctx)
}

func (c *comparison) conclude(err error) {
	r := c.result
	switch reason, skipped := errors.AsType[skip](err); {
	case skipped:
		r.Outcome, r.Reason = Skipped, string(reason)
	case postgres.Code(err) == postgres.InsufficientPrivilege:
		r.Outcome, r.Reason = Failed, err.Error()+"; verify needs SELECT on both tables, and BYPASSRLS where they have row security"
	case err != nil:
		r.Outcome, r.Reason = Failed, err.Error()
	case r.Differing() == 0:
		r.Outcome = Equal
	case c.Repair:
		r.Outcome = Repaired
	default:
		r.Outcome = Differs
	}
	if r.Missing > 0 && c.cfg.Snapshot.Mode == config.SnapshotNoData && !c.Repair {
		r.note("under snapshot.mode=no_data the rows from before the first start are not published")
	}
	if skipped := c.cfg.Events.Skipped; r.Differing() > 0 && (skipped[envelope.OpCreate] || skipped[envelope.OpUpdate]) {
		r.note("skipped.operations keeps inserts or updates from the target")
	}
}

// pair finds the target, and matches its columns with the source's.
func (c *comparison) pair(ctx context.Context) error {
	if err := errors.Join(c.source.prepare(ctx), c.target.prepare(ctx)); err != nil {
		return err
	}
	published, err := c.view.Describe(ctx, c.source.conn, c.table.OID, c.connector.state.HiddenNames(c.table.OID))
	if err != nil {
		return err
	}
	source, err := c.source.describe(ctx, postgres.Identifier(c.table.Schema)+"."+postgres.Identifier(c.table.Name))
	if err != nil {
		return err
	} else if source == nil || published.Schema != c.table.Schema || published.Name != c.table.Name {
		return errors.New("the source has renamed it, or this is not the server that the connector reads")
	}
	if c.result.Key = c.modes.Key; len(c.modes.Key) == 0 {
		if c.result.Key = published.Key; !published.KeyUnique {
			return skip(fmt.Sprintf("it has no key that is known to be unique; tables.%s.key names one", c.table))
		}
	}
	booked, target, err := c.findWholeTarget(ctx, published)
	if err != nil {
		return err
	}
	c.id, c.estimate, c.result.Target = booked.ID, source.Rows, target.Name
	if err := c.pairColumns(ctx, published, source, target, booked); err != nil {
		return err
	}
	if err := c.pairMoneyKeys(ctx); err != nil {
		return err
	}

	c.source.from, c.source.counts, c.source.marks = source.Name, c.source.hasKey(), []string{"t.xmin"}
	if !source.Partitioned {
		c.source.from = "ONLY " + source.Name // Tables that inherit from it are published under their own names.
	}
	if published.RowFilter != "" {
		c.source.counts += " AND (" + published.RowFilter + ")"
	}
	seed := rand.Int64()
	if c.source.seed, c.target.seed = seed, seed; !source.Whole {
		c.source.marks = []string{c.source.hash(c.source.rowText())}
	}
	live := "true"
	if c.marksDeleted = target.attribute(config.DeletedColumn) != nil; c.marksDeleted {
		live = "t." + config.DeletedColumn + " IS NOT TRUE"
	}
	c.target.from, c.target.counts = target.Name, c.target.hasKey()+" AND "+live
	c.target.marks = []string{"t.xmin", live, "t." + config.CommitColumn, "t." + config.ChangeColumn}
	c.chooseChecks()
	return errors.Join(c.source.prepare(ctx), c.target.prepare(ctx))
}

// hasKey leaves out rows with a NULL in their key, which no comparison finds and no sink writes.
func (s *side) hasKey() string {
	return "num_nulls(" + list(s.key, named) + ") = 0"
}

// findTarget waits for a sink that has yet to make the table.
func (c *comparison) findTarget(ctx context.Context) (*bookedTable, *relation, error) {
	var booked *bookedTable
	err := c.await(ctx, "sink "+c.sink.cfg.Name, func() (done bool, progress string, err error) {
		targets, err := c.sink.booked(ctx, c.target.conn, c.topic)
		// A table of the same topic that has no target of its own may be writing to this one's.
		if len(targets) > 0 && len(c.sharers[c.topic]) > 1 && slices.ContainsFunc(c.sharers[c.topic], func(table string) bool { return targets[table] == nil }) {
			err = skip(fmt.Sprintf("it shares topic %s with other tables, and perhaps its target too", c.topic))
		}
		booked = targets[c.table.String()]
		return booked != nil, "", err
	})
	if errors.Is(err, errStalled) {
		return nil, nil, fmt.Errorf("sink %s has not made its target yet; is it running? Its log says if it has stopped at this table", c.sink.cfg.Name)
	} else if err != nil {
		return nil, nil, err
	}
	target, err := c.target.describe(ctx, booked.Target)
	switch {
	case err != nil:
		return nil, nil, err
	case target == nil:
		return nil, nil, fmt.Errorf("its target %s has been dropped or renamed; the sink fills it again when it runs",
			booked.Target)
	case target.attribute(config.CommitColumn) == nil || target.attribute(config.ChangeColumn) == nil:
		return nil, nil, fmt.Errorf("its target %s lacks the sink's own columns; the sink's log has the SQL to add them", target.Name)
	}
	return booked, target, nil
}

// chooseChecks leaves out the checks that would raise false alarms.
func (c *comparison) chooseChecks() {
	c.findsMissing, c.findsExtra = true, true
	c.hashed = !slices.ContainsFunc(c.columns, func(column PublishedColumn) bool { return column.Hidden })
	for i, column := range c.key {
		from, to := c.source.key[i], c.target.key[i]
		if c.findsExtra && !c.survives(column, from, to) {
			c.findsExtra, c.hashed = false, false
			c.result.note("extra rows are not looked for, since the key column %s may not reach the target exactly", column.Name)
		}
		c.hashed = c.hashed && from.Order == to.Order && column.MoneyDigits == nil
	}
	if c.modes.Delete == config.DeleteIgnore || c.cfg.Events.Skipped[envelope.OpDelete] {
		c.findsExtra = false
		c.result.note("extra rows are not looked for, since deletes do not reach the target")
	}
	snapshotted, _ := c.cfg.Snapshot.Includes(c.table.Schema, c.table.Name) // The connector has applied the same patterns.
	if _, own := c.cfg.Snapshot.Overrides[c.table.String()]; own || !snapshotted {
		c.findsMissing = false
		c.result.note("missing rows are not looked for, since the snapshot is set to leave rows out")
	}
}

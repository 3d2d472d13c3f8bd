package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/consumer/pgsink"
	"github.com/walpost/walpost/internal/money"
	"github.com/walpost/walpost/internal/postgres"
)

// targetName returns the name that the sink gives a column of the source.
func (c *comparison) targetName(name string) string {
	if c.sink.cfg.FoldNames {
		return strings.ToLower(name)
	}
	return name
}

// home returns the target's column for a published one, or nil.
// The sink follows a column that was renamed on the target.
func (c *comparison) home(name string, published *Published, target *relation, booked *bookedTable) *attribute {
	if home := target.attribute(c.targetName(name)); home != nil {
		return home
	}
	return target.find(func(a *attribute) bool {
		taken := func(other PublishedColumn) bool { return c.targetName(other.Name) == a.Name }
		return a.Number == booked.Columns[c.targetName(name)].Number && !strings.HasPrefix(a.Name, "__") &&
			!slices.ContainsFunc(published.Columns, taken)
	})
}

// neverArrived returns the published columns that the target has never had.
// The user has dropped any others that the target lacks.
func (c *comparison) neverArrived(published *Published, target *relation, booked *bookedTable) []PublishedColumn {
	return slices.DeleteFunc(slices.Clone(published.Columns), func(column PublishedColumn) bool {
		_, had := booked.Columns[c.targetName(column.Name)]
		return had || c.home(column.Name, published, target, booked) != nil
	})
}

// findWholeTarget is findTarget for a target that has every published column. The sink adds a column with the first
// event that has it, which a quiet table never sends. A repair then adds the column, and a comparison takes it as NULL.
func (c *comparison) findWholeTarget(ctx context.Context, published *Published) (*bookedTable, *relation, error) {
	booked, target, err := c.findTarget(ctx)
	if err != nil || len(c.neverArrived(published, target, booked)) == 0 {
		return booked, target, err
	}
	if err := c.catchUp(ctx); err != nil {
		return nil, nil, err
	}
	if booked, target, err = c.findTarget(ctx); err != nil {
		return nil, nil, err
	}
	lacking := c.neverArrived(published, target, booked)
	if c.Repair && len(lacking) > 0 {
		add := func(pgx.Tx) error { return c.addColumns(ctx, target, lacking) }
		if err := pgx.BeginFunc(ctx, c.target.conn, add); err != nil {
			return nil, nil, err
		}
		return c.findTarget(ctx)
	}
	for _, column := range lacking {
		c.result.note("the target lacks the column %s, which is compared as NULL; --repair adds it", column.Name)
		target.Attributes = append(target.Attributes,
			&attribute{Name: c.targetName(column.Name), Type: "text", Base: "text", absent: true})
	}
	return booked, target, nil
}

func (c *comparison) addColumns(ctx context.Context, target *relation, columns []PublishedColumn) error {
	if err := c.holdOffSink(ctx); err != nil {
		return err
	}
	clauses := make([]string, len(columns))
	for i, column := range columns {
		typeName, err := pgsink.ColumnType(ctx, c.target.conn, column.Column)
		if err != nil {
			return err
		}
		clauses[i] = "ADD COLUMN IF NOT EXISTS " + postgres.Identifier(c.targetName(column.Name)) + " " + typeName
	}
	ddl := "ALTER TABLE " + target.Name + " " + strings.Join(clauses, ", ")
	if !c.sink.cfg.Evolve {
		return fmt.Errorf("its target lacks columns, and schema.evolution is off; run on the target: %s;", ddl)
	}
	if _, err := c.target.conn.Exec(ctx, ddl); err != nil {
		return fmt.Errorf("%s: %w", ddl, err)
	}
	c.result.note("added to the target: %s", strings.Join(names(columns), ", "))
	return nil
}

func names(columns []PublishedColumn) []string {
	all := make([]string, len(columns))
	for i, column := range columns {
		all[i] = column.Name
	}
	return all
}

func (c *comparison) pairColumns(ctx context.Context, published *Published, source, target *relation,
	booked *bookedTable,
) error {
	var dropped []PublishedColumn
	c.key = make([]PublishedColumn, len(c.result.Key))
	c.source.key, c.target.key = make([]*attribute, len(c.key)), make([]*attribute, len(c.key))
	for _, column := range published.Columns {
		at, home := source.attribute(column.Name), c.home(column.Name, published, target, booked)
		if at == nil || home == nil {
			dropped = append(dropped, column)
			continue
		}
		adapt, err := pgsink.Adapter(ctx, c.target.conn, column.Column, home.Base)
		if err != nil {
			return err
		}
		if i := slices.Index(c.result.Key, column.Name); i >= 0 && !home.absent {
			c.key[i], c.source.key[i], c.target.key[i] = column.adapted(adapt), at, home
		} else if home.Generated {
			continue
		}
		if !column.Altered && at.Base == home.Base {
			// The copy must be the source's own text, whatever the connector and the sink make of it.
			column.Carry = func(text []byte) ([]byte, error) { return text, nil }
		}
		c.columns = append(c.columns, column.adapted(adapt))
		c.source.columns, c.target.columns = append(c.source.columns, at), append(c.target.columns, home)
	}
	if i := slices.Index(c.target.key, nil); i >= 0 {
		return fmt.Errorf("its key column %s is not published, or is not in %s", c.result.Key[i], target.Name)
	}
	if len(dropped) > 0 {
		c.result.note("columns that the target lacks are not compared: %s", strings.Join(names(dropped), ", "))
	}
	return c.noteUnpublished(published, source, target)
}

// adapted returns the column with a Carry that also does what the sink does for the target's column.
func (column PublishedColumn) adapted(adapt func(dst, text []byte) ([]byte, error)) PublishedColumn {
	carry := column.Carry
	if adapt != nil {
		column.Carry = func(text []byte) ([]byte, error) {
			text, err := carry(text)
			if text == nil || err != nil {
				return nil, err
			}
			return adapt(nil, text)
		}
	}
	return column
}

// noteUnpublished names the generated columns that the stream lacks, unless the target computes them itself.
func (c *comparison) noteUnpublished(published *Published, source, target *relation) error {
	var lacking []string
	for _, a := range source.Attributes {
		if !a.Generated || slices.Contains(names(published.Columns), a.Name) {
			continue
		}
		hidden, err := c.cfg.Hides(c.table.Schema, c.table.Name, a.Name)
		if err != nil {
			return err
		}
		if home := target.attribute(c.targetName(a.Name)); !hidden && (home == nil || !home.Generated) {
			lacking = append(lacking, a.Name)
		}
	}
	if len(lacking) > 0 {
		c.result.note("generated columns that are not published are not compared: %s; "+
			"`walpost check` says how to publish them, or define them on the target", strings.Join(lacking, ", "))
	}
	return nil
}

// pairMoneyKeys prepares sourceKey for key columns that hold money, which each side reads in its own locale.
func (c *comparison) pairMoneyKeys(ctx context.Context) error {
	c.keyToSource = make([]money.Func, len(c.key))
	for i, column := range c.key {
		if column.MoneyDigits == nil {
			continue
		}
		layouts, err := money.ReadLayouts(ctx, c.source.conn, []string{c.source.key[i].Base})
		if err != nil {
			return err
		}
		source, err := money.ReadLocale(ctx, c.source.conn)
		if err != nil {
			return err
		}
		target, err := money.ReadLocale(ctx, c.target.conn)
		if err != nil {
			return err
		}
		c.keyToSource[i] = func(dst, text []byte) ([]byte, error) {
			return layouts[0].Rewrite(dst, text, source.From(target.Digits))
		}
	}
	return nil
}

// sourceKey returns a key of the target as the source reads it. A value that the source cannot hold becomes NULL,
// which finds no row.
func (c *comparison) sourceKey(key values) values {
	key = slices.Clone(key)
	for i, rewrite := range c.keyToSource {
		if rewrite == nil {
			continue
		}
		text, err := rewrite(nil, key[i])
		if err != nil {
			text = nil
		}
		key[i] = text
	}
	return key
}

// survives reports whether each value of a key column is, on the target, equal to what it is at the source.
// Only then does a key of the target's that the source lacks mean that the row is gone.
func (c *comparison) survives(column PublishedColumn, from, to *attribute) bool {
	is := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(from.Base, prefix) })
	}
	switch {
	case column.Altered:
		return false
	case is("numeric", "money"):
		return from.Type == to.Type || to.Type == "numeric"
	case is("time", "interval", "real", "double precision"):
		return from.Type == to.Type
	default:
		return true
	}
}

package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/emit"
	"github.com/walpost/walpost/connector/internal/fault"
	"github.com/walpost/walpost/connector/internal/publication"
	"github.com/walpost/walpost/connector/internal/publish"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/registry"
	"github.com/walpost/walpost/offsets"
)

// tables compiles each table's plan as the connector would, and checks what comes of that.
func (i *inspection) tables(ctx context.Context, published *publication.Inspection) ([]*envelope.Table, error) {
	ctx, first := registry.Rehearse(ctx), len(i.found)
	rehearsal, err := publish.Rehearse(ctx, i.Config, i.found.Logger(finding.Topics))
	if err != nil {
		return nil, err
	}
	state := offsets.New(i.Config.Name)
	for _, t := range published.Tables {
		state.Table(t.Schema, t.Name) // by which the emitter sees that transforms merge them
	}
	emitter, err := emit.New(ctx, i.Config, i.found.Logger(finding.Columns), rehearsal.Topics, state, &publish.Batch{}, nil)
	if err != nil {
		return nil, err
	}
	// due has the tables that a first start reads at once, and their topics. Trouble with any other may never come,
	// but a name or a key that cannot work is refused while nothing has been published.
	due, waiting := map[string]bool{}, map[string]bool{}
	defer func() {
		for at := first; at < len(i.found); at++ {
			f := &i.found[at]
			fatal := f.Check == finding.Keys || f.Check == finding.Topics && f.Table != ""
			f.Tolerated = f.Tolerated || i.Resuming || waiting[f.Table] || !fatal && !due[f.Table] && !due[f.Topic]
		}
	}()

	var tables []publication.Table
	var oids []uint32
	owners := map[string]publication.Table{}
	for _, t := range published.Tables {
		waiting[t.String()] = published.Waiting[t.OID]
		if i.claim(owners, t) && (i.Known == nil || !i.Known(t)) {
			tables, oids = append(tables, t), append(oids, t.OID)
		}
	}
	described, err := catalog.New(i.Config).CurrentAll(ctx, i.Conn, oids)
	if err != nil {
		return nil, err
	}
	var compiled []*emit.Table
	var shapes []*envelope.Table
	for at, t := range tables {
		read, err := i.Config.ReadsUnasked(t.Schema, t.Name)
		if err != nil {
			return shapes, err
		}
		due[t.String()] = read
		table, err := i.table(ctx, described[at], emitter, t)
		if err != nil {
			return shapes, err
		} else if table == nil {
			continue
		}
		topic := table.Topic.Name
		compiled, shapes = append(compiled, table), append(shapes, shapeOf(table))
		due[topic] = due[topic] || read && !waiting[t.String()]
		rehearsal.Keyless[topic] = rehearsal.Keyless[topic] || table.Keyless()
	}
	if err := i.rowSecurity(ctx, oids); err != nil {
		return shapes, err
	}
	if i.Publisher != nil {
		found, err := rehearsal.Compare(ctx, i.Publisher)
		if i.found.Add(found...); err != nil {
			return shapes, err
		}
	}
	return shapes, i.largeValues(ctx, compiled)
}

// claim reports whether no other table has the name of this one's topic.
func (i *inspection) claim(owners map[string]publication.Table, t publication.Table) bool {
	topic := i.Config.Topics.Table(t.Schema, t.Name)
	other, taken := owners[topic]
	if !taken {
		owners[topic] = t
		return true
	}
	i.found.Add(finding.Finding{
		Severity: finding.Error, Check: finding.Topics, Property: "table.include.list", Table: t.String(),
		Problem: fmt.Sprintf("the table would share topic %s with %s", topic, other), Cure: "rename one, or leave one out with table.exclude.list",
	})
	return false
}

func shapeOf(t *emit.Table) *envelope.Table {
	shape := t.Shape()
	if !t.Described() {
		shape.Columns, shape.Fieldless = nil, nil
	}
	if t.Scattered() {
		shape.Topic = ""
	}
	return shape
}

// table returns nil for a table that is gone, or that has no plan.
func (i *inspection) table(ctx context.Context, described catalog.Description, emitter *emit.Emitter, t publication.Table) (*emit.Table, error) {
	fail := func(check finding.Check, err error) {
		f := finding.FromError(check, "table.include.list", err)
		f.Table = t.String()
		i.found.Add(f)
	}
	var table *emit.Table
	source, err := described.Table, described.Err
	if err == nil {
		streamsDeletes := i.Config.Snapshot.Mode != config.SnapshotInitialOnly && !i.Config.Events.Skipped[envelope.OpDelete]
		if err := source.CheckKey(); err != nil && streamsDeletes {
			fail(finding.Keys, err)
			f := &i.found[len(i.found)-1]
			f.Property, f.SQL = "message.key.columns", []string{fullIdentity(source)}
		}
		table, err = emitter.Table(ctx, source)
	}
	switch {
	case errors.Is(err, catalog.ErrNoTable):
	case fault.Transient(err), ctx.Err() != nil:
		return nil, errors.Join(err, ctx.Err())
	case err != nil && (i.Config.Key.Format == config.Avro || i.Config.Value.Format == config.Avro):
		fail(finding.Registry, err)
	case err != nil:
		fail(finding.Columns, err)
	case table.Keyless() && len(source.Key) == 0 && !i.Config.Signals.IsTable(t.Schema, t.Name) && !slices.ContainsFunc(i.found, keysOf(t)):
		i.found.Add(finding.Finding{
			Severity: finding.Note, Check: finding.Keys, Property: "message.key.columns", Table: t.String(),
			Problem: "the table has no key, so its records all go to one partition, its topic cannot be compacted, and a sink can only append them",
			Cure:    "add a primary key, or name unique columns in message.key.columns",
		})
	}
	return table, nil
}

func keysOf(t publication.Table) func(finding.Finding) bool {
	name := t.String()
	return func(f finding.Finding) bool { return f.Check == finding.Keys && f.Table == name }
}

func fullIdentity(t *catalog.Table) string {
	return "ALTER TABLE " + postgres.Identifier(t.Schema, t.Name) + " REPLICA IDENTITY FULL;"
}

// rowSecurity finds the tables whose policies apply to our role. The stream ignores them, but a read would fail.
func (i *inspection) rowSecurity(ctx context.Context, oids []uint32) error {
	if len(oids) == 0 {
		return nil
	}
	var table, role string
	rows, _ := i.Conn.Query(ctx, `
		SELECT nspname || '.' || relname, quote_ident(current_user) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE c.oid = ANY ($1) AND CASE WHEN relrowsecurity THEN row_security_active(c.oid) END ORDER BY 1`, oids)
	_, err := pgx.ForEachRow(rows, []any{&table, &role}, func() error {
		_, overridden := i.Config.Snapshot.Overrides[table]
		i.found.Add(finding.Finding{
			Severity: finding.Error, Check: finding.RowSecurity, Property: "database.user", Table: table, Tolerated: overridden,
			Problem: "row-level security would hide rows from role " + role + ", so snapshots, backfills and unchanged large values cannot be read",
			Cure:    "have an administrator run", SQL: []string{"ALTER ROLE " + role + " BYPASSRLS;"},
		})
		return nil
	})
	if err != nil {
		return fmt.Errorf("looking for row-level security: %w", err)
	}
	return nil
}

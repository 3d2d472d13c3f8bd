package pgsink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/bookkeeping"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
	"github.com/walpost/walpost/internal/postgres"
)

func (c *checker) checkTarget(ctx context.Context) error {
	var readOnly bool
	if err := c.db.conn.QueryRow(ctx, "SELECT current_setting('transaction_read_only')::bool").Scan(&readOnly); err != nil {
		return err
	} else if readOnly {
		c.found.Add(finding.Finding{
			Severity: finding.Error, Check: finding.Target, Property: "connection.url",
			Problem: "the target is a standby, or has default_transaction_read_only on", Cure: "set connection.url to a primary that this role may write to",
		})
	}
	// The server then sees to it that the sink's own steps, rehearsed below, change nothing.
	if err := postgres.Set(ctx, c.db.conn, map[string]string{"default_transaction_read_only": "on"}); err != nil {
		return err
	}
	if c.news != nil {
		if err := c.hearOrigins(ctx, c.news); errors.Is(err, errOwnSource) {
			c.found.Add(finding.FromError(finding.Target, "connection.url", err))
		} else if err != nil {
			return err
		}
	}
	format, err := c.checkBooks(ctx)
	hasBooks := format > 0
	if err == nil && hasBooks && c.client != nil {
		err = c.checkPositions(ctx, format)
	}
	if err == nil && format == bookkeeping.Format {
		err = c.checkDisplaced(ctx)
	}
	filledFrom := map[string]string{}
	for _, topic := range slices.Sorted(maps.Keys(c.shapes)) {
		if shape := c.shapes[topic]; err == nil && !shape.Signal && len(shape.Columns) > 0 {
			err = c.checkTable(ctx, shape, hasBooks, filledFrom)
		}
	}
	return err
}

// standing is what our role may do with a schema, and with a table in it.
type standing struct {
	hasSchema, maySchema, usable, creates bool
	exists, owns, writes, hidesRows       bool
}

// standingOn takes quoted names. It finds the table without to_regclass, which fails in a schema that is not usable.
func (c *checker) standingOn(ctx context.Context, schema, table string, privileges []string) (s standing, err error) {
	err = c.db.conn.QueryRow(ctx, `
		SELECT n.oid IS NOT NULL, has_database_privilege(current_database(), 'CREATE'),
			coalesce(has_schema_privilege(n.oid, 'USAGE'), false), coalesce(has_schema_privilege(n.oid, 'CREATE'), false),
			c.oid IS NOT NULL, coalesce(pg_has_role(c.relowner, 'USAGE'), false),
			coalesce((SELECT bool_and(has_table_privilege(c.oid, p)) FROM unnest($3::text[]) p), false), coalesce(row_security_active(c.oid), false)
		FROM (SELECT to_regnamespace($1)) n (oid) LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = (parse_ident($2))[2]::name`,
		schema, table, privileges).Scan(&s.hasSchema, &s.maySchema, &s.usable, &s.creates, &s.exists, &s.owns, &s.writes, &s.hidesRows)
	if err != nil {
		return s, fmt.Errorf("reading the privileges on %s: %w", table, err)
	}
	return s, nil
}

func (c *checker) role() string { return postgres.Identifier(c.db.conn.Config().User) }

// toCreate returns the statement without which our role cannot create a table in a schema, or "".
func (c *checker) toCreate(schema string, s standing) string {
	switch {
	case !s.hasSchema && !s.maySchema:
		return "CREATE SCHEMA " + schema + " AUTHORIZATION " + c.role() + ";"
	case s.hasSchema && (!s.usable || !s.creates):
		return "GRANT USAGE, CREATE ON SCHEMA " + schema + " TO " + c.role() + ";"
	}
	return ""
}

func (c *checker) deny(table, problem string, statements ...string) {
	for i := range statements {
		statements[i] = c.db.readable(statements[i])
	}
	c.found.Add(finding.Finding{
		Severity: finding.Error, Check: finding.Grants, Property: "connection.url", Table: table,
		Problem: "role " + c.db.readable(c.role()) + " " + problem, Cure: "have an administrator run on the target", SQL: statements,
	})
}

var writing = []string{"SELECT", "INSERT", "UPDATE", "DELETE"}

// checkBooks returns the format of the sink's own tables, or 0 unless they all exist and can be read.
func (c *checker) checkBooks(ctx context.Context) (format int, _ error) {
	schema := c.books.schema
	s, err := c.standingOn(ctx, schema, c.books.positions, writing)
	switch {
	case err != nil:
		return 0, err
	case !s.exists:
		if statement := c.toCreate(schema, s); statement != "" {
			c.deny("", "may not create the sink's own tables in schema "+c.db.readable(schema)+" (bookkeeping.schema)", statement)
		}
		return 0, nil
	case !s.usable || !s.writes:
		c.deny("", "may not write the sink's own tables in schema "+c.db.readable(schema)+" (bookkeeping.schema)",
			"GRANT USAGE ON SCHEMA "+schema+" TO "+c.role()+";", "GRANT "+strings.Join(writing, ", ")+" ON ALL TABLES IN SCHEMA "+schema+" TO "+c.role()+";")
		return 0, nil
	}
	state, err := c.books.state(ctx, c.db.conn)
	switch {
	case errors.Is(err, bookkeeping.ErrNewer):
		c.found.Add(finding.FromError(finding.Target, "bookkeeping.schema", err))
		return 0, nil
	case err != nil:
		return 0, err
	case !state.current() && !s.owns:
		c.found.Add(finding.Finding{
			Severity: finding.Error, Check: finding.Grants, Property: "connection.url",
			Problem: "the sink's tables in schema " + c.db.readable(schema) + " must be brought up to date, " +
				"and role " + c.db.readable(c.role()) + " does not own them",
			Cure: "start a sink once with the role that owns them",
		})
	}
	if len(state.missing) > 0 {
		return 0, nil
	}
	return state.format, nil
}

// checkTable takes the steps of [fitting.run] that only read, for rows of the given shape.
func (c *checker) checkTable(ctx context.Context, shape *envelope.Table, hasBooks bool, filledFrom map[string]string) error {
	connector, _ := prefixOf(shape)
	t, err := c.table(ctx, tableName{shape.Topic, shape.Schema, shape.Name}, envelope.Origin{Connector: connector})
	if err != nil {
		return err
	}
	name, privileges := c.db.readable(t.target), writing
	if t.Write != config.WriteUpsert {
		privileges = writing[:2]
	}
	s, err := c.standingOn(ctx, t.targetSchema, t.target, privileges)
	if err != nil {
		return err
	}
	if s.exists && (!s.usable || !s.writes) {
		c.deny(name, "may not write the table", "GRANT USAGE ON SCHEMA "+t.targetSchema+" TO "+c.role()+";",
			"GRANT "+strings.Join(privileges, ", ")+" ON "+t.target+" TO "+c.role()+";")
	} else if statement := c.toCreate(t.targetSchema, s); !s.exists && c.cfg.Evolve && statement != "" {
		c.deny(name, "may not create the table", statement)
	}
	if s.hidesRows {
		c.deny(name, "is subject to the table's row-level security", "ALTER ROLE "+c.role()+" BYPASSRLS;")
	}
	if s.hasSchema && !s.usable {
		return nil
	}

	if other, taken := filledFrom[t.target]; taken {
		err = errSecondTopic(other, t)
	} else {
		filledFrom[t.target] = t.topic
		err = c.rehearse(ctx, t, shape, s, hasBooks)
	}
	f := finding.Finding{Severity: finding.Error, Check: finding.Target}
	switch m, isMisfit := errors.AsType[*misfit](err); {
	case err == nil, postgres.Transient(err), ctx.Err() != nil:
		return errors.Join(err, ctx.Err())
	case isMisfit && strings.HasPrefix(m.sql, "if "), isMisfit && strings.Contains(m.sql, "<its "): // The user has to choose.
		f.Problem, f.Cure = m.problem, c.db.readable(m.sql)
	case isMisfit:
		f.Problem, f.Cure, f.SQL = m.problem, "run on the target", []string{c.db.readable(m.sql)}
	default:
		f = finding.FromError(finding.Target, "", errors.New(c.db.readable(err.Error())))
	}
	f.Table = name
	c.found.Add(f)
	return nil
}

func errSecondTopic(first string, t *table) error {
	return fmt.Errorf("topics %s and %s would both fill it; set tables.%s.%s.target", first, t.topic, t.schema, t.name)
}

func (c *checker) rehearse(ctx context.Context, t *table, shape *envelope.Table, s standing, hasBooks bool) (err error) {
	// Without the right to evolve, a fitting says what SQL it would have run.
	quiet := *c.session
	quiet.cfg, quiet.log = new(*c.cfg), slog.New(slog.DiscardHandler)
	quiet.cfg.Evolve = false
	latest := envelope.Version{Commit: math.MaxInt64}
	f := &fitting{session: &quiet, t: t, lineage: lineage{}, wish: wish{columns: shape.Columns, key: shape.Key, version: latest, whole: true}}
	if len(t.Key) > 0 {
		f.key = t.Key
	}
	if t.Write == config.WriteUpsert && len(f.key) == 0 {
		_, err := f.run(ctx) // which refuses that before all else
		return err
	}
	if err := f.typeColumns(ctx); err != nil {
		return err
	}
	if f.relation, err = describe(ctx, c.db.conn, t.target); err != nil {
		return err
	}
	if hasBooks && f.relation != nil { // The sink makes and fills a target again that has been dropped.
		if err := f.lookUp(ctx); err != nil {
			return err
		}
	}
	if f.relation == nil {
		err := f.create(ctx)
		if _, onlyAbsent := errors.AsType[*misfit](err); onlyAbsent && c.cfg.Evolve {
			return nil
		}
		return err
	}
	e := f.evolve()
	if e.problem != "" {
		return &misfit{t, e.problem, e.sql}
	}
	if clauses := slices.Concat(e.alter, f.ownClauses()); len(clauses) > 0 {
		alter := "ALTER TABLE " + t.target + " " + strings.Join(clauses, ", ")
		if !c.cfg.Evolve {
			return f.define(ctx, "it lacks columns, or has narrower ones", alter)
		} else if !s.owns {
			c.deny(c.db.readable(t.target), "does not own the table, and so cannot add the columns that it lacks", alter+";")
		}
	}
	f.onlyNew = true // The key's columns may be among those yet to be added.
	_, key, err := f.plan()
	if err != nil || key == nil {
		return err
	}
	return f.checkConstraints(key)
}

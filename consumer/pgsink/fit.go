package pgsink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

// wish is what a target must be able to take. Its zero value only asks whether there is one.
type wish struct {
	columns []envelope.Column
	key     []string // of the record
	version envelope.Version
	// whole is set unless the columns are just a key. onlyNew leaves an existing target's source columns alone.
	whole, onlyNew bool
}

// fitting is one pass over a target, in one transaction.
type fitting struct {
	*session
	wish
	t        *table
	source   []sourceColumn
	relation *relation
	id       int32
	lineage  lineage
	money    targetMoney
	// recordKey is the record's key, which a configured key replaces in wish.
	recordKey []string
}

// fit creates or alters a target as far as it may, and returns the plan for the wish's columns.
func (s *session) fit(ctx context.Context, t *table, w wish) (p *plan, err error) {
	f := &fitting{session: s, wish: w, t: t, lineage: lineage{}, recordKey: w.key}
	if len(t.Key) > 0 {
		f.key = t.Key
	}
	nested := s.db.inTransaction() // in the middle of a large source transaction
	if !nested {
		s.db.queue("BEGIN")
	}
	s.db.queue(s.books.lockSQL(true))
	if err = s.db.flush(ctx); err == nil {
		p, err = f.run(ctx)
	}
	_, isMisfit := errors.AsType[*misfit](err)
	if err != nil && !isMisfit {
		if postgres.Code(err) == postgres.InsufficientPrivilege {
			err = fmt.Errorf("%w; grant that to role %s, or set schema.evolution=none to be told what SQL to run", err, postgres.Identifier(s.cfg.Database.User))
		}
		return nil, fmt.Errorf("table %s: %w", t.target, err)
	}
	if f.id != 0 {
		if _, err := s.db.conn.Exec(ctx, "UPDATE "+s.books.tables+" SET columns = $2 WHERE id = $1 AND columns <> $2", f.id, f.lineage); err != nil {
			return nil, err
		}
	}
	if !nested {
		if _, err := s.db.conn.Exec(ctx, "COMMIT"); err != nil {
			return nil, err
		}
	}
	if err == nil {
		t.id = f.id
	}
	return p, err
}

func (f *fitting) run(ctx context.Context) (_ *plan, err error) {
	if f.columns != nil && f.t.Write == config.WriteUpsert && len(f.key) == 0 {
		return nil, fmt.Errorf("%[1]s.%[2]s has no key, so its rows cannot be kept up to date: set tables.%[1]s.%[2]s.write.mode to append "+
			"or append-idempotent for its history, or tables.%[1]s.%[2]s.key to columns that are unique", f.t.schema, f.t.name)
	}
	if err := f.typeColumns(ctx); err != nil {
		return nil, err
	}
	if f.relation, err = describe(ctx, f.db.conn, f.t.target); err != nil {
		return nil, err
	}
	if err := f.lookUp(ctx); err != nil || f.relation == nil && !f.whole {
		return nil, err
	}
	if f.relation == nil {
		if err := f.create(ctx); err != nil {
			return nil, err
		}
		f.onlyNew = false
	}
	if f.id == 0 {
		if err := f.db.conn.QueryRow(ctx, "INSERT INTO "+f.books.tables+" (sink, target, topic, source_schema, source_table) VALUES ($1, $2, $3, $4, $5) RETURNING id",
			f.cfg.Name, f.t.target, f.t.topic, f.t.schema, f.t.name).Scan(&f.id); err != nil {
			return nil, err
		}
	}
	e := f.evolve()
	if e.problem != "" {
		return nil, &misfit{f.t, e.problem, e.sql}
	}
	if clauses := slices.Concat(e.alter, f.ownClauses()); len(clauses) > 0 {
		if err := f.define(ctx, "it lacks columns, or has narrower ones", "ALTER TABLE "+f.t.target+" "+strings.Join(clauses, ", ")); err != nil {
			return nil, err
		}
		e = f.evolve()
	}
	f.t.marksDeleted = f.relation.column(config.DeletedColumn) != nil
	if f.columns == nil {
		return nil, nil
	}
	if err := f.money.find(ctx, f.db.conn, f.relation.Columns); err != nil {
		return nil, err
	}
	p, key, err := f.plan()
	if err != nil || f.onlyNew && key == nil {
		return nil, err
	}
	p.expires = e.expires
	return p, f.checkConstraints(key)
}

func (f *fitting) evolve() evolution {
	if !f.whole || f.onlyNew {
		return evolution{}
	}
	history := f.t.Write != config.WriteUpsert
	e := f.lineage.evolve(f.t.target, f.relation, f.source, f.version, history)
	if history {
		e.expires = envelope.Version{}
	}
	return e
}

func (f *fitting) typeColumns(ctx context.Context) (err error) {
	types := map[string]string{}
	for _, c := range f.columns {
		column := sourceColumn{name: columnName(f.cfg, c.Name), declared: c.Type}
		if slices.ContainsFunc(f.ownColumns(), func(own sourceColumn) bool { return own.name == column.name }) {
			return fmt.Errorf("the source has a column %s, a name that the sink needs for itself; leave it out with column.exclude.list", c.Name)
		}
		if f.isMaskedKey(c) {
			return fmt.Errorf("the key column %s is masked, so the rows cannot be told apart; choose another key "+
				"with the connector's message.key.columns, or with tables.%s.%s.key", c.Name, f.t.schema, f.t.name)
		}
		if c.Type == "" && c.Schema != nil {
			column.declared = typeOf(c.Schema)
		}
		if column.declared != "" && types[column.declared] == "" {
			if types[column.declared], err = storable(ctx, f.db.conn, column.declared); err != nil {
				return err
			}
		}
		column.storable = types[column.declared]
		if column.storable, err = f.money.storable(ctx, f.db.conn, c, column.storable); err != nil {
			return err
		}
		f.source = append(f.source, column)
	}
	return nil
}

// isMaskedKey reports whether rows would be found by a column that is clear in the record key and masked in the row.
func (f *fitting) isMaskedKey(c envelope.Column) bool {
	masked := envelope.Parameter{Name: "masked", Value: "true"}
	return f.t.Write == config.WriteUpsert && c.Type != "" && c.Schema != nil &&
		slices.Contains(c.Schema.Parameters, masked) && slices.Contains(f.key, c.Name) &&
		slices.Contains(f.recordKey, c.Name)
}

// lookUp reads the target's row in the books, if it has one.
func (f *fitting) lookUp(ctx context.Context) error {
	var topic string
	err := f.db.conn.QueryRow(ctx, "SELECT id, topic, columns FROM "+f.books.tables+" WHERE sink = $1 AND target = $2", f.cfg.Name, f.t.target).
		Scan(&f.id, &topic, &f.lineage)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return nil
	case err != nil:
		return err
	case f.relation == nil:
		return errTargetChanged
	case topic != f.t.topic:
		return fmt.Errorf("it is filled from topic %s, and cannot also take %s, whose versions and truncates are its own; set tables.%s.%s.target",
			topic, f.t.topic, f.t.schema, f.t.name)
	}
	return nil
}

func (f *fitting) create(ctx context.Context) error {
	var parts []string
	for _, c := range slices.Concat(f.source, f.ownColumns()) {
		if c.storable == "" {
			return fmt.Errorf("it does not exist, and topic %s does not say the types of its columns. Create it with the source's types; "+
				"or have Debezium write schemas (value.converter.schemas.enable=true, or Avro); or, if walpost writes the topic, let the sink read %s",
				f.t.topic, envelope.ControlTopic("<topic.prefix>"))
		}
		parts = append(parts, postgres.Identifier(c.name)+" "+c.storable)
	}
	var key []string
	for _, name := range f.key {
		if !slices.ContainsFunc(f.columns, func(c envelope.Column) bool { return c.Name == name }) {
			return f.errNoKeyColumn(name)
		}
		key = append(key, postgres.Identifier(columnName(f.cfg, name)))
	}
	if f.t.Write == config.WriteUpsert {
		parts = append(parts, "PRIMARY KEY ("+strings.Join(key, ", ")+")")
	}
	if f.t.Write == config.WriteAppendIdempotent {
		parts = append(parts, uniqueRecord)
	}
	ddl := "CREATE TABLE " + f.t.target + " (" + strings.Join(parts, ", ") + ")"
	if f.t.Write == config.WriteUpsert {
		ddl += " WITH (fillfactor = 90)" // so that most updates stay in their page, and leave the index alone
	} else if len(key) > 0 {
		ddl += "; CREATE INDEX ON " + f.t.target + " (" + strings.Join(key, ", ") + ", " + versionColumns + ")"
	}
	var hasSchema bool
	if _, err := f.db.conn.Exec(ctx, lockCatalog); err != nil {
		return err
	}
	if err := f.db.conn.QueryRow(ctx, "SELECT to_regnamespace($1) IS NOT NULL", f.t.targetSchema).Scan(&hasSchema); err != nil {
		return err
	}
	if !hasSchema {
		ddl = "CREATE SCHEMA " + f.t.targetSchema + "; " + ddl
	}
	return f.define(ctx, "it does not exist", ddl)
}

func (f *fitting) errNoKeyColumn(name string) error {
	return fmt.Errorf("the key column %s is not in the rows of topic %s; check tables.%s.%s.key and the connector's column filters",
		name, f.t.topic, f.t.schema, f.t.name)
}

// define runs DDL, or leaves that to the user.
func (f *fitting) define(ctx context.Context, problem, ddl string) (err error) {
	if !f.cfg.Evolve {
		return &misfit{f.t, problem + ", and schema.evolution is off", ddl + ";"}
	}
	if err := f.alterTarget(ctx, ddl); err != nil {
		return fmt.Errorf("%s: %w", ddl, err)
	}
	if f.relation == nil {
		f.log.Info("table created", "table", f.db.readable(f.t.target))
	} else {
		f.log.Info("table altered", "sql", f.db.readable(ddl))
	}
	clear(f.t.plans)
	f.relation, err = describe(ctx, f.db.conn, f.t.target)
	return err
}

// The sink's own columns, as SQL lists them.
const (
	versionColumns = config.CommitColumn + ", " + config.ChangeColumn
	recordColumns  = "__topic, __partition, __offset"
	uniqueRecord   = "UNIQUE (" + recordColumns + ")"
)

func (f *fitting) ownColumns() []sourceColumn {
	own := []sourceColumn{{name: config.CommitColumn, storable: "bigint NOT NULL DEFAULT 0"}, {name: config.ChangeColumn, storable: "bigint NOT NULL DEFAULT 0"}}
	if f.t.Write != config.WriteUpsert {
		return append(own, historyColumns...)
	}
	if f.t.Delete == config.DeleteSoft {
		return slices.Insert(own, 0, sourceColumn{name: config.DeletedColumn, storable: "boolean NOT NULL DEFAULT false"})
	}
	return own
}

// ownClauses returns what a table that the user made still needs.
func (f *fitting) ownClauses() (clauses []string) {
	for _, c := range f.ownColumns() {
		if f.relation.column(c.name) == nil {
			clauses = append(clauses, "ADD COLUMN "+c.name+" "+c.storable)
		}
	}
	if f.t.Write == config.WriteAppendIdempotent && !f.relation.uniqueOn(strings.Split(recordColumns, ", ")...) {
		clauses = append(clauses, "ADD "+uniqueRecord)
	}
	return clauses
}

// plan also returns the key's columns on the target.
func (f *fitting) plan() (p *plan, key []string, _ error) {
	p = &plan{}
	byName := map[string]planColumn{}
	homes := map[string]string{}
	for i, c := range f.columns {
		home := f.lineage.home(f.relation, f.source[i].name, f.source)
		if home == nil {
			if f.whole && !f.onlyNew {
				f.log.Warn("a column is left out, since it has been dropped from the target", "table", f.db.readable(f.t.target), "column", c.Name)
			}
			continue
		}
		column := planColumn{source: c.Name, index: i, name: postgres.Identifier(home.Name), cast: home.Cast, constant: home.Identity, text: f.decoder(c, home)}
		column.rawText = postgres.RawText(f.db.conn.PgConn())
		column.adapt = f.money.adapter(c, home.Cast)
		column.integer = integerDigits[home.Type] > 0 && integerDigits[f.source[i].declared] > 0
		if byName[c.Name], homes[c.Name] = column, home.Name; !home.Generated {
			p.columns = append(p.columns, column)
		}
	}
	for _, name := range f.key {
		column, ok := byName[name]
		switch {
		case !ok && f.onlyNew:
			return nil, nil, nil
		case !ok && slices.ContainsFunc(f.columns, func(c envelope.Column) bool { return c.Name == name }):
			return nil, nil, &misfit{f.t, "it lacks the source's key column " + name,
				fmt.Sprintf("ALTER TABLE %s RENAME COLUMN <its old name> TO %s;", f.t.target, postgres.Identifier(columnName(f.cfg, name)))}
		case !ok:
			return nil, nil, f.errNoKeyColumn(name)
		}
		p.key, key, p.keySQL = append(p.key, column), append(key, homes[name]), p.keySQL+column.name+column.cast
	}
	return p, key, f.planEquality(p)
}

// decoder fills in from the target's column what the topic does not say of a source column.
func (f *fitting) decoder(c envelope.Column, home *relationColumn) envelope.TextDecoder {
	if c.Type != "" {
		return c.TextDecoder()
	}
	t, _ := parseType(home.Type)
	if c.Schema == nil {
		c.Schema = schemaOf(home.Type, f.cfg.Values)
	}
	if t.base == "bytea" && f.cfg.Values.Binary != config.BinaryBytes {
		c.Bytes = string(f.cfg.Values.Binary)
	}
	// Bytes go into text as a bytea would: only walpost can say that they are the text of an unknown type.
	if !t.isText() {
		c.Type = home.Type
	}
	return c.TextDecoder()
}

// checkConstraints finds those that would refuse rows of a right source.
func (f *fitting) checkConstraints(key []string) error {
	t, r := f.t, f.relation
	t.hasForeignKeys = len(r.ForeignKeys) > 0
	if t.constrained = t.hasForeignKeys; t.Write != config.WriteUpsert {
		return nil
	}
	var drops, names []string
	for _, index := range r.Indexes {
		if index.covers(key) {
			continue
		}
		t.constrained = true
		drop := "DROP INDEX " + t.targetSchema + "." + postgres.Identifier(index.Name) + ";"
		if index.Constraint {
			drop = "ALTER TABLE " + t.target + " DROP CONSTRAINT " + postgres.Identifier(index.Name) + ";"
		}
		drops, names = append(drops, drop), append(names, index.Name)
		if t.Delete == config.DeleteSoft && !index.Partial && f.cfg.TransactionTopic != "" && !f.cfg.AllowConstraints && r.uniqueOn(key...) {
			return fmt.Errorf("under delete.mode=soft a deleted row keeps its values, so %s would refuse the next row to have them. "+
				"Set delete.mode=hard, or make it a unique index WHERE NOT %s", index.Name, config.DeletedColumn)
		}
	}
	if !r.uniqueOn(key...) {
		for i := range key {
			key[i] = postgres.Identifier(key[i])
		}
		return &misfit{t, "it has no unique index on the key of the source's rows",
			strings.TrimSpace(fmt.Sprintf("%s CREATE UNIQUE INDEX ON %s (%s);", strings.Join(drops, " "), t.target, strings.Join(key, ", ")))}
	}
	for _, fk := range r.ForeignKeys {
		drops, names = append(drops, "ALTER TABLE "+fk.Table+" DROP CONSTRAINT "+postgres.Identifier(fk.Name)+";"), append(names, fk.Name)
	}
	if len(names) == 0 || f.cfg.TransactionTopic != "" || f.cfg.AllowConstraints {
		return nil
	}
	return fmt.Errorf("changes to different rows arrive in no fixed order, so %s could refuse what the source allowed. "+
		"Set consistency=transaction, which keeps the source's order; or set target.constraints=allow, to stop only when one does; or run: %s",
		strings.Join(names, " and "), strings.Join(drops, " "))
}

package publication

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/sharing"
)

// planned returns the publication that we would create.
func planned(cfg *config.Source, version int) definition {
	changes := cfg.PublishesChanges()
	return definition{
		viaRoot: cfg.Publication.ViaRoot, generated: version >= generatedSince,
		inserts: true, updates: changes, deletes: changes, truncates: true,
	}
}

// create makes the publication, unless that would hurt the application.
func (k *Keeper) create(ctx context.Context, conn *pgx.Conn, db *database) error {
	var tables []*relation
	var scope string
	mode, otherwise := k.cfg.Publication.Autocreate, "leave the table out with table.include.list or table.exclude.list"
	switch mode {
	case config.AutocreateAllTables:
		tables, scope = db.filter(func(r *relation) bool { return r.parent == nil }), " FOR ALL TABLES"
		otherwise = "remove publication.autocreate.mode=all_tables, so that only the captured tables are published"
	case config.AutocreateNoTables:
	default:
		if tables = db.missing(); len(tables) > 0 {
			scope = " FOR TABLE " + tableList(tables)
		}
	}
	var obstacles finding.List
	for _, r := range tables {
		for _, h := range db.hazards(r) {
			h.Problem += ", so publication " + db.name + " is not created: PostgreSQL would refuse the application's updates and deletes"
			h.Cure = otherwise + "; or " + h.Cure
			obstacles.Add(h)
		}
	}

	var options []string
	if db.publication.generated {
		options = append(options, generatedOption)
	}
	statement := "CREATE PUBLICATION " + db.name + scope + k.cfg.PublicationOptions(options...) + ";"
	absent := finding.Finding{
		Check: finding.Publication, Property: "publication.name", Cure: "have an administrator run, on the primary", SQL: []string{statement},
		Problem: fmt.Sprintf("publication %s does not exist in database %s, and ", db.name, postgres.Identifier(k.cfg.Database.Name)),
	}
	if len(obstacles) > 0 {
		absent.Cure = "only after mending the tables' replica identities, " + absent.Cure
	}
	denied := "role " + db.role + " may not create it"
	var cause string
	switch {
	case mode == config.AutocreateDisabled:
		cause = "publication.autocreate.mode is disabled"
	case db.standby:
		cause = "the server is a standby"
	case k.rehearsal != nil:
		if !db.mayPublish(tables, mode == config.AutocreateAllTables) {
			// A managed service lets its own administrators do what the catalogs reserve for superusers.
			cause, absent.Tolerated, absent.Logged = denied, db.mayCreate, true
		}
	case len(obstacles) == 0:
		switch err := k.createMarked(ctx, conn, db, statement); {
		case postgres.Code(err) == postgres.InsufficientPrivilege:
			cause = denied
		case duplicate(err):
			return nil
		case err != nil:
			return fmt.Errorf("create publication %s: %w", db.name, err)
		default:
			k.log.Info("created the publication", "publication", k.cfg.Publication.Name, "tables", len(tables))
		}
	}
	if cause != "" {
		absent.Problem += cause
		obstacles.Add(absent)
	}
	// A rehearsal goes on with the publication as it will be.
	p := &db.publication
	p.allTables, p.owned, p.marked = mode == config.AutocreateAllTables, cause == "", cause == ""
	for _, r := range tables {
		r.assumed = true
	}
	return k.refuse(obstacles...)
}

func (k *Keeper) createMarked(ctx context.Context, conn *pgx.Conn, db *database, statement string) error {
	for {
		err := execute(ctx, conn, statement+"COMMENT ON PUBLICATION "+db.name+" IS "+postgres.Literal(postgres.PublicationMark))
		if postgres.Code(err) != postgres.LockNotAvailable { // There is nothing to do without it.
			return err
		}
		k.warn(finding.Finding{Check: finding.Publication, Problem: "waiting to create the publication: a table is locked by a schema change or a vacuum"})
	}
}

// duplicate reports whether another connector has just made the same change.
func duplicate(err error) bool {
	const duplicateObject, uniqueViolation = "42710", "23505"
	return postgres.Code(err) == duplicateObject || postgres.Code(err) == uniqueViolation
}

// mayPublish reports whether the catalogs allow our role a publication of these tables, or of all.
func (db *database) mayPublish(tables []*relation, all bool) bool {
	return db.superuser || db.mayCreate && !all && !slices.ContainsFunc(tables, func(r *relation) bool { return !r.owned })
}

// readOnly says why we may not alter the publication, or returns "" if we may.
func (k *Keeper) readOnly(db *database) string {
	mode := k.cfg.Publication.Autocreate
	switch {
	case db.standby:
		return "the server is a standby"
	case mode != config.AutocreateDefault && mode != config.AutocreateFiltered:
		return "publication.autocreate.mode is " + string(mode)
	case !db.publication.owned:
		return "role " + db.role + " does not own the publication"
	case mode == config.AutocreateDefault && !db.publication.marked:
		// Whoever made it may have left tables out on purpose.
		return "walpost did not create the publication, and publication.autocreate.mode is not filtered"
	}
	return ""
}

// extend adds the captured tables that the publication lacks, or says how to. It reports whether it added any.
func (k *Keeper) extend(ctx context.Context, conn *pgx.Conn, db *database) (bool, error) {
	readOnly, extended := k.readOnly(db), false
	for _, r := range db.missing() {
		if hazards := db.hazards(r); len(hazards) > 0 {
			for _, h := range hazards {
				h.Problem += ", so it is not published: PostgreSQL would refuse the application's updates and deletes"
				k.cannotFollow(r, h)
			}
			continue
		}
		statement, cause := "ALTER PUBLICATION "+db.name+" ADD TABLE "+tableList([]*relation{r})+";", readOnly
		if cause == "" && !r.owned {
			cause = "role " + db.role + " does not own the table"
		}
		if k.rehearsal != nil && (cause == "" || !k.isSignalTable(r)) {
			r.assumed = true
			for _, t := range append(r.leaves(), r) {
				k.rehearsal.Waiting[t.OID] = cause != ""
			}
			if cause == "" {
				continue
			}
		}
		var err error
		if cause == "" {
			if err = execute(ctx, conn, statement); err == nil || duplicate(err) {
				extended = true
				k.log.Info("added a table to the publication", "table", r.String())
				continue
			}
			if !postgres.Refused(err) {
				return false, fmt.Errorf("add %s to publication %s: %w", r, db.name, err)
			}
			cause = err.Error()
		}
		k.reportUnpublished(r, statement, cause, postgres.Code(err) == postgres.LockNotAvailable)
	}
	return extended, nil
}

// reportUnpublished says why a table could not be added. A locked table is tried again at the next look.
func (k *Keeper) reportUnpublished(r *relation, statement, cause string, locked bool) {
	f := finding.Finding{
		Check: finding.Publication, Property: "publication.name", Table: r.String(), SQL: []string{statement},
		Problem: "a captured table is not in the publication, so its changes are not sent",
		Cure:    cause + ", so have an administrator run",
	}
	switch {
	case k.isSignalTable(r): // It has a review of its own.
	case locked:
		k.warn(f)
	default:
		k.cannotFollow(r, f)
	}
}

// trim takes out the tables that are no longer captured, as Debezium does at start under an explicit filtered.
// Unlike Debezium, it leaves a publication alone that another slot may need.
func (k *Keeper) trim(ctx context.Context, conn *pgx.Conn, db *database) error {
	tables := db.needless()
	if k.cfg.Publication.Autocreate != config.AutocreateFiltered || k.readOnly(db) != "" || len(tables) == 0 {
		return nil
	}
	statement := "ALTER PUBLICATION " + db.name + " DROP TABLE " + tableList(tables) + ";"
	done, err := sharing.AlterUnshared(ctx, conn, k.cfg.Publication.Name, k.cfg.Slot.Name, statement)
	if postgres.Refused(err) {
		k.warn(finding.Finding{
			Check: finding.Publication, Problem: "cannot take the tables that are not captured out of the publication: " + err.Error(), SQL: []string{statement},
		})
		return nil
	} else if err != nil {
		return fmt.Errorf("take tables out of publication %s: %w", db.name, err)
	}
	if !done {
		k.log.Info("leaving tables that are not captured in the publication, since another slot may need them",
			"sql", statement)
		return nil
	}
	for _, r := range tables {
		r.tableEntry = 0
		k.log.Info("took a table that is not captured out of the publication", "table", r.String())
	}
	return nil
}

// tableList names tables for a publication. ONLY keeps out the tables that inherit from one, which stand for themselves.
func tableList(tables []*relation) string {
	names := make([]string, len(tables))
	for i, r := range tables {
		names[i] = "ONLY " + r.sql()
	}
	return strings.Join(names, ", ")
}

// execute runs DDL in one transaction. The application's statements queue behind one that waits for a lock, so it
// gives up soon. Nor does it wait for a synchronous standby, which may be this very connector.
func execute(ctx context.Context, conn *pgx.Conn, statements string) error {
	return conn.PgConn().Exec(ctx, "SET LOCAL lock_timeout = '250ms'; SET LOCAL synchronous_commit = local; "+statements).Close()
}

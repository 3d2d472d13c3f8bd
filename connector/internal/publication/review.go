package publication

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
	"github.com/walpost/walpost/internal/postgres"
)

// review warns of what the publication, as it now stands, keeps from the topics or does to the application.
func (k *Keeper) review(db *database) error {
	k.reviewOperations(db)
	if k.cfg.Publication.ViaRoot && !db.publication.viaRoot {
		k.warn(finding.Finding{
			Check: finding.Publication, Property: "publish.via.partition.root", SQL: []string{db.viaRootStatement()},
			Problem: "publish.via.partition.root applies only to a new publication",
		})
	}
	for _, r := range db.relations {
		if r.topmost(db.covers) == r && db.publication.oid != 0 {
			for _, h := range db.hazards(r) {
				h.Problem += ", so the publication makes PostgreSQL refuse the application's updates and deletes"
				k.warn(h)
			}
		}
		k.reviewStorage(db, r)
		if !r.captured || r.unlogged {
			continue
		}
		k.reviewPartitions(db, r)
		k.reviewChildren(r)
		if !db.published(r) {
			continue
		}
		if err := k.reviewGenerated(db, r); err != nil {
			return err
		}
	}
	return nil
}

func (k *Keeper) reviewOperations(db *database) {
	p := db.publication
	var lacking []string
	for _, op := range []struct {
		name              string
		published, needed bool
	}{
		{"insert", p.inserts, !k.cfg.Events.Skipped[envelope.OpCreate] || k.cfg.Signals.Table != ""},
		{"update", p.updates, !k.cfg.Events.Skipped[envelope.OpUpdate]},
		{"delete", p.deletes, !k.cfg.Events.Skipped[envelope.OpDelete] || k.cfg.Signals.DeleteWatermarks},
		{"truncate", p.truncates, true}, // the sink hears of a truncate even if it is skipped
	} {
		if op.needed && !op.published {
			lacking = append(lacking, op.name)
		}
	}
	if len(lacking) == 0 {
		return
	}
	f := finding.Finding{
		Check: finding.Publication, Property: "publication.name",
		Problem: "the publication leaves out operations (" + strings.Join(lacking, ", ") +
			"), so copies of its tables will drift",
		Cure: "list them in skipped.operations if that is meant, or run",
		SQL:  []string{"ALTER PUBLICATION " + db.name + " SET (publish = 'insert, update, delete, truncate');"},
	}
	if lacking[0] == "truncate" { // The catalog shows a truncate too.
		k.warn(f)
		return
	}
	for _, r := range db.relations {
		if r.captured && db.published(r) {
			k.cannotFollow(r, f)
		}
	}
}

// grants returns the statements that would let our role read r.
func (db *database) grants(r *relation) []string {
	var needed []string
	if !r.usable {
		needed = append(needed, "GRANT USAGE ON SCHEMA "+r.schemaSQL+" TO "+db.role+";")
	}
	if !r.readable {
		needed = append(needed, "GRANT SELECT ON "+r.sql()+" TO "+db.role+";")
	}
	return needed
}

// closedTables finds the tables that the first snapshot reads and our role may not.
func (k *Keeper) closedTables(db *database) (finding.List, error) {
	var found finding.List
	for _, r := range db.relations {
		if !r.captured || len(db.grants(r)) == 0 {
			continue
		}
		read, err := k.cfg.ReadsUnasked(r.Schema, r.Name)
		if err != nil {
			return nil, err
		}
		expected := db.published(r) || db.wanted(r) && !r.unlogged && (db.publication.oid == 0 || k.readOnly(db) == "")
		if read && expected {
			found.Add(finding.Finding{
				Check: finding.Grants, Property: "database.user", Table: r.String(), SQL: db.grants(r),
				Problem: "role " + db.role + " may not read a captured table", Cure: "have an administrator run, in database " + postgres.Identifier(k.cfg.Database.Name),
			})
		}
	}
	return found, nil
}

// reviewSignalTable warns of a signal table that cannot do its job. Whether it is published is seen to as for any table.
func (k *Keeper) reviewSignalTable(ctx context.Context, conn *pgx.Conn, db *database) error {
	signals := &k.cfg.Signals
	if signals.Table == "" {
		return nil
	}
	name := Table{Schema: signals.Schema, Name: signals.Table}
	warn := func(problem, cure string, sql ...string) {
		k.warn(finding.Finding{Check: finding.Signals, Property: "signal.data.collection", Table: name.String(), Problem: problem, Cure: cure, SQL: sql})
	}
	at := slices.IndexFunc(db.relations, k.isSignalTable)
	if at < 0 {
		warn("the signal table does not exist", "", k.signalTableSQL(db)...)
		return nil
	}
	r := db.relations[at]
	var shaped, inserts, deletes bool
	err := conn.QueryRow(ctx, `
		SELECT count(*) = 3 AND bool_and(t.typcategory = 'S' OR t.typname IN ('json', 'jsonb', 'uuid')),
		       coalesce(has_any_column_privilege($1::oid, 'INSERT'), false),
		       coalesce(has_table_privilege($1::oid, 'DELETE') AND has_any_column_privilege($1::oid, 'SELECT'), false)
		FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
		WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped`, r.OID).Scan(&shaped, &inserts, &deletes)
	if err != nil {
		return fmt.Errorf("look at signal table %s: %w", r, err)
	}
	if !shaped {
		warn("the signal table must have exactly three string columns", "make it "+config.SignalTableColumns)
	}
	if !db.published(r) {
		warn("the signal table is not published, so signals in it are not seen", "", "ALTER PUBLICATION "+db.name+" ADD TABLE "+r.sql()+";")
	}
	var grants []string
	if !r.usable {
		grants = append(grants, "GRANT USAGE ON SCHEMA "+r.schemaSQL+" TO "+db.role+";")
	}
	grants = append(grants, "GRANT "+signals.TablePrivileges()+" ON "+r.sql()+" TO "+db.role+";")
	switch {
	case signals.ReadOnly:
	case db.standby:
		warn("the signal table is not writable on a standby, so backfills go without watermarks", "set read.only=true")
	case !r.usable || !inserts || signals.DeleteWatermarks && !deletes:
		warn("the signal table is not writable, so backfills go without watermarks", "set read.only=true, or have its owner run", grants...)
	}
	return nil
}

// signalTableSQL returns what an administrator runs to make a signal table that works.
func (k *Keeper) signalTableSQL(db *database) []string {
	signals := &k.cfg.Signals
	name := postgres.Identifier(signals.Schema, signals.Table)
	statements := []string{"CREATE TABLE " + name + " " + config.SignalTableColumns + ";"}
	if !db.superuser && !signals.ReadOnly {
		statements = append(statements, "GRANT "+signals.TablePrivileges()+" ON "+name+" TO "+db.role+";")
	}
	if !db.publication.allTables && k.readOnly(db) != "" {
		statements = append(statements, "ALTER PUBLICATION "+db.name+" ADD TABLE "+name+";")
	}
	return statements
}

func (k *Keeper) isSignalTable(r *relation) bool {
	return k.cfg.Signals.IsTable(r.Schema, r.Name)
}

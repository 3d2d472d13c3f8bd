package publication

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/envelope"
)

// review warns of what the publication, as it now stands, keeps from the topics or does to the application.
func (k *Keeper) review(db *database) {
	k.reviewOperations(db)
	if k.cfg.Publication.ViaRoot && !db.publication.viaRoot {
		k.warn("publish.via.partition.root applies only to a new publication",
			"sql", "ALTER PUBLICATION "+db.name+" SET (publish_via_partition_root = true);")
	}
	for _, r := range db.relations {
		top := r.topmost(db.covers)
		if top == r {
			for _, hazard := range db.hazards(r) {
				k.warn("the publication makes PostgreSQL refuse the application's updates and deletes on a table", "cure", hazard)
			}
		}
		switch {
		case !r.captured:
		case r.unlogged:
			k.warn("a captured table is unlogged, so its changes cannot be sent", "table", r.String(), "sql", "ALTER TABLE "+r.sql()+" SET LOGGED;")
		case db.publication.viaRoot && top != nil && top != r && !top.captured:
			k.warn("a captured partition's changes are published under its root, which is not captured: include the root",
				"table", r.String(), "root", top.String())
		case !db.publication.viaRoot && len(r.partitions) > 0 && !slices.ContainsFunc(r.leaves(), isCaptured):
			k.warn("a captured table's changes are published under the names of its partitions, which are not captured: include them, or publish via the root",
				"table", r.String(), "sql", "ALTER PUBLICATION "+db.name+" SET (publish_via_partition_root = true);")
		}
	}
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
	if len(lacking) > 0 {
		k.warn("the publication leaves out operations, so copies of its tables will drift", "operations", strings.Join(lacking, ","),
			"sql", "ALTER PUBLICATION "+db.name+" SET (publish = 'insert, update, delete, truncate');")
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

// checkGrants fails if a table that the first snapshot reads is closed to our role.
func (k *Keeper) checkGrants(db *database) error {
	var needed []string
	for _, r := range db.relations {
		expected := db.published(r) || db.wanted(r) && !r.unlogged && (db.publication.oid == 0 || k.readOnly(db) == "")
		if !r.captured || !expected {
			continue
		}
		read, err := k.snapshotted(r)
		if err != nil {
			return err
		}
		for _, grant := range db.grants(r) {
			if read && !slices.Contains(needed, grant) {
				needed = append(needed, grant)
			}
		}
	}
	if len(needed) > 0 {
		return fmt.Errorf("role %s may not read every captured table. Have an administrator run, in database %s:\n  %s",
			db.role, quote(k.cfg.Database.Name), strings.Join(needed, "\n  "))
	}
	return nil
}

// reviewSignalTable warns of a signal table that cannot do its job. Whether it is published is seen to as for any table.
func (k *Keeper) reviewSignalTable(ctx context.Context, conn *pgx.Conn, db *database) error {
	signals := &k.cfg.Signals
	if signals.Table == "" {
		return nil
	}
	name := Table{Schema: signals.Schema, Name: signals.Table}
	at := slices.IndexFunc(db.relations, k.isSignalTable)
	if at < 0 {
		k.warn("the signal table does not exist", "table", name.String(),
			"sql", "CREATE TABLE "+pgx.Identifier{name.Schema, name.Name}.Sanitize()+" (id varchar(64) PRIMARY KEY, type varchar(32) NOT NULL, data text);")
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
		k.warn("the signal table must have exactly three string columns: id, type and data", "table", r.String())
	}
	if !db.published(r) {
		k.warn("the signal table is not published, so signals in it are not seen", "table", r.String(),
			"sql", "ALTER PUBLICATION "+db.name+" ADD TABLE "+r.sql()+";")
	}
	grant := "GRANT INSERT ON " + r.sql() + " TO " + db.role + ";"
	if signals.DeleteWatermarks {
		grant = "GRANT INSERT, SELECT, DELETE ON " + r.sql() + " TO " + db.role + ";"
	}
	if !r.usable {
		grant = "GRANT USAGE ON SCHEMA " + r.schemaSQL + " TO " + db.role + "; " + grant
	}
	switch {
	case signals.ReadOnly:
	case db.standby:
		k.warn("the signal table is not writable on a standby, so backfills will fail: set read.only=true", "table", r.String())
	case !r.usable || !inserts || signals.DeleteWatermarks && !deletes:
		k.warn("the signal table is not writable, so backfills will fail: grant it, or set read.only=true", "table", r.String(), "sql", grant)
	}
	return nil
}

func (k *Keeper) isSignalTable(r *relation) bool {
	return r.Schema == k.cfg.Signals.Schema && r.Name == k.cfg.Signals.Table
}

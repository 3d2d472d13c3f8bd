package publication

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

// database is what one look at the catalogs showed.
type database struct {
	version  int // major
	walLevel string
	standby  bool
	// horizon is a transaction ID before which all transactions had ended when the look began.
	horizon uint32
	// The names of our role and of the publication, as SQL needs them.
	role, name string
	// superuser and mayCreate say whether the role may create any publication, and one of its own tables.
	superuser, mayCreate bool

	publication definition
	relations   []*relation
}

// definition is a publication's settings. Its oid is zero while it does not exist.
type definition struct {
	oid, xmin                            uint32
	allTables, viaRoot, generated        bool
	inserts, updates, deletes, truncates bool
	owned, marked                        bool
}

// Exists reports whether the database has a publication of that name.
func Exists(ctx context.Context, conn *pgx.Conn, name string) (bool, error) {
	const sql = "SELECT EXISTS (SELECT FROM pg_publication WHERE pubname = $1)"
	var exists bool
	if err := conn.QueryRow(ctx, sql, name).Scan(&exists); err != nil {
		return false, fmt.Errorf("look for publication %s: %w", name, err)
	}
	return exists, nil
}

func readDatabase(ctx context.Context, conn *pgx.Conn, cfg *config.Source) (*database, error) {
	db := &database{}
	err := conn.QueryRow(ctx, `
		SELECT current_setting('server_version_num')::int / 10000, current_setting('wal_level'),
		       pg_is_in_recovery(), quote_ident(current_user), quote_ident($1),
		       current_setting('is_superuser')::bool, has_database_privilege(current_database(), 'CREATE'),
		       pg_snapshot_xmin(pg_current_snapshot())::xid`,
		cfg.Publication.Name).Scan(
		&db.version, &db.walLevel, &db.standby, &db.role, &db.name, &db.superuser, &db.mayCreate, &db.horizon)
	if err != nil {
		return nil, fmt.Errorf("read the server's settings: %w", err)
	}
	p := &db.publication
	err = conn.QueryRow(ctx, `
		SELECT oid, xmin, puballtables, pubviaroot, coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false),
		       pubinsert, pubupdate, pubdelete, pubtruncate,
		       pg_has_role(pubowner, 'USAGE'), coalesce(obj_description(oid, 'pg_publication') = $2, false)
		FROM pg_publication p WHERE pubname = $1`, cfg.Publication.Name, postgres.PublicationMark).Scan(
		&p.oid, &p.xmin, &p.allTables, &p.viaRoot, &p.generated,
		&p.inserts, &p.updates, &p.deletes, &p.truncates, &p.owned, &p.marked)
	if errors.Is(err, pgx.ErrNoRows) {
		*p = planned(cfg, db.version)
	} else if err != nil {
		return nil, fmt.Errorf("read publication %s: %w", db.name, err)
	}
	if db.relations, err = readRelations(ctx, conn, db); err != nil {
		return nil, err
	}
	for _, r := range db.relations {
		if r.captured, err = cfg.Capture.Table(r.Schema, r.Name); err != nil {
			return nil, err
		}
	}
	return db, nil
}

func (db *database) viaRootStatement() string {
	return "ALTER PUBLICATION " + db.name + " SET (publish_via_partition_root = true);"
}

// covers reports whether the publication takes in r on its own account, rather than through an ancestor.
func (db *database) covers(r *relation) bool {
	return !r.unlogged && (db.publication.allTables || r.tableEntry != 0 || r.schemaEntry != 0 || r.assumed)
}

// listing returns the oldest of the entries that cover r, so that a further one changes nothing.
func (db *database) listing(r *relation) uint32 {
	if db.publication.allTables {
		return db.publication.oid
	}
	var oldest uint32
	for ; r != nil; r = r.parent {
		for _, entry := range []uint32{r.tableEntry, r.schemaEntry} {
			if entry != 0 && (oldest == 0 || entry < oldest) {
				oldest = entry
			}
		}
	}
	return oldest
}

// published reports whether pgoutput sends changes under r's name.
func (db *database) published(r *relation) bool {
	top := r.topmost(db.covers)
	if db.publication.viaRoot {
		return top == r
	}
	return top != nil && !r.partitioned && !r.unlogged
}

// wanted reports whether pgoutput should send changes under r's name.
func (db *database) wanted(r *relation) bool {
	if db.publication.viaRoot {
		return r.topmost(isCaptured) == r
	}
	return r.captured && !r.partitioned
}

// missing returns what must be added to the publication for every wanted table to be in it.
func (db *database) missing() []*relation {
	var add []*relation
	seen := map[*relation]bool{}
	for _, r := range db.relations {
		if !db.wanted(r) || r.unlogged || r.topmost(db.covers) != nil {
			continue
		}
		// A captured root brings its future partitions along from their first row. That is safe if they inherit a key.
		root := r.topmost(func(a *relation) bool { return a.captured && a.key == keyUsable })
		if root != nil && len(db.hazards(root)) == 0 {
			r = root
		}
		if !seen[r] {
			seen[r] = true
			add = append(add, r)
		}
	}
	return add
}

// needless returns the tables that the publication names although nothing in them is captured.
func (db *database) needless() []*relation {
	needed := map[*relation]bool{}
	for _, r := range db.relations {
		for a := r; r.captured && a != nil; a = a.parent {
			needed[a] = true
		}
	}
	return db.filter(func(r *relation) bool { return r.tableEntry != 0 && !needed[r] })
}

func (db *database) filter(keep func(*relation) bool) []*relation {
	var kept []*relation
	for _, r := range db.relations {
		if keep(r) {
			kept = append(kept, r)
		}
	}
	return kept
}

// Package publication keeps the publication in step with the captured tables, as far as the settings and the role
// allow, and never in a way that would make the application's writes fail.
package publication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
)

// Table is a table under the name that pgoutput gives its changes.
type Table struct {
	OID          uint32
	Schema, Name string
	// Listing is the OID of the catalog entry that puts the table in the publication, or zero if there is no publication.
	// If it has changed, the table may have been out for a while, and have missed changes.
	Listing uint32
}

// String returns schema.table, unquoted.
func (t Table) String() string { return t.Schema + "." + t.Name }

// ErrGone means that the publication was dropped after the connector began to read it.
var ErrGone = errors.New("the publication no longer exists")

// Keeper looks after one connector's publication. It is not safe for concurrent use.
type Keeper struct {
	cfg *config.Source
	log *slog.Logger

	// resumed is set once there are topics to keep flowing. From then on one table's trouble does not stop the others.
	resumed bool
	looked  bool            // Ensure has succeeded
	last    []Table         // and returned this
	warned  map[string]bool // what has been logged

	rejected map[string]bool // statements that are not tried again
}

// New returns a keeper that has not yet looked at the database.
func New(cfg *config.Source, log *slog.Logger) *Keeper {
	return &Keeper{cfg: cfg, log: log, warned: map[string]bool{}, rejected: map[string]bool{}}
}

// Resume tells the keeper that an earlier run has read from the publication.
func (k *Keeper) Resume() { k.resumed = true }

// Ensure creates or extends the publication, and returns the tables that are captured and published, in the order
// in which a snapshot reads them. While nothing changes it only reads the catalogs, and takes no lock on a table.
//
// A table that the role may not read yet is absent until it may.
func (k *Keeper) Ensure(ctx context.Context, conn *pgx.Conn) ([]Table, error) {
	db, err := readDatabase(ctx, conn, k.cfg)
	if err != nil {
		return nil, err
	}
	streams := k.cfg.Snapshot.Mode != config.SnapshotInitialOnly
	if streams && db.walLevel != "logical" {
		return nil, fmt.Errorf("wal_level is %s, and must be logical. Have an administrator run this and restart PostgreSQL "+
			"(on RDS set rds.logical_replication=1, on Cloud SQL cloudsql.logical_decoding=on):\n  ALTER SYSTEM SET wal_level = logical;", db.walLevel)
	}
	if streams && db.publication.oid == 0 && k.resumed {
		// Creating it again would hide the gap: PostgreSQL 18 passes over the changes made meanwhile without an error.
		return nil, fmt.Errorf("%w: %s was dropped or renamed, and changes made without it cannot be streamed. "+
			"If publication.name was changed, change it back. Otherwise drop slot %s, run `walpost offsets FILE reset` and start again, which takes a new snapshot",
			ErrGone, db.name, k.cfg.Slot.Name)
	}
	if !k.resumed {
		if err := k.checkGrants(db); err != nil {
			return nil, err
		}
	}
	if streams {
		if db, err = k.maintain(ctx, conn, db); err != nil {
			return nil, err
		}
	} else if db.publication.oid == 0 {
		for _, r := range db.missing() { // a snapshot alone needs no publication: read what one would hold
			r.assumed = true
		}
	}
	tables, err := k.tables(db)
	if err != nil {
		return nil, err
	}
	k.reportRemoved(tables)
	k.resumed, k.looked, k.last = true, true, slices.Clone(tables)
	return tables, nil
}

// maintain makes the changes that are due, and returns the database as it then is.
func (k *Keeper) maintain(ctx context.Context, conn *pgx.Conn, db *database) (*database, error) {
	if err := k.setIdentities(ctx, conn, db); err != nil {
		return nil, err
	}
	if db.publication.oid == 0 {
		err := k.create(ctx, conn, db)
		if err == nil {
			db, err = readDatabase(ctx, conn, k.cfg)
		}
		if err != nil {
			return nil, err
		}
	}
	extended, err := k.extend(ctx, conn, db)
	if err == nil && extended {
		db, err = readDatabase(ctx, conn, k.cfg)
	}
	if err != nil {
		return nil, err
	}
	if !k.looked {
		if err := k.trim(ctx, conn, db); err != nil {
			return nil, err
		}
	}
	k.review(db)
	return db, k.reviewSignalTable(ctx, conn, db)
}

// reportRemoved names the tables of the last result that have not stayed as they were.
func (k *Keeper) reportRemoved(tables []Table) {
	stayed := make(map[Table]bool, len(tables))
	for _, t := range tables {
		stayed[t] = true
	}
	for _, t := range k.last {
		if !stayed[t] {
			k.log.Warn("a captured table was dropped, renamed or taken out of the publication", "table", t.String())
		}
	}
}

// tables returns what is captured, published and fit to be read, in Debezium's order.
func (k *Keeper) tables(db *database) ([]Table, error) {
	var tables []Table
	ranks := map[Table]int{}
	for _, r := range db.relations {
		if !r.captured || !db.published(r) {
			continue
		}
		r.Listing = db.listing(r)
		read, err := k.snapshotted(r)
		if err != nil {
			return nil, err
		}
		if grants := db.grants(r); len(grants) > 0 && !k.isSignalTable(r) {
			k.warn("the role may not read a captured table, which snapshots, backfills and unchanged large values need",
				"table", r.String(), "sql", strings.Join(grants, " "))
			if read && !slices.Contains(k.last, r.Table) {
				continue
			}
		}
		if ranks[r.Table], err = k.cfg.Capture.Rank(r.Schema, r.Name); err != nil {
			return nil, err
		}
		tables = append(tables, r.Table)
	}
	if !slices.ContainsFunc(db.relations, func(r *relation) bool { return r.captured && !k.isSignalTable(r) }) {
		k.warn("no table is captured yet: check table.include.list and the other filters, which must match the whole of schema.table",
			"database", k.cfg.Database.Name)
	}
	slices.SortStableFunc(tables, func(a, b Table) int { return cmp.Compare(ranks[a], ranks[b]) })
	return tables, nil
}

// snapshotted reports whether r's rows are read without anyone asking for that.
func (k *Keeper) snapshotted(r *relation) (bool, error) {
	if k.cfg.Snapshot.Mode == config.SnapshotNoData || k.isSignalTable(r) {
		return false, nil
	}
	return k.cfg.Snapshot.Includes(r.Schema, r.Name)
}

// warn logs a finding the first time that it is made.
func (k *Keeper) warn(message string, attributes ...any) {
	if finding := fmt.Sprintln(message, attributes); !k.warned[finding] {
		k.warned[finding] = true
		k.log.Warn(message, attributes...)
	}
}

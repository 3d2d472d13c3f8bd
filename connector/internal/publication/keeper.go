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

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
	"github.com/walpost/walpost/internal/sharing"
)

// ErrGone means that a publication which was read from before is missing.
var ErrGone = errors.New("the publication no longer exists")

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

// Keeper looks after one connector's publication. It is not safe for concurrent use.
type Keeper struct {
	cfg *config.Source
	log *slog.Logger

	// resumed is set once there are topics to keep flowing. From then on one table's trouble does not stop the others.
	resumed bool
	looked  bool            // Ensure has succeeded
	last    []Table         // and returned this
	warned  map[string]bool // what has been logged

	survey     *Survey      // of the last Ensure
	unfollowed []Unfollowed // what the running Ensure has found
	altered    [2]uint32    // for [Survey]

	rejected map[string]bool // statements that are not tried again

	// rehearsal is set by [Inspect], under which nothing is changed, logged or refused.
	rehearsal *Inspection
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
// A table that the role may not read yet is absent until it may. The first call does a [sharing.Join] on conn.
func (k *Keeper) Ensure(ctx context.Context, conn *pgx.Conn) ([]Table, error) {
	streams := k.cfg.Snapshot.Mode != config.SnapshotInitialOnly
	if streams && !k.looked && k.rehearsal == nil {
		if err := sharing.Join(ctx, conn, k.cfg.Publication.Name); err != nil {
			return nil, err
		}
	}
	db, err := readDatabase(ctx, conn, k.cfg)
	if err != nil {
		return nil, err
	}
	k.unfollowed = nil
	if err := k.admit(db, streams); err != nil {
		return nil, err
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
	k.survey = k.newSurvey(db, tables)
	return tables, nil
}

// Survey returns all that the last call of [Keeper.Ensure] has found.
func (k *Keeper) Survey() *Survey { return k.survey }

// Inspection is what Ensure would return had every obstacle been removed, and all that it would report.
type Inspection struct {
	Tables []Table
	// Waiting has the OIDs of those tables that the connector passes over until somebody publishes them.
	Waiting  map[uint32]bool
	Findings finding.List
}

// Inspect rehearses Ensure, and changes nothing. Resumed says that an earlier run has read from the publication.
func Inspect(ctx context.Context, conn *pgx.Conn, cfg *config.Source, resumed bool) (_ *Inspection, err error) {
	k := New(cfg, slog.New(slog.DiscardHandler))
	k.resumed, k.rehearsal = resumed, &Inspection{Waiting: map[uint32]bool{}}
	k.rehearsal.Tables, err = k.Ensure(ctx, conn)
	return k.rehearsal, err
}

// admit fails if the server, the publication's past or the role's grants rule out a start.
func (k *Keeper) admit(db *database, streams bool) error {
	var obstacles finding.List
	if streams && db.walLevel != "logical" {
		obstacles.Add(finding.Finding{
			Check: finding.Server, Problem: "wal_level is " + db.walLevel + ", and must be logical",
			Cure: "have an administrator run this and restart PostgreSQL (on RDS set rds.logical_replication=1, on Cloud SQL cloudsql.logical_decoding=on)",
			SQL:  []string{"ALTER SYSTEM SET wal_level = logical;"},
		})
	}
	if streams && db.publication.oid == 0 && k.resumed {
		// Creating it again would hide the gap: PostgreSQL 18 passes over the changes made meanwhile without an error.
		gone := fmt.Errorf("%w: %s was dropped or renamed, and slot %s cannot be read without it. "+
			"If publication.name was changed, change it back. Otherwise create the publication again",
			ErrGone, db.name, k.cfg.Slot.Name)
		if k.rehearsal == nil {
			return gone
		}
		obstacles.Add(finding.FromError(finding.Publication, "publication.name", gone))
	}
	if !k.resumed {
		closed, err := k.closedTables(db)
		if err != nil {
			return err
		}
		obstacles.Add(closed...)
	}
	return k.refuse(obstacles...)
}

// maintain makes the changes that are due, and returns the database as it then is.
func (k *Keeper) maintain(ctx context.Context, conn *pgx.Conn, db *database) (*database, error) {
	if p := &db.publication; p.oid == 0 && p.generated {
		reveals, err := k.generatedReveals(ctx, conn, db)
		if err != nil {
			return nil, err
		}
		p.generated = !reveals
	}
	if err := k.setIdentities(ctx, conn, db); err != nil {
		return nil, err
	}
	if db.publication.oid == 0 {
		err := k.create(ctx, conn, db)
		if err == nil {
			db, err = k.refresh(ctx, conn, db)
		}
		if err != nil {
			return nil, err
		}
	}
	db, err := k.publishGenerated(ctx, conn, db)
	if err != nil {
		return nil, err
	}
	extended, err := k.extend(ctx, conn, db)
	if err == nil && extended {
		db, err = k.refresh(ctx, conn, db)
	}
	if err != nil {
		return nil, err
	}
	if !k.looked && k.rehearsal == nil {
		if err := k.trim(ctx, conn, db); err != nil {
			return nil, err
		}
	}
	if err := k.review(db); err != nil {
		return nil, err
	}
	return db, k.reviewSignalTable(ctx, conn, db)
}

// refresh returns the database after a change. A rehearsal has made its changes to db itself.
func (k *Keeper) refresh(ctx context.Context, conn *pgx.Conn, db *database) (*database, error) {
	if k.rehearsal != nil {
		return db, nil
	}
	return readDatabase(ctx, conn, k.cfg)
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
		read, err := k.cfg.ReadsUnasked(r.Schema, r.Name)
		if err != nil {
			return nil, err
		}
		if grants := db.grants(r); len(grants) > 0 && !k.isSignalTable(r) {
			f := finding.Finding{
				Check: finding.Grants, Table: r.String(), SQL: grants,
				Problem: "the role may not read a captured table, " +
					"which snapshots, backfills and unchanged large values need",
			}
			if read && !slices.Contains(k.last, r.Table) && k.rehearsal == nil {
				k.cannotFollow(r, f)
				continue
			}
			if !read || k.resumed || k.rehearsal != nil && k.rehearsal.Waiting[r.OID] { // Otherwise admit has spoken.
				k.warn(f)
			}
		}
		if ranks[r.Table], err = k.cfg.Capture.Rank(r.Schema, r.Name); err != nil {
			return nil, err
		}
		tables = append(tables, r.Table)
	}
	if !slices.ContainsFunc(db.relations, func(r *relation) bool { return r.captured && !k.isSignalTable(r) }) {
		k.warn(finding.Finding{
			Check: finding.Filters, Property: "table.include.list", Problem: "no table is captured yet in database " + k.cfg.Database.Name,
			Cure: "check database.dbname, table.include.list and the other filters, which must match the whole of schema.table",
		})
	}
	slices.SortStableFunc(tables, func(a, b Table) int { return cmp.Compare(ranks[a], ranks[b]) })
	return tables, nil
}

// warn logs a finding the first time that it is made.
func (k *Keeper) warn(f finding.Finding) {
	f.Severity, f.Logged = finding.Warning, true
	text := f.String()
	switch {
	case k.warned[text]:
	case k.rehearsal != nil:
		k.rehearsal.Findings.Add(f)
	default:
		f.Log(k.log)
	}
	k.warned[text] = true
}

// refuse returns obstacles as an error. A rehearsal notes them, and goes on as if they had been removed.
func (k *Keeper) refuse(obstacles ...finding.Finding) error {
	for i := range obstacles {
		obstacles[i].Severity = finding.Error
	}
	if k.rehearsal == nil {
		return finding.List(obstacles).Err()
	}
	k.rehearsal.Findings.Add(obstacles...)
	return nil
}

package publication

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/sharing"
)

const (
	// generatedSince is the first version of PostgreSQL that can publish stored generated columns.
	generatedSince  = 18
	generatedOption = "publish_generated_columns = stored"
)

func (db *database) generatedStatement() string {
	return "ALTER PUBLICATION " + db.name + " SET (" + generatedOption + ");"
}

// publishGenerated turns stored generated columns on in a publication that walpost created, once a captured table has
// any. It leaves a shared publication alone, since a subscriber fails on a column that it does not expect.
// The option only widens what a replica identity may hold, and so cannot make an update fail.
func (k *Keeper) publishGenerated(ctx context.Context, conn *pgx.Conn, db *database) (*database, error) {
	p := &db.publication
	ours := p.marked && p.owned && !db.standby && k.cfg.Publication.Autocreate != config.AutocreateDisabled
	needed := slices.ContainsFunc(db.relations, func(r *relation) bool { return r.captured && len(r.stored) > 0 })
	if db.version < generatedSince || p.generated || !ours || !needed {
		return db, nil
	}
	if reveals, err := k.generatedReveals(ctx, conn, db); err != nil || reveals {
		return db, err
	}
	if k.rehearsal != nil {
		sure, perhaps, err := sharing.Readers(ctx, conn, k.cfg.Publication.Name, k.cfg.Slot.Name)
		p.generated = len(sure)+len(perhaps) == 0
		return db, err
	}
	done, err := sharing.AlterUnshared(ctx, conn, k.cfg.Publication.Name, k.cfg.Slot.Name, db.generatedStatement())
	if err != nil && !postgres.Refused(err) {
		return nil, fmt.Errorf("add generated columns to publication %s: %w", db.name, err)
	} else if !done {
		return db, nil // The review names the columns.
	}
	k.log.Info("added stored generated columns to the publication", "publication", k.cfg.Publication.Name)
	if db, err = k.refresh(ctx, conn, db); err == nil {
		k.altered = [2]uint32{p.xmin, db.publication.xmin}
	}
	return db, err
}

// generatedReveals reports whether a stored generated column would show in the clear what the user has hidden.
func (k *Keeper) generatedReveals(ctx context.Context, conn *pgx.Conn, db *database) (bool, error) {
	const sql = `
		SELECT g.attrelid, g.attname::text, source.attname::text
		FROM pg_attrdef def
		JOIN pg_attribute g ON (g.attrelid, g.attnum) = (adrelid, adnum) AND g.attgenerated = 's'
		JOIN pg_depend d
			ON (d.classid, d.objid, d.refclassid, d.refobjid) = ('pg_attrdef'::regclass, def.oid, 'pg_class'::regclass, adrelid)
		JOIN pg_attribute source ON (source.attrelid, source.attnum) = (adrelid, d.refobjsubid)
		WHERE source.attnum <> adnum`
	captured := map[uint32]*relation{}
	for _, r := range db.filter(isCaptured) {
		captured[r.OID] = r
	}
	var (
		oid            uint32
		column, source string
		reveals        bool
	)
	rows, _ := conn.Query(ctx, sql) // ForEachRow returns the error.
	_, err := pgx.ForEachRow(rows, []any{&oid, &column, &source}, func() error {
		r := captured[oid]
		if r == nil {
			return nil
		}
		sourceHidden, sourceErr := k.cfg.Hides(r.Schema, r.Name, source)
		hidden, err := k.cfg.Hides(r.Schema, r.Name, column)
		if sourceHidden && !hidden {
			reveals = true
			k.warn(finding.Finding{
				Check: finding.Columns, Property: "column.exclude.list", Table: r.String(), Column: column,
				Problem: "the column is computed from the hidden column " + source +
					", so walpost does not publish generated columns",
				Cure: "exclude or mask it too",
			})
		}
		return errors.Join(sourceErr, err)
	})
	if err != nil {
		return false, fmt.Errorf("look at what generated columns are computed from: %w", err)
	}
	return reveals, nil
}

// reviewGenerated names the generated columns of a published table that the stream lacks. A column list is the
// user's own choice of columns.
func (k *Keeper) reviewGenerated(db *database, r *relation) error {
	if len(r.restriction.columns) > 0 {
		return nil
	}
	const otherwise = "compute the column in the copies, and put it in column.exclude.list"
	for _, column := range slices.Concat(r.stored, r.virtual) {
		captured, err := k.cfg.Capture.Column(r.Schema, r.Name, column)
		if err != nil {
			return err
		}
		f := finding.Finding{
			Check: finding.Columns, Property: "column.exclude.list", Table: r.String(), Column: column, Cure: otherwise,
		}
		switch {
		case !captured:
			continue
		case slices.Contains(r.virtual, column):
			f.Problem = "PostgreSQL cannot publish a virtual generated column, so the copies lack it"
		case db.publication.generated:
			continue
		case db.version < generatedSince:
			f.Problem = "PostgreSQL publishes generated columns only since version 18, so the copies lack this one"
		default:
			f.Problem = "the publication leaves out generated columns, so the copies lack this one"
			f.Cure += "; or, if all of the publication's readers can take the column, run"
			f.SQL = []string{db.generatedStatement()}
		}
		k.warn(f)
		r.unsent = joinLines(r.unsent, f)
	}
	return nil
}

package publication

import (
	"context"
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
		f := finding.Finding{Check: finding.Columns, Property: "column.exclude.list", Table: r.String(), Column: column, Cure: otherwise}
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
			f.Cure, f.SQL = otherwise+"; or, if all of the publication's readers can take the column, run", []string{db.generatedStatement()}
		}
		k.warn(f)
		r.unsent = joinLines(r.unsent, f)
	}
	return nil
}

package publication

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
	"github.com/walpost/walpost/internal/postgres"
)

// hazards says why PostgreSQL would refuse the application's updates and deletes on r once it is published,
// and how to cure that, for each table that holds its rows. The caller adds the consequence to each problem.
func (db *database) hazards(r *relation) finding.List {
	if !db.publication.updates && !db.publication.deletes {
		return nil
	}
	var found finding.List
	for _, leaf := range r.leaves() {
		if h := db.hazard(leaf); h.has != "" {
			f := finding.Finding{Check: finding.Keys, Property: "table.include.list", Table: leaf.String(), Problem: "the table has " + h.has, Cure: h.cure}
			if h.identity != "" {
				f.SQL = []string{"ALTER TABLE " + leaf.sql() + " REPLICA IDENTITY " + h.identity + ";"}
			}
			found.Add(f)
		}
	}
	return found
}

// hazard is what a table has that does not go with a publication, and the replica identity that would help, if any.
type hazard struct{ has, cure, identity string }

func (db *database) hazard(r *relation) hazard {
	const run = "have its owner run"
	better := "FULL"
	if r.key == keyUsable {
		better = "DEFAULT"
	}
	strict := db.version >= 18
	switch {
	case r.unlogged:
		return hazard{}
	case r.identity == identityNothing:
		return hazard{"REPLICA IDENTITY NOTHING", run, better}
	case r.identity == identityIndex && r.identityIndex == "":
		return hazard{"lost the index that was its replica identity", run, better}
	case r.identity == identityDefault && r.key == keyNone:
		return hazard{"no primary key", "add a key, or " + run, better}
	case r.identity == identityDefault && r.key == keyDeferrable:
		return hazard{"a deferrable primary key, which is no replica identity", run, better}
	case strict && r.identity == identityFull && len(r.virtual) > 0:
		return hazard{"REPLICA IDENTITY FULL and a virtual generated column", "give it a primary key, and " + run, "DEFAULT"}
	case strict && !db.publication.generated &&
		(r.identity == identityFull && len(r.stored) > 0 || r.identity == identityDefault && r.storedInKey):
		return hazard{has: "a generated column in its replica identity", cure: "use a publication WITH (publish_generated_columns = stored)"}
	}
	return db.restrictionHazard(r)
}

// setIdentities applies replica.identity.autoset.values. As under Debezium, a failure is only logged.
func (k *Keeper) setIdentities(ctx context.Context, conn *pgx.Conn, db *database) error {
	for _, r := range db.relations {
		if !r.captured || r.foreign {
			continue
		}
		rule, err := k.cfg.Publication.Identity(r.Schema, r.Name)
		if err != nil {
			return err
		}
		if rule == nil {
			continue
		}
		want, clause := withIdentity(*r, rule)
		if want.identity == r.identity && want.identityIndex == r.identityIndex {
			continue
		}
		statement := "ALTER TABLE " + r.sql() + " REPLICA IDENTITY " + clause + ";"
		failed := finding.Finding{Check: finding.Keys, Property: "replica.identity.autoset.values", Table: r.String(), SQL: []string{statement}}
		switch {
		case k.rejected[statement]:
		case len(db.hazards(&want)) > len(db.hazards(r)):
			failed.Problem = "replica.identity.autoset.values is not applied, since the application's updates and deletes would fail"
			failed.Cure, failed.SQL = "choose another identity than "+clause, nil
			k.warn(failed)
		case db.standby || !r.owned:
			failed.Problem, failed.Cure = "cannot apply replica.identity.autoset.values", "have the table's owner do it on the primary"
			k.warn(failed)
		case k.rehearsal != nil:
			*r = want
		default:
			if err := execute(ctx, conn, statement); err == nil {
				*r = want
				k.log.Info("set the replica identity", "table", r.String(), "identity", clause)
			} else if postgres.Refused(err) {
				// Each attempt locks the application out of the table, so only a busy table is worth another.
				k.rejected[statement] = postgres.Code(err) != postgres.LockNotAvailable
				failed.Problem = "cannot apply replica.identity.autoset.values: " + err.Error()
				k.warn(failed)
			} else {
				return fmt.Errorf("set the replica identity of %s: %w", r, err)
			}
		}
	}
	return nil
}

// withIdentity returns r as a rule would leave it, and the words that follow REPLICA IDENTITY for that.
func withIdentity(r relation, rule *config.IdentityRule) (relation, string) {
	r.identityIndex = ""
	switch rule.Kind {
	case config.IdentityDefault:
		r.identity = identityDefault
	case config.IdentityFull:
		r.identity = identityFull
	case config.IdentityNothing:
		r.identity = identityNothing
	case config.IdentityIndex:
		r.identity, r.identityIndex = identityIndex, rule.IndexName()
	}
	return r, rule.Clause()
}

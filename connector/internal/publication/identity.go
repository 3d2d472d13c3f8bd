package publication

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

// hazards says why PostgreSQL would refuse the application's updates and deletes on r once it is published,
// and how to cure that, in one sentence for each table that holds its rows.
func (db *database) hazards(r *relation) []string {
	if !db.publication.updates && !db.publication.deletes {
		return nil
	}
	var found []string
	for _, leaf := range r.leaves() {
		if why := db.hazard(leaf); why != "" {
			found = append(found, leaf.String()+" "+why)
		}
	}
	return found
}

func (db *database) hazard(r *relation) string {
	alter := "ALTER TABLE " + r.sql() + " REPLICA IDENTITY "
	cure := alter + "FULL;"
	if r.key == keyUsable {
		cure = alter + "DEFAULT;"
	}
	strict := db.version >= 18
	switch {
	case r.unlogged:
		return ""
	case r.identity == identityNothing:
		return "has REPLICA IDENTITY NOTHING: run " + cure
	case r.identity == identityIndex && r.identityIndex == "":
		return "has lost the index that was its replica identity: run " + cure
	case r.identity == identityDefault && r.key == keyNone:
		return "has no primary key: add one, or run " + cure
	case r.identity == identityDefault && r.key == keyDeferrable:
		return "has a deferrable primary key, which is no replica identity: run " + cure
	case strict && r.identity == identityFull && r.virtual:
		return "has REPLICA IDENTITY FULL and a virtual generated column: give it a primary key and run " + alter + "DEFAULT;"
	case strict && !db.publication.generated && (r.identity == identityFull && r.stored || r.identity == identityDefault && r.storedInKey):
		return "has a generated column in its replica identity: use a publication WITH (publish_generated_columns = stored)"
	}
	return db.restrictionHazard(r)
}

// setIdentities applies replica.identity.autoset.values. As under Debezium, a failure is only logged.
func (k *Keeper) setIdentities(ctx context.Context, conn *pgx.Conn, db *database) error {
	for _, r := range db.relations {
		if !r.captured {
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
		switch {
		case k.rejected[statement]:
		case len(db.hazards(&want)) > len(db.hazards(r)):
			k.warn("replica.identity.autoset.values is not applied, since the application's updates and deletes would fail",
				"table", r.String(), "identity", clause)
		case db.standby || !r.owned:
			k.warn("cannot apply replica.identity.autoset.values; have the table's owner do it on the primary",
				"table", r.String(), "sql", statement)
		default:
			if err := execute(ctx, conn, statement); err == nil {
				*r = want
				k.log.Info("set the replica identity", "table", r.String(), "identity", clause)
			} else if refused(err) {
				// Each attempt locks the application out of the table, so only a busy table is worth another.
				k.rejected[statement] = postgres.Code(err) != lockNotAvailable
				k.warn("cannot apply replica.identity.autoset.values", "sql", statement, "error", err.Error())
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
		// Debezium pastes the name into SQL, where it is folded unless it is quoted.
		r.identity, r.identityIndex = identityIndex, strings.ToLower(rule.Index)
		if name, quoted := strings.CutPrefix(rule.Index, `"`); quoted {
			r.identityIndex = strings.ReplaceAll(strings.TrimSuffix(name, `"`), `""`, `"`)
		}
		return r, "USING INDEX " + quote(r.identityIndex)
	}
	return r, string(rule.Kind)
}

package publication

import (
	"slices"
	"strings"

	"github.com/walpost/walpost/internal/finding"
)

// cannotFollow reports that changes of the captured table r do not arrive. That stops no other table.
func (k *Keeper) cannotFollow(r *relation, f finding.Finding) {
	k.warn(f)
	if f.Table == r.String() {
		f.Table = ""
	}
	at := slices.IndexFunc(k.unfollowed, func(u Unfollowed) bool { return u.OID == r.OID })
	if at < 0 {
		at = len(k.unfollowed)
		k.unfollowed = append(k.unfollowed, Unfollowed{Table: r.Table, Unlogged: r.unlogged})
	}
	k.unfollowed[at].Problem = joinLines(k.unfollowed[at].Problem, f)
}

// joinLines adds a finding to a line for `walpost status`, which is stored and so must stay short.
func joinLines(line string, f finding.Finding) string {
	const longest = 2000
	text := strings.Join(strings.Fields(f.String()), " ")
	switch {
	case line == "":
		return text
	case len(line) > longest:
		return line
	default:
		return line + " Also: " + text
	}
}

// reviewStorage reports a table that writes no log, under the name that its rows would be published with.
func (k *Keeper) reviewStorage(db *database, r *relation) {
	published := r
	if root := r.topmost(isCaptured); root != nil && db.publication.viaRoot {
		published = root
	}
	if !r.unlogged || !published.captured {
		return
	}
	f := finding.Finding{
		Check: finding.Publication, Property: "table.include.list", Table: r.String(),
		Problem: "a captured table is unlogged, so its changes cannot be sent",
		Cure:    "leave " + published.String() + " out with the table filters, or run",
		SQL:     []string{"ALTER TABLE " + r.sql() + " SET LOGGED;"},
	}
	if r.foreign {
		f.Problem = "a partition or child of a captured table is a foreign table, so its changes cannot be sent"
		f.Cure = "leave " + published.String() + " out with the table filters, or move the rows into an ordinary table"
		f.SQL = nil
	}
	k.cannotFollow(published, f)
}

// reviewPartitions reports a captured table whose changes are published under a name that is not captured.
func (k *Keeper) reviewPartitions(db *database, r *relation) {
	f := finding.Finding{Check: finding.Publication, Property: "table.include.list", Table: r.String()}
	switch top := r.topmost(db.covers); {
	case db.publication.viaRoot && top != nil && top != r && !top.captured:
		f.Problem = "a captured partition's changes are published under its root, which is not captured"
		f.Cure = "include the root, " + top.String()
	case !db.publication.viaRoot && len(r.partitions) > 0 && !slices.ContainsFunc(r.leaves(), isCaptured):
		f.Problem = "a captured table's changes are published under the names of its partitions, which are not captured"
		f.Cure, f.SQL = "include them, or publish via the root", []string{db.viaRootStatement()}
		if db.publication.oid == 0 {
			f.Cure, f.SQL = "include them, or set publish.via.partition.root=true", nil
		}
	default:
		return
	}
	k.cannotFollow(r, f)
}

// reviewChildren reports the inheritance children that an include list misses. A SELECT on the parent shows their rows,
// but PostgreSQL publishes those only under the children's names.
func (k *Keeper) reviewChildren(r *relation) {
	if len(k.cfg.Capture.Tables.Include)+len(k.cfg.Capture.Schemas.Include) == 0 {
		return // Whatever is not captured was excluded by name.
	}
	var missed []string
	for _, child := range r.children {
		if !child.captured {
			missed = append(missed, child.String())
		}
	}
	f := finding.Finding{
		Check: finding.Publication, Property: "table.include.list", Table: r.String(),
		Problem: "rows of a captured table are stored in tables that inherit from it, " +
			"and are not sent since those are not captured",
		Cure: "include " + finding.Some(missed),
	}
	switch len(missed) {
	case 0:
	case len(r.children):
		k.cannotFollow(r, f)
	default: // The user knows of the children, and has chosen among them.
		k.warn(f)
	}
}

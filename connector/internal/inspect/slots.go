package inspect

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/finding"
)

type slotUse struct {
	Name, Database string
	// Reader describes the session that reads the slot, and is empty if none does.
	Reader string
	// Used is set if transactions have been decoded from it since the statistics were reset.
	Used bool
}

const slotsQuery = `
	SELECT slot_name, database,
		CASE WHEN active THEN 'pid ' || active_pid || coalesce(', ' || nullif(a.application_name, ''), '') ELSE '' END,
		coalesce(total_txns > 0, false)
	FROM pg_replication_slots LEFT JOIN pg_stat_replication_slots USING (slot_name) LEFT JOIN pg_stat_activity a ON a.pid = active_pid
	WHERE slot_type = 'logical' AND NOT temporary
	ORDER BY database <> current_database(), slot_name`

// Ownership says whose the slot seems to be or, if it is missing, which others there are. Stored is set if
// the connector has, or has had, a position of its own or of Debezium's.
func (c Connector) Ownership(ctx context.Context, stored bool) (finding.List, error) {
	rows, _ := c.Conn.Query(ctx, slotsQuery) // CollectRows returns the error
	slots, err := pgx.CollectRows(rows, pgx.RowToStructByPos[slotUse])
	if err != nil {
		return nil, fmt.Errorf("listing the slots: %w", err)
	}
	name := c.Config.Slot.Name
	f := finding.Finding{Severity: finding.Note, Check: finding.Slot, Property: "slot.name"}
	at := slices.IndexFunc(slots, func(s slotUse) bool { return s.Name == name })
	switch {
	case at < 0 && len(slots) == 0:
		f.Problem = fmt.Sprintf("slot %s does not exist, nor does any other logical slot", name)
	case at < 0:
		f.Problem = fmt.Sprintf("slot %s does not exist; the server has %s", name, c.list(slots))
		f.Cure = "to go on where another connector stopped, give slot.name its slot; else a first start creates this one"
	case stored && slots[at].Reader != "":
		f.Problem = fmt.Sprintf("slot %s is being read (%s), so a copy that is started now waits until that reader has gone", name, slots[at].Reader)
	case stored:
		return nil, nil
	case slots[at].Reader == "" && !slots[at].Used:
		f.Problem = fmt.Sprintf("slot %s exists, and connector %s has no position in it; a first start takes it over", name, c.Config.Name)
		f.Cure = "if it was made for another connector, choose another slot.name"
	default:
		use := "has been read before"
		if slots[at].Reader != "" {
			use = "is being read (" + slots[at].Reader + ")"
		}
		f.Severity = finding.Warning
		f.Problem = fmt.Sprintf("slot %s %s, but connector %s has no position in it, so it seems to be another connector's, which would lose the changes that this one reads",
			name, use, c.Config.Name)
		f.Cure = "choose another slot.name; or, to take over from Debezium, give this connector the same name, topic.prefix and offset.storage.topic"
	}
	if at < 0 && len(slots) == 0 && !stored {
		return nil, nil // as before any first start
	}
	return finding.List{f}, nil
}

func (c Connector) list(slots []slotUse) string {
	names := make([]string, len(slots))
	for i, s := range slots {
		state := "idle"
		if s.Reader != "" {
			state = "active"
		}
		if s.Database != c.Config.Database.Name {
			state += ", in database " + s.Database
		}
		names[i] = s.Name + " (" + state + ")"
	}
	return finding.Some(names)
}

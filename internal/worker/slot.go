package worker

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/walpost/walpost/internal/config"
)

// slot is a replication slot as a connector's properties have it, placeholders and all: those may stand for secrets.
type slot struct{ host, port, name string }

// slotOf returns the zero slot for a connector that has none.
func slotOf(w *wish) slot {
	if w.isSink() || strings.EqualFold(w.get("snapshot.mode"), string(config.SnapshotInitialOnly)) {
		return slot{}
	}
	return slot{strings.ToLower(w.get("database.hostname")), cmp.Or(w.get("database.port"), "5432"), cmp.Or(w.get("slot.name"), "debezium")}
}

// sharer returns another connector that has the slot of the named one, or "". Stopped ones count only if asked for.
func (w *worker) sharer(name string, own *wish, stoppedToo bool) (other string) {
	wanted := slotOf(own)
	w.store.read(func(v *view) {
		for candidate, theirs := range v.wishes {
			if candidate != name && wanted != (slot{}) && (stoppedToo || theirs.State != stopped) && slotOf(theirs) == wanted {
				other = max(other, candidate)
			}
		}
	})
	return other
}

// rivalry refuses a wish that would share a slot. Each connector would pass for the other's standby, take the slot at
// that one's next restart, and use up changes that it has not had.
func (w *worker) rivalry(name string, next *wish) error {
	if other := w.sharer(name, next, false); other != "" && next.State != stopped {
		return refusef(http.StatusBadRequest, "Connector %s already uses slot %s on that server. Give this one another slot.name, or stop that one first",
			other, slotOf(next).name)
	}
	return nil
}

// slotNotice says what a deleted connector leaves behind, in ASCII, or is empty if that is nothing.
func (w *worker) slotNotice(name string, old *wish) string {
	left := slotOf(old)
	if left == (slot{}) || w.sharer(name, old, true) != "" {
		return ""
	}
	remains := "remains"
	if strings.EqualFold(old.get("slot.drop.on.stop"), "true") {
		remains = "remains unless the connector was streaming just now"
	}
	ascii := func(text string) string { return strings.Trim(strconv.QuoteToASCII(text), `"`) }
	return fmt.Sprintf("Replication slot %s in database %s on %s %s, and holds back WAL until it is read or dropped. "+
		"If the connector will not come back, run `walpost teardown FILE` with its configuration, or SELECT pg_drop_replication_slot('%[1]s')",
		ascii(left.name), ascii(old.get("database.dbname")), ascii(old.get("database.hostname")), remains)
}

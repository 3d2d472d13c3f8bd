package session

import (
	"context"
	"fmt"

	"github.com/walpost/walpost/connector/internal/fault"
	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/offsets"
)

// gap is a reason why the changes after the stored position cannot be streamed.
type gap struct {
	cause string
	// cure is a way out that needs no snapshot, if there is one.
	cure string
}

// canResume reports whether the stream can go on from the stored position with nothing missed. If it cannot,
// that is an error, unless the settings say what to do.
func (s *session) canResume(ctx context.Context, system wal.System, slot *wal.Slot, debezium *inheritance) (bool, error) {
	if err := s.notYet(system, slot); err != nil {
		return false, err
	}
	found, err := s.logGap(ctx, system)
	if err != nil {
		return false, err
	}
	if found == (gap{}) {
		found = s.slotGap(slot, debezium)
	}
	switch {
	case found == (gap{}):
		return true, nil
	case s.cfg.Snapshot.Mode == config.SnapshotWhenNeeded && !s.releasing:
		s.log.Warn("the stored position is gone; taking a new snapshot, as snapshot.mode=when_needed asks", "position", s.state.Position.String(), "cause", found.cause)
		return false, nil
	}
	ways := "To start afresh with a snapshot, run `walpost offsets FILE reset`, or set snapshot.mode=when_needed"
	if found.cure != "" {
		ways = found.cure + ". " + ways
	}
	return false, fmt.Errorf("cannot go on from the stored position %s without a gap: %s. %s", s.state.Position, found.cause, ways)
}

// notYet returns a passing fault if the server is of our cluster, and what it lacks is a matter of time.
// Taking that for a gap would stop the connector in the middle of a failover, or have it read the tables for nothing.
func (s *session) notYet(system wal.System, slot *wal.Slot) error {
	o := &s.state.Offset
	if o.Slot != s.cfg.Slot.Name || (o.SystemID != "" && o.SystemID != system.ID) {
		return nil
	}
	standby := system.Standby && slot != nil && !slot.Invalid()
	switch {
	case standby && (slot.Synced || !s.replication.CanDecode()):
		return fmt.Errorf("%w: it is a standby, whose copy of slot %s can be read once it is promoted", fault.ErrNotYet, slot.Name)
	case standby && system.Timeline <= o.Timeline && offsets.Between(system.End).Compare(o.Position) < 0:
		return fmt.Errorf("%w: it is a standby whose log ends at %s, before the stored position %s", fault.ErrNotYet, system.End, o.Position)
	case len(s.cfg.Database.Hosts) > 1 && system.Timeline < o.Timeline:
		return fmt.Errorf("%w: the only one to answer, %s, is on timeline %d, and the stored position on timeline %d. "+
			"If it is to be the primary again, name it alone in database.hostname", fault.ErrNotYet, s.db.Host, system.Timeline, o.Timeline)
	}
	return nil
}

// checkHeldSlot looks at the slot again now that the stream holds it. Until then another session could advance or
// replace it, and the server would begin from there without a word.
func (s *session) checkHeldSlot(ctx context.Context) error {
	slot, ok, err := wal.FindSlot(ctx, s.conn, s.cfg.Slot.Name)
	if err == nil && (!ok || slot.Confirmed > s.state.Position.Commit) {
		return fmt.Errorf("slot %s was changed while the stream began; %w", s.cfg.Slot.Name, wal.ErrMoved)
	}
	return err
}

// logGap checks that the server's log is the one that the position is in.
func (s *session) logGap(ctx context.Context, system wal.System) (gap, error) {
	o := &s.state.Offset
	const moved = "If database.hostname leads to the wrong server, mend that"
	switch {
	case o.Slot != s.cfg.Slot.Name:
		return gap{fmt.Sprintf("it is a position in slot %s, and slot.name is now %s", o.Slot, s.cfg.Slot.Name), "Change slot.name back"}, nil
	case o.Database != s.cfg.Database.Name:
		return gap{fmt.Sprintf("it is a position in database %s, and database.dbname is now %s", o.Database, s.cfg.Database.Name), "Change database.dbname back"}, nil
	case o.SystemID != "" && o.SystemID != system.ID:
		return gap{fmt.Sprintf("this is another cluster, with system id %s and not %s", system.ID, o.SystemID), moved}, nil
	case o.Timeline != 0 && o.Timeline != system.Timeline:
		fork, descends, err := s.replication.Fork(ctx, system, o.Timeline)
		switch {
		case err != nil:
			return gap{}, err
		case !descends:
			return gap{fmt.Sprintf("the server is on timeline %d, which does not descend from timeline %d", system.Timeline, o.Timeline), moved}, nil
		case offsets.Between(fork).Compare(o.Position) < 0:
			return gap{cause: fmt.Sprintf("the server's timeline %d forked from timeline %d at %s, so the topics may hold changes that it never had "+
				"(synchronized_standby_slots prevents that)", system.Timeline, o.Timeline, fork)}, nil
		}
	}
	if offsets.Between(system.End).Compare(o.Position) < 0 {
		return gap{fmt.Sprintf("the server's log ends at %s, so it was restored from a backup or is a standby that lags", system.End), moved}, nil
	}
	return gap{}, nil
}

// slotGap checks that the slot still holds all that follows the position. Where the user has chosen to trust a slot
// that does not, it moves the position.
func (s *session) slotGap(slot *wal.Slot, debezium *inheritance) gap {
	name, at := s.cfg.Slot.Name, s.state.Position.Commit
	switch {
	case slot == nil:
		return gap{cause: fmt.Sprintf("slot %s does not exist; it was dropped, or did not survive an upgrade or a failover (see slot.failover)", name)}
	case slot.Invalid():
		return gap{cause: fmt.Sprintf("the server has invalidated slot %s, since %s", name, invalidation(slot))}
	case slot.Confirmed <= at:
		return gap{}
	}
	strategy, held := s.cfg.Slot.Mismatch, slot.Restart <= at
	switch {
	case debezium != nil && !debezium.Exact && held:
		// Debezium's offset is the LSN of a change, which may lie before the point at which the slot was made.
	case debezium != nil && s.cfg.Slot.DriverFlush:
		// Debezium's driver confirmed it while nothing was captured.
	case strategy == config.TrustSlot || strategy == config.TrustGreaterLSN || (strategy == config.NoValidation && held):
		s.log.Warn("the slot is ahead of the stored position; passing over what lies between, as offset.mismatch.strategy asks",
			"position", s.state.Position.String(), "slot", slot.Confirmed)
	default:
		cause := fmt.Sprintf("slot %s is confirmed up to %s, so it was advanced, recreated or read by something else", name, slot.Confirmed)
		if debezium != nil {
			cause += ", or Debezium let its driver confirm it while idle, as releases before 3.4 do"
		}
		return gap{cause, "If nothing that is captured changed in between, set offset.mismatch.strategy=trust_slot"}
	}
	s.state.Position = offsets.Between(slot.Confirmed)
	return gap{}
}

// invalidation says why a slot is invalid, with the setting that decides it.
func invalidation(slot *wal.Slot) string {
	switch {
	case slot.Invalidation == "idle_timeout":
		return "nothing read it for longer than idle_replication_slot_timeout"
	case slot.Invalidation == "wal_level_insufficient":
		return "the primary's wal_level was lowered from logical"
	case slot.Conflicting || slot.Invalidation == "rows_removed":
		return "the primary removed catalog rows that it needs; a standby needs hot_standby_feedback=on and a primary_slot_name"
	default:
		return "it held more of the log than max_slot_wal_keep_size allows"
	}
}

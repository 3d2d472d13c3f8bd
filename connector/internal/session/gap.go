package session

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/walpost/walpost/connector/internal/fault"
	"github.com/walpost/walpost/connector/internal/publication"
	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

const wrongServer = "Check that database.hostname points to the right server"

// gap is a reason why the changes after the stored position cannot be streamed.
type gap struct {
	cause string
	// fix is a way out that needs no snapshot, if there is one.
	fix string
	// undecodable is set if the slot holds changes that were made without the publication.
	undecodable bool
	// kafkaLost is set if Kafka was set back. The topics must then be filled again, whatever the source holds.
	kafkaLost bool
}

// continuity is what a session remembers in order to notice what the stream misses.
type continuity struct {
	// replay is set until the stream has shown that the server has the history that was published.
	replay *replay
	// replaceSlot is set if a new snapshot needs a new slot.
	replaceSlot bool
	// truncatedBy holds, by the OID of a root, the last transaction in which the stream has sent a TRUNCATE of it.
	truncatedBy map[uint32]uint32
	// describedRoot is set if the last Relation message was that of a root.
	describedRoot *offsets.Table
	// renewAt is the latest [offsets.Coverage.RenewAt].
	renewAt offsets.LSN
	// retryAt is when reads that have failed are tried again. It is zero if there are none.
	retryAt time.Time
}

// canResume reports whether the stream can go on from the stored position with nothing missed. If it cannot,
// that is an error, unless the settings say what to do.
func (s *session) canResume(ctx context.Context, system wal.System, slot *wal.Slot, debezium *inheritance) (bool, error) {
	if err := s.notYet(system, slot); err != nil {
		return false, err
	}
	found, err := s.findGap(ctx, system, slot, debezium)
	switch {
	case err != nil:
		return false, err
	case found == (gap{}):
		return true, nil
	case found.kafkaLost && s.cfg.Snapshot.Mode != config.SnapshotNoData:
		s.log.Warn("Kafka was set back; taking a new snapshot",
			"position", s.state.Position.String(), "cause", found.cause)
		return false, nil
	case s.snapshotsAtGaps():
		s.log.Warn("the stored position is gone; taking a new snapshot, as snapshot.mode=when_needed asks",
			"position", s.state.Position.String(), "cause", found.cause)
		s.replaceSlot = found.undecodable || s.state.Gap != ""
		return false, nil
	}
	return false, s.gapError(found)
}

// findGap returns the first gap that shows without a stream, or the zero gap.
func (s *session) findGap(ctx context.Context, system wal.System, slot *wal.Slot, debezium *inheritance) (gap, error) {
	if found, err := s.logGap(ctx, system); err != nil || found != (gap{}) {
		return found, err
	}
	if found, err := s.publicationGap(ctx); err != nil || found != (gap{}) {
		return found, err
	}
	if slot != nil && slot.Confirmed > s.state.Position.Commit && !s.releasing {
		if proof, err := s.offsetWasSetBack(ctx); err != nil || proof != "" {
			return gap{cause: "Kafka has lost committed offsets: " + proof, kafkaLost: true}, err
		}
	}
	found := s.slotGap(slot, debezium)
	// Without when_needed, the stream looks again for a gap that it has met: the user may have fixed the address.
	if found == (gap{}) && s.state.Gap != "" && s.snapshotsAtGaps() {
		found.cause = "the stream has met a gap"
	}
	return found, nil
}

func (s *session) snapshotsAtGaps() bool {
	return s.cfg.Snapshot.Mode == config.SnapshotWhenNeeded && !s.releasing
}

// gapError names a gap and the ways out that restore the copies.
func (s *session) gapError(found gap) error {
	var ways string
	switch {
	case s.cfg.Snapshot.Mode == config.SnapshotNoData:
		ways = "To start afresh with a snapshot, start once with snapshot.mode=when_needed. " +
			"Under no_data a reset of the offsets takes no snapshot, so the copies would stay wrong"
	case found.undecodable:
		ways = "Drop the slot with `SELECT pg_drop_replication_slot(" + postgres.Literal(s.cfg.Slot.Name) +
			");` and run " +
			"`walpost offsets FILE reset` to start afresh with a snapshot, or set snapshot.mode=when_needed"
	default:
		ways = "To start afresh with a snapshot, run `walpost offsets FILE reset`, or set snapshot.mode=when_needed"
	}
	if len(s.cfg.Snapshot.Tables) > 0 {
		ways += ". Remove snapshot.include.collection.list for that start, or the other tables' copies stay wrong"
	}
	if found.fix != "" {
		ways = found.fix + ". " + ways
	}
	return fmt.Errorf("cannot go on from the stored position %s without a gap: %s. %s",
		s.state.Position, found.cause, ways)
}

// stopAtGap ends the session at a gap that only the stream shows. The offset keeps the error for `walpost status`,
// `walpost check` and snapshot.mode=when_needed.
func (s *session) stopAtGap(ctx context.Context, found gap) error {
	stop := s.gapError(found)
	s.state.Gap = stop.Error()
	if err := s.ship(ctx); err != nil {
		return err
	}
	if s.snapshotsAtGaps() {
		return fmt.Errorf("%s; %w", found.cause, wal.ErrMoved)
	}
	return stop
}

// unexpected handles a message that is no part of an ordinary stream.
func (s *session) unexpected(ctx context.Context, m *wal.Message) error {
	switch m.Kind() {
	case wal.NoPublication:
		if covered, err := s.beforeFirstSnapshot(); err != nil || covered && !m.Fatal() {
			return err
		}
		return s.stopAtGap(ctx, gap{undecodable: true, cause: fmt.Sprintf(
			"slot %s holds changes from before publication %s existed or while it was dropped or renamed, "+
				"and PostgreSQL cannot send those",
			s.cfg.Slot.Name, s.cfg.Publication.Name)})
	case wal.BeginPrepare, wal.CommitPrepared, wal.RollbackPrepared:
		return fmt.Errorf("slot %s has two_phase, and so sends prepared transactions, which walpost does not read. "+
			"Replace the slot by a copy, which keeps the position and has no two_phase: %s",
			s.cfg.Slot.Name, strings.Join(wal.WithoutTwoPhase(s.cfg.Slot.Name), " "))
	default:
		return fmt.Errorf("the server sent a message of type %q, which walpost does not read; "+
			"remove the option that asks for it from slot.stream.params", m.Kind())
	}
}

// beforeFirstSnapshot reports whether the stream is only catching up with a snapshot of all the tables that are read.
func (s *session) beforeFirstSnapshot() (bool, error) {
	pending := false
	for _, table := range s.captured {
		wanted, err := s.cfg.ReadsUnasked(table.Schema, table.Name)
		if err != nil || wanted && (len(table.Snapshots) == 0 || table.Snapshots[0].Signal != "") {
			return false, err
		}
		pending = pending || wanted
	}
	return pending, nil
}

// publicationGap checks that the publication exists. Creating it again would not bring back the changes made meanwhile.
func (s *session) publicationGap(ctx context.Context) (gap, error) {
	name := s.cfg.Publication.Name
	exists, err := publication.Exists(ctx, s.conn, name)
	if err != nil || exists {
		return gap{}, err
	}
	found := gap{
		cause: fmt.Sprintf("the publication no longer exists: %s was dropped or renamed, "+
			"and changes made without it cannot be streamed", name),
		fix: "If publication.name was changed, change it back", undecodable: true,
	}
	for table := range s.state.All() {
		// The publication that walpost would create has neither, and so would publish what they kept out.
		if table.Coverage != nil && table.Coverage.Restricted {
			found.fix += ". Otherwise first create the publication again, " +
				"with the row filter or column list that it had for " + table.String()
			return found, s.gapError(found)
		}
	}
	return found, nil
}

// awaitOwnServer applies [session.notYet] to a standby before the lock is taken. A standby has locks of its own,
// so an instance that took the lock there would fence the primary's healthy leader at every attempt.
func (s *session) awaitOwnServer(ctx context.Context) error {
	if s.replication == nil || !postgres.Standby(s.replication.Session()) {
		return nil
	}
	conn, err := postgres.Connect(ctx, s.db, "catalog")
	if err != nil {
		return err
	}
	defer postgres.Close(conn)
	visitor := &session{cfg: s.cfg, db: s.db, replication: s.replication, conn: conn}
	slot, err := visitor.findSlot(ctx)
	if err != nil || slot != nil && !slot.Synced {
		return err
	}
	if visitor.state, _, err = offsets.Load(ctx, s.cfg, s.log); err != nil || !visitor.hasPosition() {
		return err
	}
	system, err := s.replication.Identify(ctx)
	if err != nil {
		return err
	}
	return visitor.notYet(system, slot)
}

// notYet returns a passing fault if the server is of our cluster, and what it lacks is a matter of time.
// Taking that for a gap would stop the connector in the middle of a failover, or have it read the tables for nothing.
func (s *session) notYet(system wal.System, slot *wal.Slot) error {
	o := &s.state.Offset
	otherCluster := o.SystemID != "" && o.SystemID != system.ID
	switch {
	case o.Slot != s.cfg.Slot.Name:
		return nil
	case system.Standby && !o.Standby && (otherCluster || slot == nil || slot.Synced && slot.Invalid()):
		// A slot that was made here would hold the standby's log, and the primary's dead rows, for ever.
		return fmt.Errorf("%w: %s is a standby without a usable slot %s, "+
			"and the stored position is in a primary's slot. "+
			"To stream from this standby instead, run `walpost offsets FILE reset`", fault.ErrNotYet, s.db.Host, o.Slot)
	case otherCluster:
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
func (s *session) checkHeldSlot(ctx context.Context, from offsets.LSN) error {
	slot, ok, err := wal.FindSlot(ctx, s.conn, s.cfg.Slot.Name)
	if err == nil && (!ok || slot.Confirmed > from) {
		return fmt.Errorf("slot %s was changed while the stream began; %w", s.cfg.Slot.Name, wal.ErrMoved)
	}
	return err
}

// logGap checks that the server's log is the one that the position is in.
func (s *session) logGap(ctx context.Context, system wal.System) (gap, error) {
	o := &s.state.Offset
	switch {
	case o.Slot != s.cfg.Slot.Name:
		return gap{
			cause: fmt.Sprintf("it is a position in slot %s, and slot.name is now %s", o.Slot, s.cfg.Slot.Name),
			fix:   "Change slot.name back",
		}, nil
	case o.Database != s.cfg.Database.Name:
		return gap{
			cause: fmt.Sprintf("it is a position in database %s, and database.dbname is now %s",
				o.Database, s.cfg.Database.Name),
			fix: "Change database.dbname back",
		}, nil
	case o.SystemID != "" && o.SystemID != system.ID:
		return gap{
			cause: fmt.Sprintf("this is another cluster, with system id %s and not %s", system.ID, o.SystemID),
			fix:   wrongServer,
		}, nil
	case o.Timeline != 0 && o.Timeline != system.Timeline:
		fork, descends, err := s.replication.Fork(ctx, system, o.Timeline)
		switch {
		case err != nil:
			return gap{}, err
		case !descends:
			return gap{
				cause: fmt.Sprintf("the server is on timeline %d, which does not descend from timeline %d",
					system.Timeline, o.Timeline),
				fix: wrongServer,
			}, nil
		case offsets.Between(fork).Compare(o.Position) < 0:
			return gap{cause: fmt.Sprintf("the server's timeline %d forked from timeline %d at %s, so the topics may hold changes that it never had "+
				"(synchronized_standby_slots prevents that)", system.Timeline, o.Timeline, fork)}, nil
		}
	}
	if offsets.Between(system.End).Compare(o.Position) < 0 {
		return gap{
			cause: fmt.Sprintf("the server's log ends at %s, so it was restored from a backup or is a standby that lags",
				system.End),
			fix: wrongServer,
		}, nil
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
		cause := fmt.Sprintf("slot %s is confirmed up to %s, so it was advanced, recreated or read by something else, "+
			"or Kafka was restored from an older copy", name, slot.Confirmed)
		if debezium != nil {
			cause += ", or Debezium let its driver confirm it while idle, as releases before 3.4 do"
		}
		return gap{cause: cause, fix: "If Kafka lost nothing and nothing that is captured changed in between, " +
			"set offset.mismatch.strategy=trust_slot"}
	}
	s.state.Position, s.state.Last = offsets.Between(slot.Confirmed), offsets.Commit{LSN: slot.Confirmed}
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

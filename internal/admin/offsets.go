package admin

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"

	"github.com/walpost/walpost/connector"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/offsets"
)

// Stored is where a connector would go on from.
type Stored struct {
	*offsets.State
	// Debezium is Kafka Connect's offset, if there is one and it counts.
	Debezium *offsets.Connect
	// neighbours are the other connectors with the same topic.prefix, by name.
	neighbours map[string]*offsets.State
}

// Load reads the connector's own state, and Kafka Connect's offset if that counts.
func Load(ctx context.Context, cfg *config.Source, log *slog.Logger) (Stored, error) {
	state, neighbours, err := readStates(ctx, cfg, log)
	if err != nil {
		return Stored{}, err
	}
	stored := Stored{State: state, neighbours: neighbours}
	if state.Status == "" || state.Status == offsets.Released {
		if stored.Debezium, _, err = offsets.LoadConnect(ctx, cfg, log); err != nil {
			log.Warn("cannot look for an offset of Debezium's", "error", err)
		}
	}
	return stored, ctx.Err()
}

// position returns the position that counts, if there is one.
func (s Stored) position() (offsets.Position, bool) {
	if s.Debezium != nil && s.Debezium.Resume != 0 {
		return offsets.Between(s.Debezium.Resume), true
	}
	return s.Position, s.Status == offsets.Running
}

// PlanSet prepares to move a connector's position to an LSN, in PostgreSQL's form or as Debezium's number; to "slot",
// the place up to which the slot is confirmed; to "now", the end of the log; or to "next", which passes over the
// transaction that the connector has stopped in.
func PlanSet(ctx context.Context, cfg *config.Source, log *slog.Logger, where string) (*Change, error) {
	var lsn offsets.LSN
	where = strings.ToLower(where)
	if number, err := strconv.ParseUint(where, 10, 64); err == nil {
		lsn = offsets.LSN(number)
	} else if where != "slot" && where != "now" && where != "next" && lsn.UnmarshalText([]byte(where)) != nil {
		return nil, refuse(ErrBadOffset, "%.40q is no position; give an LSN like 16/B374D848, or one of slot, now and next", where)
	}
	return planSet(ctx, cfg, log, func(stored Stored, slot *Slot, end offsets.LSN) (offsets.Offset, error) {
		switch where {
		case "slot":
			lsn = slot.Confirmed
		case "now":
			lsn = end
		case "next":
			if stored.Status != offsets.Running || !stored.Position.InTransaction() {
				return offsets.Offset{}, refuse(ErrBadOffset, "the connector has not stopped inside a transaction, so there is none to pass over; give an LSN, or now")
			}
			lsn = stored.Position.Commit + 1
		}
		return offsets.Offset{Position: offsets.Between(lsn)}, nil
	})
}

func planSet(ctx context.Context, cfg *config.Source, log *slog.Logger, choose func(Stored, *Slot, offsets.LSN) (offsets.Offset, error)) (*Change, error) {
	if cfg.Snapshot.Mode == config.SnapshotInitialOnly {
		return nil, refuse(ErrBadOffset, "under snapshot.mode=initial_only there is no stream to have a position in")
	}
	server, err := stopped(ctx, cfg)
	if err != nil {
		return nil, err
	}
	slot := server.slot(cfg.Slot.Name)
	if err := checkSlot(cfg, slot); err != nil {
		return nil, err
	}
	stored, err := Load(ctx, cfg, log)
	if err != nil {
		return nil, err
	}
	to, err := choose(stored, slot, server.End)
	switch {
	case err != nil:
		return nil, err
	case to.Position.Commit < slot.Confirmed:
		return nil, refuse(ErrBadOffset, "slot %s is confirmed up to %s, and PostgreSQL cannot send again what lies before that, as %s does. "+
			"To publish tables again, use `walpost snapshot` or `walpost offsets FILE reset`", slot.Name, slot.Confirmed, to.Position.Commit)
	case to.Position.Commit > server.End:
		return nil, refuse(ErrBadOffset, "the server's log ends at %s, before %s; is that a position on another server?", server.End, to.Position.Commit)
	}

	change := &Change{Apply: func(ctx context.Context) error { return connector.Seek(ctx, cfg, log, to) }}
	from, ok := stored.position()
	if !ok {
		change.step("store %s as the position of connector %s, in slot %s", to.Position, cfg.Name, slot.Name)
		change.note("The tables count as read: the next start takes no snapshot.")
		return change, nil
	}
	change.step("move the position of connector %s from %s to %s, in slot %s", cfg.Name, from, to.Position, slot.Name)
	if order := to.Position.Compare(from); order > 0 {
		change.note("Whatever changed in between is never published. `walpost verify --repair` mends a sink's tables afterwards.")
	} else if order < 0 {
		change.note("If both are places in one log, the changes in between are published again. If not, what changed before this slot was made is never published.")
	}
	return change, nil
}

// checkSlot refuses a slot that has no position to offer.
func checkSlot(cfg *config.Source, slot *Slot) error {
	name := cfg.Slot.Name
	create := fmt.Sprintf("SELECT pg_create_logical_replication_slot('%s', 'pgoutput');", name)
	if cfg.Slot.Failover {
		create = fmt.Sprintf("SELECT pg_create_logical_replication_slot('%s', 'pgoutput', failover => true);", name)
	}
	const afresh = "To start afresh with a snapshot, run `walpost offsets FILE reset`. To go on without one, and without the changes so far,"
	switch {
	case slot == nil:
		return refuse(ErrBadOffset, "slot %s does not exist. %s first run in database %s: %s", name, afresh, cfg.Database.Name, create)
	case slot.Database != cfg.Database.Name || slot.Plugin != "pgoutput":
		return refuse(ErrBadOffset, "slot %s is not a pgoutput slot of database %s; check slot.name", name, cfg.Database.Name)
	case slot.Invalid != "":
		return refuse(ErrBadOffset, "the server has invalidated slot %s (%s). %s first run in database %s: SELECT pg_drop_replication_slot('%[1]s'); %[5]s",
			name, slot.Invalid, afresh, cfg.Database.Name, create)
	}
	return nil
}

// PlanReset prepares to discard a connector's position.
func PlanReset(ctx context.Context, cfg *config.Source, log *slog.Logger) (*Change, error) {
	server, err := stopped(ctx, cfg)
	if err != nil {
		return nil, err
	}
	stored, err := Load(ctx, cfg, log)
	if err != nil {
		return nil, err
	}
	change := &Change{Apply: func(ctx context.Context) error { return connector.Reset(ctx, cfg, log) }}
	change.discard(cfg, stored)
	if cfg.Snapshot.Mode == config.SnapshotNoData {
		change.note("Under snapshot.mode=no_data the next start takes no snapshot.")
	} else {
		change.note("The next start takes a snapshot, and so publishes every row.")
	}
	if slot := server.slot(cfg.Slot.Name); slot != nil && slot.Invalid == "" {
		change.note("Slot %s stays, and holds the server's log until then; `walpost teardown` drops it.", slot.Name)
	}
	return change, nil
}

func (c *Change) discard(cfg *config.Source, stored Stored) {
	if at, ok := stored.position(); ok {
		c.step("discard the position of connector %s, which is %s", cfg.Name, at)
	} else {
		c.step("mark connector %s, which has no position, as reset", cfg.Name)
	}
	if n := len(Readings(stored.State)); n > 0 {
		c.step("give up its unfinished snapshots and backfills (%d)", n)
	}
}

// PlanRelease prepares to hand a connector's position to Kafka Connect. Apply stores the position reached in at.
func PlanRelease(ctx context.Context, cfg *config.Source, log *slog.Logger, at *offsets.LSN) (*Change, error) {
	if _, err := stopped(ctx, cfg); err != nil {
		return nil, err
	}
	state, _, err := readStates(ctx, cfg, log)
	switch {
	case err != nil:
		return nil, err
	case state.Status == offsets.Released:
		return nil, fmt.Errorf("connector %s has been released already; resume it in Kafka Connect", cfg.Name)
	case state.Status != offsets.Running || state.Slot == "":
		return nil, fmt.Errorf("connector %s has no position in a slot to release; if it has run, check name and topic.prefix", cfg.Name)
	}
	change := &Change{Apply: func(ctx context.Context) (err error) {
		*at, err = connector.Release(ctx, cfg, log)
		return err
	}}
	if state.Position.InTransaction() {
		change.step("publish the rest of the transaction that is half sent")
	}
	for _, table := range state.Tables() {
		if len(table.Snapshots) > 0 {
			change.step("finish the snapshot of %s", table)
		}
	}
	change.step("hand connector %s back to Kafka Connect, by writing its position to topic %s", cfg.Name, cfg.Topics.ConnectOffsets[0])
	return change, nil
}

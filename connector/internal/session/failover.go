package session

import (
	"context"
	"fmt"

	"github.com/walpost/walpost/connector/internal/wal"
)

// prepareForFailover applies slot.failover to a slot that exists, and warns of the settings under which a failover,
// or the primary's vacuum, would leave a gap.
func (s *session) prepareForFailover(ctx context.Context, system wal.System, slot *wal.Slot) error {
	if !system.Standby && !s.cfg.Slot.Failover {
		return nil
	}
	var feedback, gated bool
	err := s.conn.QueryRow(ctx, `SELECT current_setting('hot_standby_feedback')::bool,
		coalesce(current_setting('synchronized_standby_slots', true), '') <> ''`).Scan(&feedback, &gated)
	if err != nil {
		return fmt.Errorf("reading the server's settings: %w", err)
	}
	if system.Standby && !feedback {
		s.log.Warn("the server is a standby without hot_standby_feedback, so a vacuum on the primary can invalidate the slot; turn that on, and set primary_slot_name")
	}
	switch {
	case !s.cfg.Slot.Failover:
		return nil
	case !s.replication.CanFailOver():
		s.log.Warn("slot.failover needs a primary with PostgreSQL 17 or later; this slot will not survive a failover", "slot", s.cfg.Slot.Name)
		return nil
	case !gated:
		s.log.Warn("synchronized_standby_slots is empty, so changes may be published that no standby has, and a failover would then leave a gap; " +
			"set it to the physical slot of each standby that may be promoted")
	}
	if slot == nil || slot.Failover || slot.Invalid() {
		return nil
	}
	s.log.Info("having standbys keep a copy of the slot, as slot.failover asks", "slot", slot.Name)
	return s.replication.SetFailover(ctx, slot.Name)
}

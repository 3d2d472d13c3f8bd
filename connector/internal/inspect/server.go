package inspect

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
)

type serverFacts struct {
	Version               int
	Standby               bool
	MaxSlots, Slots       int
	MaxSenders, Senders   int
	KeepSize, Synchronous string
	// Streaming is set if somebody reads our slot. The walsender that we hold is then the spare one.
	Streaming bool
}

const serverQuery = `
	SELECT current_setting('server_version_num')::int / 10000, pg_is_in_recovery(),
		current_setting('max_replication_slots')::int, (SELECT count(*) FROM pg_replication_slots),
		current_setting('max_wal_senders')::int, (SELECT count(*) FROM pg_stat_replication),
		current_setting('max_slot_wal_keep_size'), current_setting('synchronous_standby_names'),
		EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1 AND active)`

const restart = " and restart PostgreSQL"

// server checks the settings that concern replication. The caller holds one walsender, if the server gave it one.
func (i *inspection) server(ctx context.Context) error {
	if i.Config.Snapshot.Mode == config.SnapshotInitialOnly {
		return nil
	}
	rows, _ := i.Conn.Query(ctx, serverQuery, i.Config.Slot.Name) // CollectOneRow returns the error
	s, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[serverFacts])
	if err != nil {
		return fmt.Errorf("reading the server's settings: %w", err)
	}
	add := func(f finding.Finding) {
		f.Check = finding.Server
		i.found.Add(f)
	}
	const room = 4
	raiseSlots := []string{fmt.Sprintf("ALTER SYSTEM SET max_replication_slots = %d;", s.MaxSlots+room)}
	const dropOrRaise = "drop one that is abandoned (see pg_replication_slots), or run this" + restart
	switch free := s.MaxSlots - s.Slots; {
	case i.Slot == nil && free <= 0:
		add(finding.Finding{
			Severity: finding.Error, Property: "slot.name", Cure: dropOrRaise, SQL: raiseSlots,
			Problem: fmt.Sprintf("cannot create slot %s: all replication slots are in use (max_replication_slots is %d)", i.Config.Slot.Name, s.MaxSlots),
		})
	case free <= 0, i.Slot == nil && free == 1:
		add(finding.Finding{
			Severity: finding.Warning, Cure: dropOrRaise, SQL: raiseSlots,
			Problem: "there is no replication slot to spare, and a snapshot that is resumed or repeated needs a second one for a moment",
		})
	}
	if s.Senders >= s.MaxSenders && !s.Streaming {
		add(finding.Finding{
			Severity: finding.Warning, Cure: "run this" + restart, SQL: []string{fmt.Sprintf("ALTER SYSTEM SET max_wal_senders = %d;", s.MaxSenders+room)},
			Problem: fmt.Sprintf("there is no walsender to spare (max_wal_senders is %d); the connector needs one, and so do each standby and a resumed snapshot", s.MaxSenders),
		})
	}
	if s.KeepSize == "-1" {
		add(finding.Finding{
			Severity: finding.Note, Problem: "max_slot_wal_keep_size is unlimited, so the slot of a stopped connector can fill the server's disk",
			Cure: "choose a size that the disk can spare and that outlasts an outage, since beyond it the slot is lost",
			SQL:  []string{"ALTER SYSTEM SET max_slot_wal_keep_size = '50GB';", "SELECT pg_reload_conf();"},
		})
	}
	if !s.Standby && (strings.Contains(s.Synchronous, "*") || strings.Contains(s.Synchronous, "walpost stream")) {
		add(finding.Finding{
			Severity: finding.Warning, Logged: true, Cure: "name the standbys in that setting instead",
			Problem: "synchronous_standby_names matches walpost, as * does, so a commit may count as safe when no real standby has it",
		})
	}
	if s.Standby && s.Version < 16 {
		add(finding.Finding{
			Severity: finding.Error, Property: "database.hostname", Cure: "set database.hostname to the primary",
			Problem: "the server is a standby, and before PostgreSQL 16 a standby cannot decode its log",
		})
	}
	// The pgoutput of PostgreSQL 14 sends a prepared transaction at its commit, whatever the slot says.
	if i.Slot != nil && i.Slot.TwoPhase && s.Version >= 15 {
		i.found.Add(finding.Finding{
			Severity: finding.Error, Check: finding.Slot, Property: "slot.name", SQL: wal.WithoutTwoPhase(i.Slot.Name),
			Problem: "slot " + i.Slot.Name + " has two_phase, so the first prepared transaction stops the connector",
			Cure:    "stop the connector, and replace the slot by a copy, which keeps the position and has no two_phase",
		})
	}
	if i.Slot != nil && i.Slot.WALStatus == "unreserved" {
		add(finding.Finding{
			Severity: finding.Warning, Cure: "raise max_slot_wal_keep_size now, and start the connector",
			Problem: fmt.Sprintf("slot %s is further behind than max_slot_wal_keep_size (%s), and the next checkpoint invalidates it", i.Slot.Name, s.KeepSize),
		})
	}
	return nil
}

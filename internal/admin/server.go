package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

// Holder is a session that reads a slot, or has the right to.
type Holder struct {
	PID         int32  `json:"pid"`
	Application string `json:"application"`
	// Address and Since are hidden from another role, unless that has pg_read_all_stats.
	Address string    `json:"address,omitempty"`
	Since   time.Time `json:"since,omitzero"`
}

func (h *Holder) String() string {
	text := fmt.Sprintf("pid %d", h.PID)
	if h.Application != "" {
		text = fmt.Sprintf("%q, %s", h.Application, text)
	}
	if h.Address != "" {
		text += ", from " + h.Address
	}
	return text
}

// Slot is a replication slot.
type Slot struct {
	Name string `json:"name"`
	// Database and Plugin are empty for a physical slot.
	Database  string      `json:"database,omitempty"`
	Plugin    string      `json:"plugin,omitempty"`
	Reader    *Holder     `json:"reader"`
	Restart   offsets.LSN `json:"restartLsn,omitempty"`
	Confirmed offsets.LSN `json:"confirmedLsn,omitempty"`
	// Lag is how much log is not yet confirmed, and Retained how much the slot keeps on disk.
	Lag      int64 `json:"lagBytes"`
	Retained int64 `json:"retainedBytes"`
	// Room is how much more log may be written before the server gives the slot up. It is nil if there is no limit.
	Room *int64 `json:"roomBytes"`
	// Invalid says why the server has given the slot up, if it has.
	Invalid string `json:"invalid,omitempty"`
	// IdleSince, Failover and Synced need PostgreSQL 17.
	IdleSince time.Time `json:"idleSince,omitzero"`
	Failover  bool      `json:"failover"`
	Synced    bool      `json:"synced"`
	Temporary bool      `json:"temporary"`
}

// server is what one look at the source showed.
type server struct {
	End   offsets.LSN
	Slots []*Slot
	// Leader holds the lock of the connector's slot.
	Leader *Holder
	// Standbys counts the sessions that keep asking for that lock, as far as this role can see them.
	Standbys int
}

func look(ctx context.Context, conn *pgx.Conn, slot string) (*server, error) {
	// Going through JSON passes over the columns that an older server lacks.
	const sql = `
		WITH log AS (SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END AS lsn),
		holder AS (
			SELECT pid, json_build_object('pid', pid, 'application', application_name, 'address', host(client_addr), 'since', backend_start) AS json
			FROM pg_stat_activity)
		SELECT json_build_object('End', log.lsn,
			'Leader', (SELECT holder.json FROM pg_locks l JOIN holder USING (pid)
				WHERE locktype = 'advisory' AND granted AND pid <> pg_backend_pid()
				AND (classid::int8, objid::int8, objsubid) = ($1::int8 >> 32, $1::int8 & 4294967295, 1)
				AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database()) LIMIT 1),
			'Standbys', (SELECT count(*) FROM pg_stat_activity a WHERE application_name LIKE 'walpost %' AND datname = current_database()
				AND query LIKE '%pg\_try\_advisory\_lock(' || $1::int8 || ')%' AND NOT EXISTS (SELECT FROM pg_locks WHERE pid = a.pid AND locktype = 'advisory')),
			'Slots', (SELECT json_agg(json_build_object(
					'name', slot_name, 'database', database, 'plugin', plugin, 'temporary', temporary,
					'reader', (SELECT json FROM holder WHERE pid = active_pid),
					'restartLsn', restart_lsn, 'confirmedLsn', confirmed_flush_lsn, 'roomBytes', safe_wal_size,
					'lagBytes', greatest(log.lsn - coalesce(confirmed_flush_lsn, restart_lsn), 0), 'retainedBytes', greatest(log.lsn - restart_lsn, 0),
					'invalid', coalesce(j->>'invalidation_reason', CASE WHEN wal_status = 'lost' THEN 'wal_removed' WHEN j->>'conflicting' = 'true' THEN 'conflict' END),
					'idleSince', j->'inactive_since', 'failover', j->'failover', 'synced', j->'synced') ORDER BY slot_name)
				FROM pg_replication_slots s, to_json(s) j))
		FROM log`
	var s server
	if err := conn.QueryRow(ctx, sql, postgres.SlotLock(slot)).Scan(&s); err != nil {
		return nil, fmt.Errorf("reading the replication slots: %w", err)
	}
	return &s, nil
}

// slot returns nil if there is none of that name.
func (s *server) slot(name string) *Slot {
	if i := slices.IndexFunc(s.Slots, func(slot *Slot) bool { return slot.Name == name }); i >= 0 {
		return s.Slots[i]
	}
	return nil
}

// user returns who leads the connector or reads its slot, or nil.
func (s *server) user(cfg *config.Source) *Holder {
	if slot := s.slot(cfg.Slot.Name); s.Leader == nil && slot != nil && slot.Database == cfg.Database.Name {
		return slot.Reader
	}
	return s.Leader
}

// awaitStopped looks until nobody uses the connector's slot, or refuses with [ErrRunning].
func awaitStopped(ctx context.Context, conn *pgx.Conn, cfg *config.Source) (*server, error) {
	for deadline := time.Now().Add(stopping); ; {
		s, err := look(ctx, conn, cfg.Slot.Name)
		if err != nil || s.user(cfg) == nil {
			return s, err
		}
		if time.Now().After(deadline) {
			return nil, refuse(ErrRunning, "the connector is running: slot %s is in use (%s). Stop every copy of walpost, and Debezium, first",
				cfg.Slot.Name, s.user(cfg))
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

// stopped is [awaitStopped] on a session of its own.
func stopped(ctx context.Context, cfg *config.Source) (*server, error) {
	conn, err := postgres.Connect(ctx, cfg.Database, "offsets")
	if err != nil {
		return nil, err
	}
	defer postgres.Close(conn)
	return awaitStopped(ctx, conn, cfg)
}

package wal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

// Slot is a row of pg_replication_slots.
type Slot struct {
	Name      string      `json:"slot_name"`
	Plugin    string      `json:"plugin"`
	Database  string      `json:"database"`
	Restart   offsets.LSN `json:"restart_lsn"`
	Confirmed offsets.LSN `json:"confirmed_flush_lsn"`
	WALStatus string      `json:"wal_status"`
	// TwoPhase is set if the slot sends a prepared transaction before its commit, whatever the stream asks for.
	TwoPhase bool `json:"two_phase"`
	// Conflicting is there since PostgreSQL 16, and the rest since 17.
	Conflicting  bool   `json:"conflicting"`
	Invalidation string `json:"invalidation_reason"`
	// Failover is set if standbys keep a copy of the slot, and Synced if it is or once was such a copy.
	Failover bool `json:"failover"`
	Synced   bool `json:"synced"`
}

// Invalid reports whether the server has given up what the slot needs.
func (s *Slot) Invalid() bool { return s.WALStatus == "lost" || s.Conflicting || s.Invalidation != "" }

// WithoutTwoPhase returns the statements that replace a slot by a copy with the same position and without two_phase.
func WithoutTwoPhase(slot string) []string {
	name, spare := postgres.Literal(slot), postgres.Literal(fmt.Sprintf("copy_of_%.55s", slot))
	return []string{
		"SELECT pg_copy_logical_replication_slot(" + name + ", " + spare + ");",
		"SELECT pg_drop_replication_slot(" + name + ");",
		"SELECT pg_copy_logical_replication_slot(" + spare + ", " + name + ");",
		"SELECT pg_drop_replication_slot(" + spare + ");",
	}
}

// FindSlot returns false if there is no slot of that name.
func FindSlot(ctx context.Context, conn *pgx.Conn, name string) (*Slot, bool, error) {
	var text []byte
	err := conn.QueryRow(ctx, "SELECT to_json(s)::text FROM pg_replication_slots s WHERE slot_name = $1", name).Scan(&text)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, false, nil
	}
	var slot Slot
	if err == nil {
		err = json.Unmarshal(text, &slot)
	}
	if err != nil {
		return nil, false, fmt.Errorf("looking up slot %s: %w", name, err)
	}
	return &slot, true, nil
}

// SetFailover has standbys keep a copy of a slot that nobody reads. The server must be one that [Conn.CanFailOver].
func (c *Conn) SetFailover(ctx context.Context, name string) error {
	if _, err := queryRow(ctx, c.pg, "ALTER_REPLICATION_SLOT "+postgres.Identifier(name)+" (FAILOVER true)"); err != nil {
		return fmt.Errorf("making slot %s one that survives a failover: %w", name, err)
	}
	return nil
}

// DropSlot drops a slot, waiting for its last reader to go.
func (c *Conn) DropSlot(ctx context.Context, name string) error {
	if _, err := queryRow(ctx, c.pg, "DROP_REPLICATION_SLOT "+postgres.Identifier(name)+" WAIT"); err != nil {
		return fmt.Errorf("dropping slot %s: %w", name, err)
	}
	return nil
}

package wal

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

// helperLock is the key of the advisory lock that a leader's other sessions share.
func helperLock(slot string) int64 { return postgres.SlotLock(slot + " helpers") }

// Enlist returns db with its sessions marked as those of the slot's leader, for [Evict].
func Enlist(db config.Database, slot string) config.Database {
	mark := fmt.Sprintf("SELECT pg_catalog.pg_advisory_lock_shared(%d)", helperLock(slot))
	db.InitialStatements = append(slices.Clip(db.InitialStatements), mark)
	return db
}

// Evict ends the sessions that an earlier leader has left behind. Those of one that is frozen or cut off may hold locks
// on tables, and keep vacuum from its work. Conn must be the session that leads, so that only a leader can do this.
func Evict(ctx context.Context, conn *pgconn.PgConn, log *slog.Logger, slot string) error {
	key := helperLock(slot)
	_, err := queryRow(ctx, conn, fmt.Sprintf(`SELECT pg_terminate_backend(pid) FROM pg_locks
		WHERE locktype = 'advisory' AND (classid, objid, objsubid) = ('%d', '%d', 1)
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`, key>>32, uint32(key)))
	if postgres.Code(err) == postgres.InsufficientPrivilege {
		log.Warn("this role may not end the sessions that an earlier leader has left behind", "error", err)
	} else if err != nil {
		return fmt.Errorf("ending the sessions of an earlier leader: %w", err)
	}
	return nil
}

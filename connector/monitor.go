package connector

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/fault"
	"github.com/walpost/walpost/connector/internal/publish"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/monitor"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/registry"
)

var connecting = monitor.Wait{Stage: monitor.StageStart, What: "connecting to PostgreSQL and Kafka"}

// reportEnd tells the monitor of a session that has ended with a fault that may pass.
func reportEnd(ctx context.Context, task *monitor.Task, err error) {
	switch {
	case err == nil || ctx.Err() != nil || !fault.Transient(err):
	case registry.Transient(err):
		task.Retry(monitor.StageRegistry, err)
	case errors.Is(err, publish.ErrInterrupted) || kafka.Caused(err):
		task.Retry(monitor.StageKafka, err)
	default:
		task.Retry(monitor.StageSource, err)
	}
}

// watchSlot reports how the slot stands, until ctx ends. It has a session of its own, since the slot matters most
// while the connector has none, or is stuck.
func watchSlot(ctx context.Context, cfg *config.Source, log *slog.Logger, task *monitor.Task) {
	var conn *pgx.Conn
	defer func() {
		if conn != nil {
			postgres.Close(conn)
		}
	}()
	look := func() (_ *monitor.Slot, err error) {
		ctx, cancel := context.WithTimeout(ctx, max(2*task.SampleEvery(), 10*time.Second))
		defer cancel()
		if conn == nil || conn.IsClosed() {
			if conn, err = postgres.Connect(ctx, cfg.Database, "metrics"); err != nil {
				return nil, err
			}
		}
		slot, err := readSlot(ctx, conn, cfg.Slot.Name)
		if slot == nil { // After a failover it may be on another server.
			postgres.Close(conn)
		}
		return slot, err
	}
	// The slot of a connector that has just been started is about to be made.
	for pause := task.SampleEvery() / 16; ; pause = min(2*pause, task.SampleEvery()) {
		slot, err := look()
		if ctx.Err() != nil {
			return
		} else if err != nil {
			log.Debug("no metrics of the slot", "error", err)
		}
		task.SetSlot(slot)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// readSlot returns nil if the slot is missing, is still being made, or has been invalidated.
func readSlot(ctx context.Context, conn *pgx.Conn, name string) (*monitor.Slot, error) {
	const sql = `SELECT greatest(log.lsn - confirmed_flush_lsn, 0)::bigint, greatest(log.lsn - restart_lsn, 0)::bigint, safe_wal_size
		FROM pg_replication_slots, (SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END) log (lsn)
		WHERE slot_name = $1 AND confirmed_flush_lsn IS NOT NULL AND restart_lsn IS NOT NULL`
	slot := &monitor.Slot{Name: name}
	err := conn.QueryRow(ctx, sql, name).Scan(&slot.Lag, &slot.Retained, &slot.Room)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("looking up slot %s: %w", name, err)
	}
	return slot, nil
}

// Package connector publishes the changes of a PostgreSQL database to Kafka, exactly once and in Debezium's format.
package connector

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/walpost/walpost/connector/internal/fault"
	"github.com/walpost/walpost/connector/internal/session"
	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/monitor"
	"github.com/walpost/walpost/internal/panics"
	"github.com/walpost/walpost/internal/registry"
	"github.com/walpost/walpost/internal/retry"
)

// Run is the connector. It waits as a standby while another copy runs, and once it has reached its servers it
// reconnects to them by itself. It returns nil when ctx ends, or under snapshot.mode=initial_only when it is done.
func Run(ctx context.Context, cfg *config.Source, log *slog.Logger) error {
	if err := pingRegistries(ctx, cfg, log); err != nil {
		return err
	}
	task := monitor.From(ctx)
	if task.Served() && cfg.Snapshot.Mode != config.SnapshotInitialOnly {
		watching, stop := context.WithCancel(ctx)
		var watcher sync.WaitGroup
		watcher.Go(panics.Log(log, func() { watchSlot(watching, cfg, log, task) }))
		defer watcher.Wait()
		defer stop()
	}
	var memory session.Memory
	policy := retry.Policy{
		Transient: fault.Transient, Max: cfg.Retry.Max, MaxWait: cfg.Retry.MaxWait, Progress: task.ProgressCount,
	}
	err := policy.Run(ctx, log, func(ctx context.Context, up func()) error {
		task.Enter(monitor.Starting, "")
		task.Main.Begin(connecting)
		err := session.Run(ctx, cfg, log, &memory, up)
		reportEnd(ctx, task, err)
		return err
	})
	if err == nil && cfg.Slot.DropOnStop && memory.Led() && !errors.Is(context.Cause(ctx), monitor.ErrInterlude) {
		return dropSlot(ctx, cfg, log)
	}
	return err
}

func pingRegistries(ctx context.Context, cfg *config.Source, log *slog.Logger) error {
	for _, converter := range []config.Converter{cfg.Key, cfg.Value} {
		if converter.Format != config.Avro {
			continue
		}
		client, err := registry.New(converter.Registry, log)
		if err == nil {
			err = client.Ping(ctx)
		}
		if err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

// dropSlot is slot.drop.on.stop. The position goes with the slot, since it means nothing without.
func dropSlot(ctx context.Context, cfg *config.Source, log *slog.Logger) error {
	const limit = 20 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	err := session.Reset(ctx, cfg, log, true)
	if errors.Is(err, wal.ErrInUse) {
		log.Info("keeping the slot, which a standby has taken over", "slot", cfg.Slot.Name)
		return nil
	} else if err == nil {
		log.Info("dropped the slot, as slot.drop.on.stop asks", "slot", cfg.Slot.Name)
	}
	return err
}

package connector

import (
	"context"
	"log/slog"

	"github.com/walpost/walpost/connector/internal/session"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/offsets"
)

// Release hands a stopped connector's position to Kafka Connect, so that Debezium goes on from it. It first publishes
// the rest of any transaction or snapshot that is half sent, and returns the position that it reached.
func Release(ctx context.Context, cfg *config.Source, log *slog.Logger) (offsets.LSN, error) {
	return session.Release(ctx, cfg, log)
}

// Reset discards a stopped connector's position, so that its next start is like a first. The slot stays.
func Reset(ctx context.Context, cfg *config.Source, log *slog.Logger) error {
	return session.Reset(ctx, cfg, log, false)
}

// Seek moves a stopped connector to the Position and Inherited of to. Programs run it as `walpost offsets FILE set`,
// which first checks that the slot can serve that position.
func Seek(ctx context.Context, cfg *config.Source, log *slog.Logger, to offsets.Offset) error {
	return session.Seek(ctx, cfg, log, to.Position, to.Inherited)
}

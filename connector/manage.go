package connector

import (
	"context"
	"log/slog"

	"github.com/walpost/walpost/connector/internal/session"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/offsets"
)

// Seek moves a stopped connector to the Position and Inherited of to. Programs run it as `walpost offsets FILE set`,
// which first checks that the slot can serve that position.
func Seek(ctx context.Context, cfg *config.Source, log *slog.Logger, to offsets.Offset) error {
	return session.Seek(ctx, cfg, log, to.Position, to.Inherited)
}

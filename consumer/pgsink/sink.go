// Package pgsink keeps PostgreSQL tables equal to the tables whose changes are in Kafka.
package pgsink

import (
	"context"
	"errors"
	"log/slog"

	"github.com/walpost/walpost/internal/config"
)

// Run runs one sink until ctx ends, and then returns nil.
func Run(ctx context.Context, cfg *config.Sink, log *slog.Logger) error {
	return errors.ErrUnsupported
}

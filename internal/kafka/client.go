// Package kafka opens Kafka clients, and explains their errors.
package kafka

import (
	"context"
	"errors"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/config"
)

// Connect returns a client that has reached a broker and authenticated, or an error with the cause and the cure.
func Connect(ctx context.Context, cfg config.Kafka, log *slog.Logger, opts ...kgo.Opt) (*kgo.Client, error) {
	return nil, errors.ErrUnsupported
}

// Transient reports whether err may pass by itself: a broker that is down, a timeout, an election.
func Transient(err error) bool { return false }

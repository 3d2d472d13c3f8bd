package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/config"
)

// errNoBrokers is the answer of a cluster that is still starting.
var errNoBrokers error = kerr.BrokerNotAvailable

// Transient reports whether err may pass by itself: a broker that is down, a timeout, an election.
func Transient(err error) bool {
	if broker, ok := errors.AsType[*kerr.Error](err); ok {
		return broker.Retriable || errors.Is(broker, kerr.ConcurrentTransactions)
	}
	_, network := errors.AsType[net.Error](err)
	_, hungUp := errors.AsType[*kgo.ErrFirstReadEOF](err)
	return network || hungUp || kgo.IsRetryableBrokerErr(err) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.DeadlineExceeded) ||
		errors.Is(err, kgo.ErrRecordTimeout) || errors.Is(err, kgo.ErrRecordRetries)
}

func explain(cfg config.Kafka, err error) error {
	return fmt.Errorf("cannot connect to Kafka at %s: %w", strings.Join(cfg.Brokers, ","), err)
}

package pgsink

import (
	"context"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
)

// requestChannel writes to the connectors' request topics. It lasts for one round of requests, so that it never holds
// a stale view of a topic or of a right, and it logs in only if there is something to write.
type requestChannel struct {
	cfg config.Kafka
	log *slog.Logger
	// client is the session's, and producer is the channel's own.
	client, producer *kgo.Client
	topics           map[string]kafka.TopicAccess
	// failed is the error of a write, which the further writes of the round do not wait for again.
	failed error
}

func (c *requestChannel) access(ctx context.Context, topic string) (kafka.TopicAccess, error) {
	if _, known := c.topics[topic]; known {
		return c.topics[topic], nil
	}
	var err error
	c.topics, _, err = kafka.Access(ctx, c.client, []string{topic})
	return c.topics[topic], err
}

func (c *requestChannel) send(ctx context.Context, record *kgo.Record) error {
	const timeout = 15 * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if c.producer == nil && c.failed == nil {
		// A duplicate does no harm, and only a write that is not idempotent can be given up.
		c.producer, c.failed = kafka.Connect(ctx, c.cfg, c.log,
			kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DisableIdempotentWrite(), kgo.ProducerLinger(0))
	}
	if c.failed == nil {
		c.failed = c.producer.ProduceSync(ctx, record).FirstErr()
	}
	return c.failed
}

func (c *requestChannel) close() {
	if c.producer != nil {
		c.producer.Close()
	}
}

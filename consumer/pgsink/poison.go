package pgsink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/cluster"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/monitor"
	"github.com/walpost/walpost/internal/postgres"
)

// poison is an event that cannot be applied, however often it is tried.
type poison struct {
	event *envelope.Event
	cause error
}

func (p *poison) Error() string { return fmt.Sprintf("%s: %v", p.event.Record.Position, p.cause) }

// refusedData reports whether the target's objection is to a row, and not to the statement or the moment.
func refusedData(err error) bool {
	code := postgres.Code(err)
	for _, class := range []string{"22", "23", "44", "54", "P0"} { // data, constraints, check options, limits, triggers
		if strings.HasPrefix(code, class) {
			return true
		}
	}
	_, poisoned := errors.AsType[*poison](err)
	return poisoned
}

// deadLetters decides the fate of poison records. Both the reader and the writer use it.
type deadLetters struct {
	cfg    *config.Sink
	client *kgo.Client
	log    *slog.Logger

	mu      sync.Mutex
	created bool
}

// reject returns nil once the record is safe in the dead-letter topic, and otherwise the error that stops the sink.
func (d *deadLetters) reject(ctx context.Context, record *envelope.Record, cause error) error {
	if d.cfg.DeadLetters == "" {
		cure := "To set such records aside, set errors.tolerance=all and errors.deadletterqueue.topic.name"
		if d.cfg.TransactionTopic != "" {
			cure = "Nothing of its transaction was applied"
		}
		// The cause is not wrapped: it must not be taken for a passing fault.
		return fmt.Errorf("%s: %s. %s", record.Position, cause.Error(), cure)
	}
	if err := d.create(ctx); err != nil {
		return fmt.Errorf("creating the dead-letter topic %s: %w", d.cfg.DeadLetters, err)
	}
	letter := &kgo.Record{Topic: d.cfg.DeadLetters, Key: record.Key, Value: record.Value}
	for _, header := range record.Headers {
		letter.Headers = append(letter.Headers, kgo.RecordHeader(header))
	}
	for _, h := range [][2]string{ // Kafka Connect's names, which tools know
		{"topic", record.Topic}, {"partition", strconv.Itoa(int(record.Partition))}, {"offset", strconv.FormatInt(record.Offset, 10)},
		{"connector.name", d.cfg.Name}, {"exception.message", cause.Error()},
	} {
		letter.Headers = append(letter.Headers, kgo.RecordHeader{Key: "__connect.errors." + h[0], Value: []byte(h[1])})
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := d.client.ProduceSync(ctx, letter).FirstErr(); err != nil {
		if errors.Is(err, kerr.MessageTooLarge) {
			err = fmt.Errorf("%w. Raise the topic's max.message.bytes above %d", err, len(record.Key)+len(record.Value))
		}
		return fmt.Errorf("%s: %s; and writing it to the dead-letter topic %s: %w", record.Position, cause.Error(), letter.Topic, err)
	}
	monitor.From(ctx).CountError(monitor.DeadLetter)
	d.log.Warn("record set aside", "topic", record.Topic, "partition", record.Partition, "offset", record.Offset, "cause", cause, "to", letter.Topic)
	return nil
}

func (d *deadLetters) create(ctx context.Context) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.created {
		return nil
	}
	spec := cluster.TopicSpec{Name: d.cfg.DeadLetters, Partitions: 1, Replicas: d.cfg.DeadLettersReplicas, Large: true}
	_, err := cluster.NewCreator(d.client).Create(ctx, spec)
	// Without the right to create it, it may well exist.
	if d.created = err == nil || errors.Is(err, kerr.TopicAlreadyExists) || errors.Is(err, kerr.TopicAuthorizationFailed); d.created {
		return nil
	}
	return err
}

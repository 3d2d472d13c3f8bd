package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/cluster"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/request"
	"github.com/walpost/walpost/signal"
)

// send delivers a signal through the channel that the user has set up: the signal table, or Kafka where the role may
// not write that table. With no such channel it sends a request.
func send(ctx context.Context, cfg *config.Source, log *slog.Logger, sig signal.Signal) error {
	signals := &cfg.Signals
	if signals.FromTable && signals.Table != "" && (!signals.ReadOnly || signals.Topic == "") {
		table := postgres.Identifier(signals.Schema, signals.Table)
		err := insert(ctx, cfg.Database, table, sig)
		if err == nil {
			log.Info("sent the signal", "signal", sig.ID, "table", signals.Schema+"."+signals.Table)
			return nil
		}
		if code := postgres.Code(err); code != postgres.InsufficientPrivilege && code != postgres.ReadOnlySQLTransaction {
			return fmt.Errorf("writing to the signal table %s: %w", table, err)
		}
	}
	if signals.Topic == "" {
		return sendRequest(ctx, cfg, log, sig)
	}
	record := &kgo.Record{Topic: signals.Topic, Key: []byte(cfg.Topics.Prefix), Value: sig.Record()}
	if err := produce(ctx, signals.Kafka, log, record, -1); err != nil {
		return fmt.Errorf("writing to the signal topic %s: %w", signals.Topic, err)
	}
	log.Info("sent the signal", "signal", sig.ID, "topic", signals.Topic)
	return nil
}

// sendRequest asks through walpost's own channel for what a signal asks.
func sendRequest(ctx context.Context, cfg *config.Source, log *slog.Logger, sig signal.Signal) error {
	r := request.Request{
		ID: sig.ID, Connector: cfg.Name, Tables: sig.Collections, Blocking: sig.Blocking, SurrogateKey: sig.SurrogateKey,
		Cause: "walpost snapshot asked for it",
	}
	if len(sig.Conditions) > 0 {
		r.Filter = sig.Conditions[0].Filter
	}
	if r.Filter != "" && !cfg.Signals.Enabled() {
		return config.ErrFilterNeedsSignals
	}
	record := r.Record(cfg.Topics.Prefix)
	creation, err := cfg.Topics.Creation(record.Topic)
	if err == nil {
		err = produce(ctx, cfg.Kafka, log, record, creation.ReplicationFactor)
	}
	if err != nil {
		return fmt.Errorf("writing to topic %s: %w", record.Topic, kafka.WithGrant(err))
	}
	log.Info("sent the request", "signal", sig.ID, "topic", record.Topic)
	return nil
}

func insert(ctx context.Context, db config.Database, table string, sig signal.Signal) error {
	conn, err := postgres.ConnectAsApplication(ctx, db, "signal")
	if err != nil {
		return err
	}
	defer postgres.Close(conn)
	_, err = conn.Exec(ctx, "INSERT INTO "+table+" VALUES ($1, $2, $3)", sig.ID, string(sig.Type), string(sig.Data()))
	return err
}

// produce writes a record to the first partition of its topic, and creates the topic if it is missing.
func produce(ctx context.Context, cfg config.Kafka, log *slog.Logger, record *kgo.Record, replicas int16) error {
	const limit = time.Minute
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	client, err := kafka.Connect(ctx, cfg, log,
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(100*time.Millisecond), kgo.UnknownTopicRetries(30))
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := kafka.EndOffsets(ctx, client, record.Topic); errors.Is(err, kerr.UnknownTopicOrPartition) {
		_, err := cluster.NewCreator(client).Create(ctx, cluster.QueueSpec(record.Topic, replicas))
		if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return err
		}
	}
	return client.ProduceSync(ctx, record).FirstErr()
}

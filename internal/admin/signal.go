package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/signal"
)

// send delivers a signal through the signal table, or through Kafka where the role may not write that.
func send(ctx context.Context, cfg *config.Source, log *slog.Logger, sig signal.Signal) error {
	const kafkaWay = "add kafka to signal.enabled.channels"
	signals := &cfg.Signals
	if signals.FromTable && signals.Table != "" && (!signals.ReadOnly || signals.Topic == "") {
		table := postgres.Identifier(signals.Schema, signals.Table)
		err := insert(ctx, cfg.Database, table, sig)
		code := postgres.Code(err)
		switch denied := code == postgres.InsufficientPrivilege || code == postgres.ReadOnlySQLTransaction; {
		case err == nil:
			log.Info("sent the signal", "signal", sig.ID, "table", signals.Schema+"."+signals.Table)
			return nil
		case !denied:
			return fmt.Errorf("writing to the signal table %s: %w", table, err)
		case signals.Topic == "":
			return fmt.Errorf("writing to the signal table: %w. Have its owner run GRANT INSERT ON %s TO %s, or %s",
				err, table, postgres.Identifier(cfg.Database.User), kafkaWay)
		}
	}
	if signals.Topic == "" {
		return errors.New("the connector listens for no signals. Name a table in signal.data.collection, or " + kafkaWay + ", and restart it")
	}
	if err := produce(ctx, cfg, log, sig); err != nil {
		return fmt.Errorf("writing to the signal topic %s: %w", signals.Topic, err)
	}
	log.Info("sent the signal", "signal", sig.ID, "topic", signals.Topic)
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

func produce(ctx context.Context, cfg *config.Source, log *slog.Logger, sig signal.Signal) error {
	const limit = time.Minute
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	topic := cfg.Signals.Topic
	client, err := kafka.Connect(ctx, cfg.Signals.Kafka, log,
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(100*time.Millisecond), kgo.UnknownTopicRetries(30))
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := kafka.EndOffsets(ctx, client, topic); errors.Is(err, kerr.UnknownTopicOrPartition) {
		// Every signal has the same key, so compaction would drop those that are waiting.
		_, err := kadm.NewClient(client).CreateTopic(ctx, 1, -1, map[string]*string{"cleanup.policy": new("delete")}, topic)
		if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return err
		}
	}
	return client.ProduceSync(ctx, &kgo.Record{Topic: topic, Key: []byte(cfg.Topics.Prefix), Value: sig.Record()}).FirstErr()
}

package pgsink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/postgres"
)

const auditInterval = 30 * time.Second

// storedPosition is a row of the positions table.
type storedPosition struct {
	partition
	next, epoch int64
	topicID     string
	// age is the longest that any unread record can have been waiting.
	age time.Duration
}

// topicFacts is what the brokers say of some topics.
type topicFacts struct {
	ids          map[string]string
	starts, ends kadm.ListedOffsets
	// tombstones is how long each compacted topic keeps one, at the least.
	tombstones map[string]time.Duration
}

type audited struct{ next, end int64 }

func (p *positions) describe(ctx context.Context, topics []string) (topicFacts, error) {
	facts := topicFacts{ids: map[string]string{}, tombstones: map[string]time.Duration{}}
	cluster, clusterErr := p.admin.Metadata(ctx, topics...)
	var startsErr, endsErr error
	facts.starts, startsErr = p.admin.ListStartOffsets(ctx, topics...)
	facts.ends, endsErr = p.admin.ListEndOffsets(ctx, topics...)
	if err := errors.Join(clusterErr, startsErr, endsErr); err != nil {
		return facts, fmt.Errorf("describing the topics: %w", err)
	}
	for name, topic := range cluster.Topics {
		if topic.Err == nil && topic.ID != (kadm.TopicID{}) {
			facts.ids[name] = topic.ID.String()
		}
	}
	configs, err := kafka.DescribeTopics(ctx, p.client, topics, "cleanup.policy", "delete.retention.ms", "min.compaction.lag.ms")
	for name, topic := range configs {
		settings := topic.Settings
		// In floats, since "for ever" is written as the greatest long.
		retention, known := strconv.ParseFloat(settings["delete.retention.ms"], 64)
		lag, _ := strconv.ParseFloat(settings["min.compaction.lag.ms"], 64)
		if known == nil && strings.Contains(settings["cleanup.policy"], "compact") {
			facts.tombstones[name] = time.Duration(min((retention+lag)*1e6, 1<<62))
		}
		if err == nil {
			err = topic.Err
		}
	}
	if err != nil && ctx.Err() == nil {
		p.log.Warn("cannot tell how long tombstones are kept; the sink needs DescribeConfigs on its topics", "error", err)
	}
	return facts, nil
}

// check fails if records may have been removed before the sink has read them.
func (p *positions) check(row storedPosition, facts topicFacts, slack time.Duration) error {
	start, hasStart := facts.starts.Lookup(row.topic, row.number)
	end, hasEnd := facts.ends.Lookup(row.topic, row.number)
	if row.next < 0 || !hasStart || !hasEnd || start.Err != nil || end.Err != nil {
		return nil
	}
	where := fmt.Sprintf("topic %s, partition %d", row.topic, row.number)
	rebuild := "To rebuild its table, drop that and run on the target: " + p.books.forgetTable(row.topic)
	if row.topic == p.cfg.TransactionTopic {
		rebuild = "To catch up with what is left, run on the target: " + p.books.forget(row.topic)
	}
	kept, compacted := facts.tombstones[row.topic]
	switch id := facts.ids[row.topic]; {
	case id != "" && row.topicID != "" && id != row.topicID:
		return fmt.Errorf("%s, is not the one that the sink has read: the topic was made again, or this is another cluster. %s", where, rebuild)
	case row.next < start.Offset:
		return fmt.Errorf("%s, now begins at offset %d, and the sink has read only up to %d: retention has removed changes. %s",
			where, start.Offset, row.next, rebuild)
	case compacted && row.next > 0 && row.next < end.Offset && row.age > kept+slack:
		return fmt.Errorf("the sink is %s behind in %s, which keeps tombstones for %s, so it may have missed deletes. %s "+
			"To go on regardless: UPDATE %s SET complete_at = now() WHERE sink = %s AND topic = %s;",
			row.age.Round(time.Second), where, kept, rebuild, p.books.positions, p.books.sink, postgres.Literal(row.topic))
	}
	return nil
}

// audit now and then repeats the check for this copy's partitions, and notes those in which nothing is waiting.
func (p *positions) audit(ctx context.Context, conn *pgx.Conn, stopped map[partition]stop) error {
	if time.Now().Before(p.nextAudit) {
		return nil
	}
	p.nextAudit = time.Now().Add(auditInterval)
	var ours []storedPosition
	var topics []string
	var row storedPosition
	var now time.Time
	result, _ := conn.Query(ctx, "SELECT topic, partition, next_offset, topic_id, epoch, now() - complete_at, now() FROM "+p.books.positions+" WHERE sink = $1", p.cfg.Name)
	if _, err := pgx.ForEachRow(result, []any{&row.topic, &row.number, &row.next, &row.topicID, &row.epoch, &row.age, &now}, func() error {
		if p.claimOn(row.partition).epoch == row.epoch {
			ours, topics = append(ours, row), append(topics, row.topic)
		}
		return nil
	}); err != nil || len(ours) == 0 {
		return err
	}
	slices.Sort(topics)
	facts, err := p.describe(ctx, slices.Compact(topics))
	if err != nil {
		return err
	}
	seen, complete := map[partition]audited{}, &pgx.Batch{}
	for _, row := range ours {
		end, _ := facts.ends.Lookup(row.topic, row.number)
		seen[row.partition] = audited{row.next, end.Offset}
		_, isStopped := stopped[row.partition]
		// Where compaction has removed the last records, a position stays short of the end.
		if end.Err == nil && (row.next >= end.Offset || !isStopped && p.lastAudit[row.partition] == seen[row.partition]) {
			complete.Queue("UPDATE "+p.books.positions+" SET complete_at = $1 WHERE (sink, topic, partition, epoch) = ($2, $3, $4, $5)",
				now, p.cfg.Name, row.topic, row.number, row.epoch)
			row.age = 0
		}
		if err := p.check(row, facts, 2*auditInterval); err != nil {
			return err
		}
	}
	p.lastAudit = seen
	return conn.SendBatch(ctx, complete).Close()
}

package pgsink

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/registry"
)

// Check returns all that stands in the way of [Run]. It changes nothing, and does not disturb a sink that runs.
// Coming has the tables that a connector is about to publish; those of other topics are taken from the control topics.
// Programs run it as `walpost check`: its findings are not part of the public API.
func Check(ctx context.Context, cfg *config.Sink, log *slog.Logger, coming []*envelope.Table) finding.List {
	c := &checker{session: &session{cfg: cfg, log: log, books: newBooks(cfg), tables: map[tableName]*table{}}, shapes: map[string]*envelope.Table{}}
	var err error
	if c.db, err = connect(ctx, cfg); err != nil {
		c.found.Add(postgres.ConnectionFinding(cfg.Database, err))
	} else {
		defer postgres.Close(c.db.conn)
	}
	if c.client, err = kafka.Connect(ctx, cfg.Kafka, log); err != nil {
		c.found.Add(finding.FromError(finding.Connection, "bootstrap.servers", err))
	} else {
		defer c.client.Close()
	}
	c.checkRegistries(ctx)
	for _, shape := range coming {
		if reads, _ := cfg.Reads(shape.Topic); reads { // The topics are matched again below, with the error.
			c.shapes[shape.Topic] = shape
		}
	}
	if c.client != nil {
		c.note(c.checkTopics(ctx))
	}
	if c.db != nil {
		c.note(c.checkTarget(ctx))
	}
	for i := range c.found {
		c.found[i].Sink = cfg.Name
	}
	return c.found
}

// checker is a session that only reads. Its db and client are nil if their server cannot be reached.
type checker struct {
	*session
	client *kgo.Client
	// shapes has the latest of each topic that is read, where that is known.
	shapes map[string]*envelope.Table
	// readable has the topics that exist and that the principal may read.
	readable []string
	found    finding.List
}

func (c *checker) note(err error) {
	if err != nil {
		c.found.Add(finding.Unfinished(err))
	}
}

func (c *checker) checkRegistries(ctx context.Context) {
	for _, cfg := range []*config.Registry{c.cfg.KeyRegistry, c.cfg.ValueRegistry} {
		if cfg == nil {
			continue
		}
		client, err := registry.New(cfg, c.log)
		if err == nil {
			err = client.Ping(ctx)
		}
		if err != nil {
			c.found.Add(finding.FromError(finding.Registry, "value.converter.schema.registry.url", err))
			return
		}
	}
}

func (c *checker) checkTopics(ctx context.Context) error {
	admin := kadm.NewClient(c.client)
	cluster, err := admin.Metadata(ctx)
	if err != nil {
		return fmt.Errorf("listing the topics: %w", err)
	}
	topics := slices.Collect(maps.Keys(c.shapes))
	for name := range cluster.Topics {
		if reads, err := c.cfg.Reads(name); err != nil {
			return err
		} else if reads && c.shapes[name] == nil {
			topics = append(topics, name)
		}
	}
	if slices.Sort(topics); len(topics) == 0 {
		c.found.Add(finding.Finding{
			Severity: finding.Warning, Check: finding.Topics, Property: "topics", Problem: "there is no topic for the sink to read, so it would wait",
			Cure: "check topics or topics.regex, which must match whole names, that the connector has run, and that the principal has Read on its topics",
		})
	}
	var controls []string
	for name := range cluster.Topics {
		prefix, ok := strings.CutPrefix(name, envelope.ControlTopic(""))
		if ok && slices.ContainsFunc(topics, func(topic string) bool { return strings.HasPrefix(topic, prefix+".") }) {
			controls = append(controls, name)
		}
	}
	if name := c.cfg.TransactionTopic; name != "" {
		if topics = append(topics, name); len(cluster.Topics[name].Partitions) > 1 {
			c.found.Add(finding.Finding{
				Severity: finding.Error, Check: finding.Topics, Property: "consistency", Topic: name,
				Problem: "the transaction topic has several partitions, and so no order", Cure: "create it again with one partition",
			})
		}
	}
	if err := c.checkRights(ctx, topics, controls); err != nil {
		return err
	}
	for _, control := range controls {
		if err := c.readShapes(ctx, control, topics); err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
			return err
		}
	}
	return nil
}

func (c *checker) checkRights(ctx context.Context, topics, controls []string) error {
	names := slices.Concat(topics, controls)
	// A control topic is not listed before the connector has run, nor to a principal without rights on it.
	for _, shape := range c.shapes {
		if prefix, named := prefixOf(shape); named && !slices.Contains(names, envelope.ControlTopic(prefix)) {
			names = append(names, envelope.ControlTopic(prefix))
		}
	}
	if c.cfg.DeadLetters != "" {
		names = append(names, c.cfg.DeadLetters)
	}
	access, _, err := kafka.Access(ctx, c.client, names)
	if err != nil {
		return err
	}
	for _, name := range names {
		lacks := access[name].Lacks(kafka.Read, kafka.DescribeConfigs)
		switch {
		case name == c.cfg.DeadLetters && access[name].Missing:
			lacks = access[name].Lacks(kafka.Create, kafka.Write)
		case name == c.cfg.DeadLetters:
			lacks = access[name].Lacks(kafka.Write)
		case strings.HasPrefix(name, envelope.ControlTopic("")):
			lacks = access[name].Lacks(kafka.Read)
		case access[name].Partitions > 0 && !slices.Contains(lacks, kafka.Read):
			c.readable = append(c.readable, name)
		}
		if len(lacks) > 0 {
			refusal := kafka.Refusal(c.cfg.Kafka, kafka.Resource{Kind: "topic", Name: name}, lacks...)
			if len(lacks) == 1 && lacks[0] == kafka.DescribeConfigs {
				refusal.Severity = finding.Warning // The sink then only cannot tell how long tombstones are kept.
			}
			c.found.Add(refusal)
		}
	}
	if allowed, err := kafka.MayJoin(ctx, c.client, c.cfg.Group); err != nil {
		return err
	} else if !allowed {
		c.found.Add(kafka.Refusal(c.cfg.Kafka, kafka.Resource{Kind: "group", Name: c.cfg.Group}, kafka.Read))
	}
	return nil
}

// readShapes takes the latest shape of each of the topics that has none yet.
func (c *checker) readShapes(ctx context.Context, control string, topics []string) error {
	if !slices.ContainsFunc(topics, func(topic string) bool { return c.shapes[topic] == nil && topic != c.cfg.TransactionTopic }) {
		return nil
	}
	given := maps.Clone(c.shapes)
	_, err := kafka.ReadToEnd(ctx, c.cfg.Kafka, c.log, control, []int32{0}, func(record *kgo.Record) error {
		var said envelope.Control
		if json.Unmarshal(record.Value, &said) == nil && said.Table != nil && given[said.Table.Topic] == nil && slices.Contains(topics, said.Table.Topic) {
			c.shapes[said.Table.Topic] = said.Table
		}
		return nil
	})
	return err
}

// checkPositions finds the partitions from which records may have gone before the sink has read them.
func (c *checker) checkPositions(ctx context.Context) error {
	var stored []storedPosition
	var topics []string
	var row storedPosition
	result, _ := c.db.conn.Query(ctx, "SELECT topic, partition, next_offset, topic_id, now() - complete_at FROM "+c.books.positions+
		" WHERE sink = $1 AND topic = ANY ($2) ORDER BY 1, 2", c.cfg.Name, c.readable) // ForEachRow returns the error.
	if _, err := pgx.ForEachRow(result, []any{&row.topic, &row.number, &row.next, &row.topicID, &row.age}, func() error {
		stored, topics = append(stored, row), append(topics, row.topic)
		return nil
	}); err != nil || len(stored) == 0 {
		return err
	}
	p := newPositions(c.cfg, c.books, c.client, slog.New(slog.DiscardHandler))
	facts, err := p.describe(ctx, slices.Compact(topics))
	if err != nil {
		return err
	}
	reported := map[string]bool{}
	for _, row := range stored {
		if err := p.check(row, facts, 2*auditInterval); err != nil && !reported[row.topic] {
			reported[row.topic] = true
			c.found.Add(finding.FromError(finding.Position, "", err))
		}
	}
	return nil
}

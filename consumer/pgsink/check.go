package pgsink

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/registry"
	"github.com/walpost/walpost/internal/request"
)

// Check returns all that stands in the way of [Run]. It changes nothing, and does not disturb a sink that runs.
// Coming has the tables that a connector is about to publish; those of other topics are taken from the control topics.
// Programs run it as `walpost check`: its findings are not part of the public API.
func Check(ctx context.Context, cfg *config.Sink, log *slog.Logger, coming []*envelope.Table) finding.List {
	c := &checker{session: newSession(cfg, log), shapes: map[string]*envelope.Table{}}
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
	// news is what the control topics say, or nil if they could not be read.
	news  *consumer.Batch
	found finding.List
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
	controls := controlsOf(cluster.Topics, topics)
	if name := c.cfg.TransactionTopic; name != "" {
		topics = append(topics, name)
		ends, err := kafka.EndOffsets(ctx, c.client, name) // Its rights are checked below, and it need not exist yet.
		if err == nil && slices.Max(append(ends[1:], 0)) > 0 {
			c.found.Add(finding.Finding{
				Severity: finding.Error, Check: finding.Topics, Property: "consistency", Topic: name,
				Problem: "the transaction topic has records in several partitions, and so no order",
				Cure:    "create it again with one partition",
			})
		}
	}
	if err := c.checkRights(ctx, topics, controls); err != nil {
		return err
	}
	if c.news, err = readControlTopics(ctx, c.cfg, c.log, controls, topics); err != nil {
		return err
	}
	coming := maps.Clone(c.shapes)
	for _, shape := range c.news.Tables {
		if coming[shape.Topic] == nil {
			c.shapes[shape.Topic] = shape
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
	for _, name := range names {
		if prefix, isControl := strings.CutPrefix(name, envelope.ControlTopic("")); isControl {
			names = append(names, request.Topic(prefix))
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
		case name == c.cfg.DeadLetters, strings.HasPrefix(name, request.Topic("")):
			lacks = access[name].Lacks(kafka.Write)
		case strings.HasPrefix(name, envelope.ControlTopic("")):
			lacks = access[name].Lacks(kafka.Read)
		case access[name].Partitions > 0 && !slices.Contains(lacks, kafka.Read):
			c.readable = append(c.readable, name)
		}
		if len(lacks) > 0 {
			refusal := kafka.Refusal(c.cfg.Kafka, kafka.Resource{Kind: "topic", Name: name}, lacks...)
			// The sink works without these. It assumes how long tombstones are kept, and waits if it has to ask.
			if len(lacks) == 1 && lacks[0] == kafka.DescribeConfigs || strings.HasPrefix(name, request.Topic("")) {
				refusal.Severity = finding.Warning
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

// checkPositions finds the topics whose tables must be read again.
func (c *checker) checkPositions(ctx context.Context, format int) error {
	stored, rebuilds, err := c.readBooks(ctx, format)
	if err != nil {
		return err
	}
	stored = slices.DeleteFunc(stored, func(row storedPosition) bool { return !slices.Contains(c.readable, row.topic) })
	p := newPositions(c.cfg, c.books, c.client, slog.New(slog.DiscardHandler))
	facts, err := p.examine(ctx, stored)
	if err != nil {
		return err
	}
	for _, row := range stored {
		d := p.assess(row, facts, 2*auditInterval)
		if _, open := rebuilds[row.topic]; !open && d.kind != undamaged && row.topic != c.cfg.TransactionTopic {
			rebuilds[row.topic] = rebuild{topic: row.topic, cause: d.cause, hasTarget: true}
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(rebuilds)) {
		r := rebuilds[topic]
		f := finding.Finding{Severity: finding.Error, Check: finding.Position, Topic: topic, Problem: r.cause}
		switch {
		case !r.hasTarget || !slices.Contains(c.readable, topic):
			continue
		case r.advice != "" && r.asks == 0:
			f.Cure = r.advice
		case c.shapes[topic] == nil:
			f.Cure = "start the sink, which logs the steps that make the table right"
		default:
			f.Severity, f.Cure = finding.Warning, "run the sink and the connector, which then reads the table again"
		}
		c.found.Add(f)
	}
	return nil
}

// readBooks reads tables of any format that the sink can open.
func (c *checker) readBooks(ctx context.Context, format int) ([]storedPosition, map[string]rebuild, error) {
	if format == 1 {
		old := c.books
		old.positions = `(SELECT *, 0 AS reached, false AS skipped, -1 AS witness_offset, 0 AS witness_ms,
			0 AS witness_checksum, 0 AS version_commit, 0 AS version_change, 0 AS version_ms
			FROM ` + old.positions + ") p"
		stored, err := old.readPositions(ctx, c.db.conn)
		return stored, map[string]rebuild{}, err
	}
	stored, err := c.books.readPositions(ctx, c.db.conn)
	if err != nil {
		return nil, nil, err
	}
	rebuilds, err := c.books.readRebuilds(ctx, c.db.conn)
	return stored, rebuilds, err
}

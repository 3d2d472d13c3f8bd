package pgsink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/postgres"
)

// origins is what the control topics say of the connectors that write the sink's topics.
type origins struct {
	// prefixes has the topic.prefix of each topic's connector, and signals the topics of signal tables.
	prefixes map[string]string
	signals  map[string]bool
	// tables has the source tables, each with the prefix of its connector.
	tables map[tableName]string
	// servers and canaries have the latest of each connector, by its name.
	servers  map[string]envelope.Server
	canaries map[string]envelope.Canary
}

func newOrigins() origins {
	return origins{
		prefixes: map[string]string{}, signals: map[string]bool{}, tables: map[tableName]string{},
		servers: map[string]envelope.Server{}, canaries: map[string]envelope.Canary{},
	}
}

func (o origins) hear(news *consumer.Batch) {
	maps.Copy(o.prefixes, news.Prefixes)
	for _, t := range news.Tables {
		o.signals[t.Topic] = t.Signal
		if !t.Signal {
			o.tables[tableName{t.Topic, t.Schema, t.Name}] = news.Prefixes[t.Topic]
		}
	}
	for _, server := range news.Servers {
		o.servers[server.Connector] = server
	}
	for _, canary := range news.Canaries {
		o.canaries[canary.Connector] = canary
	}
}

// takesRequests reports whether a topic's connector is of a release that reads the request topic.
func (o origins) takesRequests(topic string) bool {
	for _, server := range o.servers {
		if server.Prefix == o.prefixes[topic] {
			return true
		}
	}
	return false
}

func (o origins) canaryTimes() map[string]time.Time {
	times := map[string]time.Time{}
	for name, canary := range o.canaries {
		times[name] = canary.Time
	}
	return times
}

// readControlTopics returns, as one batch, what the control topics that are named after some topics say of those.
func readControlTopics(
	ctx context.Context, cfg *config.Sink, log *slog.Logger, controls, topics []string,
) (*consumer.Batch, error) {
	news := &consumer.Batch{Prefixes: map[string]string{}}
	for _, control := range controls {
		canaries := map[string]envelope.Canary{}
		_, err := kafka.ReadToEnd(ctx, cfg.Kafka, log, control, []int32{0}, func(record *kgo.Record) error {
			if record.Value == nil {
				return nil
			}
			said, err := envelope.ParseControl(record.Value)
			switch {
			case err != nil:
				return fmt.Errorf("topic %s, offset %d: %w", control, record.Offset, err)
			case said.Table != nil && slices.Contains(topics, said.Table.Topic):
				news.Tables = append(news.Tables, said.Table)
				news.Prefixes[said.Table.Topic] = strings.TrimPrefix(control, envelope.ControlTopic(""))
			case said.Server != nil:
				news.Servers = append(news.Servers, *said.Server)
			case said.Canary != nil:
				canaries[said.Canary.Connector] = *said.Canary
			}
			return nil
		})
		if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
			return nil, err
		}
		news.Canaries = slices.AppendSeq(news.Canaries, maps.Values(canaries))
	}
	return news, nil
}

// controlsOf returns the control topics, among all topics, whose connectors have given their names to some topics.
func controlsOf(all kadm.TopicDetails, topics []string) (controls []string) {
	for name := range all {
		prefix, ok := strings.CutPrefix(name, envelope.ControlTopic(""))
		if ok && slices.ContainsFunc(topics, func(topic string) bool { return strings.HasPrefix(topic, prefix+".") }) {
			controls = append(controls, name)
		}
	}
	return controls
}

// refuseSourceEarly runs before the sink creates its own tables, so that even those never reach a source.
func (s *session) refuseSourceEarly(ctx context.Context) error {
	state, err := s.books.state(ctx, s.db.conn)
	if err != nil || state.format > 0 {
		return err
	}
	var hasSlots bool // Without a slot it can be the source only of a snapshot, which the session's first batch shows.
	const slots = "SELECT EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database())"
	if err := s.db.conn.QueryRow(ctx, slots).Scan(&hasSlots); err != nil || !hasSlots {
		return err
	}
	cluster, err := s.positions.admin.Metadata(ctx)
	if err != nil {
		return fmt.Errorf("listing the topics: %w", err)
	}
	topics := slices.DeleteFunc(cluster.Topics.Names(), func(topic string) bool {
		reads, _ := s.cfg.Reads(topic) // The source reports that error.
		return !reads
	})
	news, err := readControlTopics(ctx, s.cfg, s.log, controlsOf(cluster.Topics, topics), topics)
	if err != nil {
		return err
	}
	return s.hearOrigins(ctx, news)
}

// errOwnSource is in the error for a sink that would write into the tables whose changes it reads.
var errOwnSource = errors.New("the source's own database")

// hearOrigins fails if a target is one of the source's own tables.
func (s *session) hearOrigins(ctx context.Context, news *consumer.Batch) error {
	s.origins.hear(news)
	if len(news.Servers) == 0 && len(news.Tables) == 0 {
		return nil
	}
	for _, server := range s.origins.servers {
		if server.Database != s.cfg.Database.Name {
			continue
		}
		looped, err := s.loopedTable(ctx, server.Prefix)
		if err != nil {
			return err
		}
		if looped == "" {
			continue
		}
		target, err := s.identify(ctx, server.Slot)
		if err != nil {
			return fmt.Errorf("telling the target from the source: %w", err)
		}
		if target.is(server, s.origins.canaries[server.Connector].Time) {
			return fmt.Errorf("the target %s is a captured table in %w, so each change would go round without end. "+
				"Set connection.url to another database, or collection.name.format to tables that are not captured. "+
				"If this server is only a copy of the source, drop its copy of slot %s",
				s.db.readable(looped), errOwnSource, server.Slot)
		}
	}
	return nil
}

// loopedTable returns a target that has the name of a table which the connectors with a prefix capture, if any has.
func (s *session) loopedTable(ctx context.Context, prefix string) (string, error) {
	captured := map[string]bool{}
	for name, its := range s.origins.tables {
		if its == prefix {
			captured[postgres.Identifier(name.schema, name.name)] = true
		}
	}
	for name, its := range s.origins.tables {
		t, err := s.table(ctx, name, envelope.Origin{Connector: its})
		if err != nil {
			return "", err
		}
		if captured[t.target] {
			return t.target, nil
		}
	}
	return "", nil
}

// identity is what tells the target's server from others.
type identity struct {
	// systemID is empty if the server withholds it.
	systemID string
	started  time.Time
	// hasSlot is set if the database has a slot with the name of the connector's.
	hasSlot bool
}

func (s *session) identify(ctx context.Context, slot string) (id identity, _ error) {
	var mayAsk bool
	err := s.db.conn.QueryRow(ctx, `
		SELECT pg_postmaster_start_time(), has_function_privilege('pg_control_system()', 'EXECUTE'),
			EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database() AND slot_name = $1)`,
		slot).Scan(&id.started, &mayAsk, &id.hasSlot)
	if err == nil && mayAsk {
		err = s.db.conn.QueryRow(ctx, "SELECT system_identifier::text FROM pg_control_system()").Scan(&id.systemID)
	}
	return id, err
}

// is reports whether the target's server is the one that a connector reads. alive is when the connector was last
// known to stream from that server. A physical copy has the source's system ID, and may even have its slot.
func (id identity) is(server envelope.Server, alive time.Time) bool {
	switch {
	case id.systemID != "" && server.SystemID != "" && id.systemID != server.SystemID:
		return false
	case id.started.Equal(server.Started):
		return true
	default: // It may be the source after a restart that the connector has yet to see, unless both have run at once.
		return id.systemID != "" && id.hasSlot && id.started.After(server.Started) && id.started.After(alive)
	}
}

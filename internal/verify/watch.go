package verify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

// tail follows a topic of one partition.
type tail struct {
	client *kgo.Client
	topic  string
	next   int64
	each   func(*kgo.Record) error
}

// follow has each see the committed records from an offset on.
func follow(ctx context.Context, cfg config.Kafka, log *slog.Logger, topic string, from int64, each func(*kgo.Record) error) (*tail, error) {
	client, err := kafka.Connect(ctx, cfg, log, kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(250*time.Millisecond),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(from)}}))
	return &tail{client, topic, from, each}, err
}

// update reads what has been committed so far.
func (t *tail) update(ctx context.Context) error {
	ends, err := kadm.NewClient(t.client).ListCommittedOffsets(ctx, t.topic)
	if err == nil {
		err = ends.Error()
	}
	for end := ends[t.topic][0].Offset; err == nil && t.next < end; {
		fetches := t.client.PollFetches(ctx)
		err = fetches.Err()
		for record := range fetches.RecordsAll() {
			if t.next = record.Offset + 1; err == nil && !record.Attrs.IsControl() {
				err = t.each(record)
			}
		}
	}
	if err != nil {
		return fmt.Errorf("reading topic %s: %w", t.topic, err)
	}
	return nil
}

func (t *tail) close() { t.client.Close() }

// connectorWatch follows the connector's state.
type connectorWatch struct {
	*tail
	state *offsets.State
}

func watchConnector(ctx context.Context, cfg *config.Source, log *slog.Logger) (*connectorWatch, error) {
	state, end, err := offsets.Load(ctx, cfg, log)
	if err != nil {
		return nil, err
	}
	w := &connectorWatch{state: state}
	w.tail, err = follow(ctx, cfg.Consumer, log, offsets.Topic(cfg.Topics.Prefix), end, func(record *kgo.Record) error {
		_, err := state.Apply(record.Key, record.Value)
		return err
	})
	return w, err
}

type floorID struct {
	topic string
	cause envelope.FloorCause
}

// sinkWatch follows the control topic as a sink does, and reads the sink's books on its target.
type sinkWatch struct {
	*tail
	cfg *config.Sink
	// topics has each table's, by schema.table, and floors the latest of each kind.
	topics map[string]string
	floors map[floorID]envelope.Version
}

func watchSink(ctx context.Context, cfg *config.Sink, prefix string, log *slog.Logger) (*sinkWatch, error) {
	w := &sinkWatch{cfg: cfg, topics: map[string]string{}, floors: map[floorID]envelope.Version{}}
	var err error
	if w.tail, err = follow(ctx, cfg.Kafka, log, envelope.ControlTopic(prefix), 0, w.take); err != nil {
		return nil, err
	}
	if err := w.update(ctx); err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

func (w *sinkWatch) take(record *kgo.Record) error {
	var control envelope.Control
	if record.Value == nil {
		return nil
	} else if err := json.Unmarshal(record.Value, &control); err != nil {
		return fmt.Errorf("offset %d is not a control record: %w", record.Offset, err)
	}
	if table := control.Table; table != nil {
		w.topics[table.Schema+"."+table.Name] = table.Topic
	}
	if floor := control.Floor; floor != nil {
		w.floors[floorID{floor.Topic, floor.Cause}] = floor.Version
	}
	return nil
}

func (w *sinkWatch) topicOf(table *offsets.Table, names *config.Topics) string {
	if topic, ok := w.topics[table.String()]; ok {
		return topic
	}
	return names.Table(table.Schema, table.Name)
}

// book names one of the sink's own tables.
func (w *sinkWatch) book(name string) string { return quote(w.cfg.Bookkeeping) + "." + name }

// noBooks reports whether a query failed because no sink has run on the target.
func noBooks(err error) bool { return postgres.Code(err) == "42P01" }

// bookedTable is a target as the sink remembers it.
type bookedTable struct {
	ID      int32
	Target  string
	Source  string
	Columns map[string]struct{ Number int }
	Floor   struct{ Commit, Change int64 }
}

// booksFormat is the version of the sink's tables that this package can read and write.
const booksFormat = 1

// booked returns nil if the sink has no target for a table yet.
func (w *sinkWatch) booked(ctx context.Context, conn *pgx.Conn, table *offsets.Table, topic string) (*bookedTable, error) {
	var format int
	var targets []*bookedTable
	err := conn.QueryRow(ctx, `SELECT (SELECT max(version) FROM `+w.book("format")+`), coalesce(json_agg(json_build_object(
			'ID', id, 'Target', target, 'Source', source_schema || '.' || source_table, 'Columns', columns,
			'Floor', json_build_object('Commit', floor_commit, 'Change', floor_change)) ORDER BY id DESC), '[]')
		FROM `+w.book("tables")+` WHERE sink = $1 AND topic = $2`, w.cfg.Name, topic).Scan(&format, &targets)
	switch {
	case noBooks(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading the sink's tables in schema %s: %w", w.cfg.Bookkeeping, err)
	case format != booksFormat:
		return nil, fmt.Errorf("the sink's tables have format %d, and this release knows %d; upgrade walpost", format, booksFormat)
	}
	// The books name only the first of the tables that share a target.
	byTable, shared := map[string]*bookedTable{}, false
	for _, target := range targets {
		if byTable[target.Source] == nil {
			byTable[target.Source] = target // the latest, if the target setting has been changed
		}
	}
	for other, otherTopic := range w.topics {
		shared = shared || otherTopic == topic && other != table.String() && len(targets) > 0 && (byTable[other] == nil || byTable[table.String()] == nil)
	}
	if shared {
		return nil, skip(fmt.Sprintf("it shares topic %s and its target with other tables", topic))
	}
	return byTable[table.String()], nil
}

// positions returns the sink's next offset in each partition of a topic.
func (w *sinkWatch) positions(ctx context.Context, conn *pgx.Conn, topic string) (map[int32]int64, error) {
	var positions map[int32]int64
	err := conn.QueryRow(ctx, "SELECT json_object_agg(partition, next_offset) FROM "+w.book("positions")+" WHERE sink = $1 AND topic = $2",
		w.cfg.Name, topic).Scan(&positions)
	if err != nil && !noBooks(err) {
		return nil, fmt.Errorf("reading the sink's positions: %w", err)
	}
	return positions, nil
}

// ends returns the end of each partition of a topic that has records.
func (w *sinkWatch) ends(ctx context.Context, topic string) (map[int32]int64, error) {
	admin := kadm.NewClient(w.client)
	starts, startsErr := admin.ListStartOffsets(ctx, topic)
	listed, endsErr := admin.ListEndOffsets(ctx, topic)
	if err := errors.Join(startsErr, endsErr, starts.Error(), listed.Error()); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil, fmt.Errorf("listing the offsets of topic %s: %w", topic, err)
	}
	ends := map[int32]int64{}
	for partition, end := range listed[topic] {
		if end.Offset > starts[topic][partition].Offset {
			ends[partition] = end.Offset
		}
	}
	return ends, nil
}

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
	// floors has the latest of each kind.
	floors map[floorID]envelope.Version
}

func watchSink(ctx context.Context, cfg *config.Sink, prefix string, log *slog.Logger) (*sinkWatch, error) {
	w := &sinkWatch{cfg: cfg, floors: map[floorID]envelope.Version{}}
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
	if floor := control.Floor; floor != nil {
		w.floors[floorID{floor.Topic, floor.Cause}] = floor.Version
	}
	return nil
}

// book names one of the sink's own tables.
func (w *sinkWatch) book(name string) string { return quote(w.cfg.Bookkeeping) + "." + name }

// noBooks reports whether a query failed because no sink has run on the target.
func noBooks(err error) bool { return postgres.Code(err) == "42P01" }

// bookedTable is a target as the sink remembers it.
type bookedTable struct {
	ID      int32
	Target  string
	Columns map[string]struct{ Number int }
	Floor   struct{ Commit, Change int64 }
}

// booksFormat is the version of the sink's tables that this package can read and write.
const booksFormat = 1

// booked returns the targets that are filled from a topic, by schema.table at the source.
// Where several tables share a target, only the first that the sink met is among them.
func (w *sinkWatch) booked(ctx context.Context, conn *pgx.Conn, topic string) (map[string]*bookedTable, error) {
	var format int
	var targets map[string]*bookedTable
	// Of two targets for one table, after a change of the setting, the later counts.
	err := conn.QueryRow(ctx, `SELECT (SELECT max(version) FROM `+w.book("format")+`), jsonb_object_agg(source_schema || '.' || source_table, json_build_object(
			'ID', id, 'Target', target, 'Columns', columns, 'Floor', json_build_object('Commit', floor_commit, 'Change', floor_change)) ORDER BY id)
		FROM `+w.book("tables")+` WHERE sink = $1 AND topic = $2`, w.cfg.Name, topic).Scan(&format, &targets)
	switch {
	case noBooks(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading the sink's tables in schema %s: %w", w.cfg.Bookkeeping, err)
	case format != booksFormat:
		return nil, fmt.Errorf("the sink's tables have format %d, and this release knows %d; upgrade walpost", format, booksFormat)
	}
	return targets, nil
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

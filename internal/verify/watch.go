package verify

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/bookkeeping"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

// connectorWatch follows the connector's state.
type connectorWatch struct {
	*kafka.Follower
	state *offsets.State
}

func watchConnector(ctx context.Context, cfg *config.Source, log *slog.Logger) (*connectorWatch, error) {
	state := offsets.New(cfg.Name)
	follower, err := kafka.Follow(ctx, cfg.Consumer, log, offsets.Topic(cfg.Topics.Prefix), kafka.Whole, func(record *kgo.Record) error {
		_, err := state.Apply(record.Key, record.Value)
		return err
	})
	switch {
	case err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition):
		return nil, err
	case state.Status != offsets.Running:
		err = fmt.Errorf("connector %s has no position, by which a difference is told from lag. "+
			"Start it with `walpost connect` first; if it runs, check name and topic.prefix", cfg.Name)
	case state.Database != "" && state.Database != cfg.Database.Name:
		err = fmt.Errorf("connector %s reads database %s, and database.dbname is %s", cfg.Name, state.Database, cfg.Database.Name)
	default:
		return &connectorWatch{follower, state}, nil
	}
	if follower != nil {
		follower.Close()
	}
	return nil, err
}

type floorID struct {
	topic string
	cause envelope.FloorCause
}

// sinkWatch follows the control topic as a sink does, and reads the sink's books on its target.
type sinkWatch struct {
	*kafka.Follower
	cfg *config.Sink
	// floors has the latest of each kind.
	floors map[floorID]envelope.Version
}

func watchSink(ctx context.Context, cfg *config.Sink, prefix string, log *slog.Logger) (*sinkWatch, error) {
	w := &sinkWatch{cfg: cfg, floors: map[floorID]envelope.Version{}}
	var err error
	w.Follower, err = kafka.Follow(ctx, cfg.Kafka, log, envelope.ControlTopic(prefix), kafka.Whole, w.take)
	return w, err
}

func (w *sinkWatch) take(record *kgo.Record) error {
	if record.Value == nil {
		return nil
	}
	control, err := envelope.ParseControl(record.Value)
	if err != nil {
		return err
	}
	if floor := control.Floor; floor != nil {
		w.floors[floorID{floor.Topic, floor.Cause}] = floor.Version
	}
	return nil
}

// book names one of the sink's own tables.
func (w *sinkWatch) book(name string) string {
	return postgres.Identifier(w.cfg.Bookkeeping) + "." + name
}

// noBooks reports whether a query failed because no sink has run on the target.
func noBooks(err error) bool { return postgres.Code(err) == postgres.UndefinedTable }

// bookedTable is a target as the sink remembers it.
type bookedTable struct {
	ID      int32
	Target  string
	Columns map[string]struct{ Number int }
	Floor   struct{ Commit, Change int64 }
}

// booked returns the targets that are filled from a topic, by schema.table at the source.
// Where several tables share a target, only the first that the sink met is among them.
func (w *sinkWatch) booked(ctx context.Context, conn *pgx.Conn, topic string) (map[string]*bookedTable, error) {
	format, err := bookkeeping.ReadFormat(ctx, conn, w.cfg.Bookkeeping)
	if err != nil || format == 0 {
		return nil, err
	}
	var targets map[string]*bookedTable
	// Of two targets for one table, after a change of the setting, the later counts.
	err = conn.QueryRow(ctx, `SELECT jsonb_object_agg(source_schema || '.' || source_table, json_build_object(
			'ID', id, 'Target', target, 'Columns', columns, 'Floor', json_build_object('Commit', floor_commit, 'Change', floor_change)) ORDER BY id)
		FROM `+w.book("tables")+` WHERE sink = $1 AND topic = $2`, w.cfg.Name, topic).Scan(&targets)
	switch {
	case noBooks(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading the sink's tables in schema %s: %w", w.cfg.Bookkeeping, err)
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
	admin := kadm.NewClient(w.Client)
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

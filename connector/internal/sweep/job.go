package sweep

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/connector/internal/emit"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/registry"
	"github.com/walpost/walpost/internal/retry"
	"github.com/walpost/walpost/offsets"
)

const (
	// A chunk of stale keys is looked up in one query, and holds up the stream for a few milliseconds.
	chunkKeys  = 512
	chunkBytes = 512 << 10
	// chunkTextBytes bounds the values in a chunk's keys, which may be stored as the filter of a backfill.
	chunkTextBytes = 32 << 10
)

// clients are the connections and findings that one sweep leaves to the next, for as long as sweeps are due.
type clients struct {
	kafka *kgo.Client
	conn  *pgx.Conn
	// others holds the states of the other connectors with this topic.prefix, by name.
	others map[string]*offsets.State
}

func (c *clients) close() {
	if c.kafka != nil {
		c.kafka.Close()
	}
	if c.conn != nil {
		postgres.Close(c.conn)
	}
	*c = clients{}
}

// job is one attempt at a sweep. It runs on its own goroutine, and reaches the loop's data only through onLoop.
type job struct {
	sweeper *Sweeper
	cfg     *config.Source
	log     *slog.Logger
	clients *clients
	window  *window

	// stored and progress belong to the loop. The job reads table and sweep, which are copies from its start.
	stored   *offsets.Table
	progress *offsets.Sweep
	table    offsets.Table
	sweep    offsets.Sweep
	systemID string
	// clean holds an offset for each partition, before which an earlier sweep has left no stale key.
	clean []int64

	// These are set when the first stale key is found. Source and keys are nil if the table is gone.
	judge   *judge
	deleter *emit.Deleter
	source  *source
	keys    *keyReader

	chunk chunk
	// unreadable counts the stale keys that are in a format that the connector no longer writes.
	unreadable int64
}

// chunk is stale keys that have yet to be deleted.
type chunk struct {
	stale []*emit.Stale
	// values holds the values of the keys in asked.
	asked            []*emit.Stale
	values           [][]*string
	bytes, textBytes int
}

func (j *job) run(ctx context.Context) error {
	if j.clients.kafka == nil {
		var err error
		if j.clients.kafka, err = kafka.Connect(ctx, j.cfg.Kafka, j.log); err != nil {
			return err
		}
	}
	from, batches := j.sweep.Offset, newBatchReader()
	for number := j.sweep.Partition; int(number) < len(j.sweep.Ends); number, from = number+1, 0 {
		log := &partition{
			client: j.clients.kafka, cut: &j.sweep.Cut, number: number, commit: j.sweeper.commit, batches: batches,
		}
		if int(number) < len(j.clean) {
			from = max(from, j.clean[number])
		}
		for cut := j.sweep.Ends[number]; from < cut; {
			next, err := search(ctx, log, j.window, from, cut, func(record *kgo.Record) error { return j.found(ctx, record) })
			if err == nil {
				err = j.flush(ctx)
			}
			if err == nil {
				err = j.sweeper.onLoop(ctx, func(context.Context) error {
					j.progress.Partition, j.progress.Offset = number, next
					j.sweeper.State.Touch(j.stored)
					return nil
				})
			}
			if err != nil {
				return err
			}
			from = next
		}
	}
	return nil
}

// found takes a record that is the last of its key, and lies before the cut.
func (j *job) found(ctx context.Context, record *kgo.Record) error {
	if j.judge == nil {
		if err := j.prepare(ctx); err != nil {
			return err
		}
	}
	stale, err := j.judge.stale(ctx, record)
	if stale == nil {
		return err
	}
	c := &j.chunk
	if j.keys != nil {
		values, readable, err := j.keys.read(ctx, stale.Key, stale.Exact)
		if err != nil {
			return err
		} else if !readable {
			j.unreadable++ // A consumer that has moved on to the new format would fail on a tombstone in the old.
			return nil
		}
		if values != nil {
			c.asked, c.values = append(c.asked, stale), append(c.values, values)
		}
		for _, value := range values {
			if value != nil {
				c.textBytes += len(*value)
			}
		}
	}
	c.stale, c.bytes = append(c.stale, stale), c.bytes+len(stale.Key)
	if len(c.stale) >= chunkKeys || c.bytes >= chunkBytes || c.textBytes >= chunkTextBytes {
		return j.flush(ctx)
	}
	return nil
}

// prepare sets up what only a sweep that finds something needs.
func (j *job) prepare(ctx context.Context) error {
	neighbours, err := j.findNeighbours(ctx)
	if err != nil {
		return err
	}
	s := j.sweeper
	if j.clients.conn == nil {
		if j.clients.conn, err = postgres.Connect(ctx, s.Database, "sweep"); err != nil {
			return err
		}
	}
	if j.source, err = describeSource(ctx, j.clients.conn, s.Catalog, &j.table); err != nil {
		return err
	}
	if j.source != nil {
		j.source.divided = neighbours.twin && j.source.table.RowFilter != ""
	}
	decoder, err := registry.EventDecoder(j.cfg.Key.Registry, j.cfg.Value.Registry, nil)
	if err != nil {
		return err
	}
	j.judge = &judge{cfg: j.cfg, decoder: decoder, table: &j.table, sweep: &j.sweep, rival: neighbours.rival}
	return s.onLoop(ctx, func(ctx context.Context) (err error) {
		if j.source == nil {
			j.deleter, err = s.Emitter.Deleter(ctx, nil, &j.sweep.Cut)
		} else {
			j.deleter, err = s.Emitter.Deleter(ctx, j.source.table, &j.sweep.Cut)
		}
		if err != nil {
			return err
		}
		j.judge.exclusive = j.deleter.Exclusive()
		if shape := j.deleter.Shape(); shape != nil {
			decoder.Describe(shape)
			j.deleter.CanResend = s.Backfills != nil && j.table.OID != 0 && len(j.source.table.RowKey) > 0
			j.keys = &keyReader{
				decoder: decoder, shape: shape, text: j.cfg.Key.Format == config.String, transformed: len(j.cfg.Transforms) > 0,
			}
		}
		return nil
	})
}

// flush has the loop delete the keys of the chunk.
func (j *job) flush(ctx context.Context) error {
	c := j.chunk
	j.chunk = chunk{}
	if len(c.stale) == 0 {
		return nil
	}
	if len(c.asked) > 0 {
		answers, err := j.source.lookup(ctx, c.values)
		if err != nil {
			return err
		}
		for i, answer := range answers {
			if answer.Values != nil {
				c.asked[i].Row, c.asked[i].InTable = j.source.row(answer.Values), answer.Exists
			}
		}
		if j.source.divided {
			c.stale = slices.DeleteFunc(c.stale, func(stale *emit.Stale) bool { return stale.InTable })
		}
	}
	// A consumer lacks a moved row from its tombstone until a backfill sends it again, so that backfill must not queue.
	mayResend := j.deleter.CanResend && slices.ContainsFunc(c.stale, func(stale *emit.Stale) bool { return stale.InTable })
	for backoff := (retry.Backoff{Min: 10 * time.Millisecond, Max: time.Second}); ; {
		waiting := false
		err := j.sweeper.onLoop(ctx, func(ctx context.Context) error {
			waiting = mayResend && !j.sweeper.Backfills.Idle() || j.resending()
			if waiting {
				return nil
			}
			return j.delete(ctx, c.stale)
		})
		if err != nil || !waiting {
			return err
		}
		if !backoff.Wait(ctx) {
			return ctx.Err()
		}
	}
}

// resending reports whether the backfill of the last chunk is unfinished. The state has room for only a few of those.
func (j *job) resending() bool {
	return slices.ContainsFunc(j.stored.Backfills, func(b *offsets.Backfill) bool { return b.Signal == offsets.MovedRead })
}

// delete runs on the loop, so the stream publishes nothing between the look at a key and its delete.
func (j *job) delete(ctx context.Context, keys []*emit.Stale) error {
	s := j.sweeper
	var displaced []tuple.Row
	// The backfill commits with the tombstones that call for it.
	record := func() {
		s.observed = len(s.records()) // A key that is stale in two partitions is not republished by its first delete.
		s.State.Touch(j.stored)
		if len(displaced) > 0 && j.deleter.CanResend {
			filter := j.source.key.AnyOf(displaced)
			s.Backfills.Add(j.stored, offsets.Backfill{Reading: offsets.Reading{Signal: offsets.MovedRead}, Filter: filter})
		}
		displaced = nil
	}
	s.observe()
	defer record()
	for _, stale := range keys {
		if s.Emitter.Full() {
			record()
			if err := s.Emitter.Ship(ctx); err != nil {
				return err
			}
		}
		stale.Republished = j.window.republished(stale.Key)
		outcome, err := j.deleter.Delete(ctx, stale)
		if err != nil {
			return err
		}
		if outcome != emit.Kept {
			j.progress.Deleted++
		}
		if outcome == emit.Displaced {
			displaced = append(displaced, stale.Row)
		}
	}
	return nil
}

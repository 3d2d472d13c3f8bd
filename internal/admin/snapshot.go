package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/progress"
	"github.com/walpost/walpost/offsets"
	"github.com/walpost/walpost/signal"
)

// Snapshot sends an execute-snapshot signal, and follows it in the connector's offsets topic until each of its tables
// has an outcome. It gives up if the connector has not picked the signal up after patience.
func Snapshot(ctx context.Context, cfg *config.Source, log *slog.Logger, sig signal.Signal, patience time.Duration) ([]offsets.Outcome, error) {
	state, end, err := offsets.Load(ctx, cfg, log)
	if err != nil {
		return nil, err
	} else if state.Status != offsets.Running || state.Slot == "" {
		return nil, fmt.Errorf("connector %s is not streaming; start it with `walpost connect` first", cfg.Name)
	}
	topic := offsets.Topic(cfg.Topics.Prefix)
	client, err := kafka.Connect(ctx, cfg.Consumer, log, kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(end)}}))
	if err != nil {
		return nil, err
	}
	defer client.Close()

	sig.ID, sig.Type = uuid.NewString(), signal.ExecuteSnapshot
	if err := send(ctx, cfg, log, sig); err != nil {
		return nil, err
	}
	f := &follower{log: log, signal: sig.ID}
	defer func() { f.meter.Close() }()
	pickUp, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		wait := ctx
		if !f.pickedUp {
			wait = pickUp
		}
		fetches := client.PollFetches(wait)
		for record := range fetches.RecordsAll() {
			if whole, err := state.Apply(record.Key, record.Value); err != nil {
				return nil, fmt.Errorf("cannot use the record at offset %d of topic %s: %w", record.Offset, topic, err)
			} else if whole && f.observe(state) {
				return f.outcomes, nil
			}
		}
		switch err := fetches.Err(); {
		case ctx.Err() != nil:
			log.Info("no longer following the signal; the connector goes on with it", "signal", sig.ID)
			return nil, ctx.Err()
		case errors.Is(err, context.DeadlineExceeded):
			return nil, fmt.Errorf("signal %s was not picked up within %s: the connector is stopped, or is far behind. It will act on the signal when it gets there", sig.ID, patience)
		case err != nil:
			return nil, fmt.Errorf("reading topic %s: %w", topic, err)
		}
	}
}

// follower picks one signal's progress out of a connector's states.
type follower struct {
	log      *slog.Logger
	signal   string
	pickedUp bool
	paused   bool
	outcomes []offsets.Outcome

	// meter shows table, of which it has counted rows.
	meter *progress.Meter
	table string
	rows  int64
}

// observe reports whether the signal is done.
func (f *follower) observe(state *offsets.State) bool {
	for _, outcome := range state.Signals.Outcomes {
		if outcome.Signal == f.signal && !slices.Contains(f.outcomes, outcome) {
			f.outcomes = append(f.outcomes, outcome)
		}
	}
	waiting := 0
	for table := range state.All() {
		for _, reading := range table.Readings() {
			if reading.Signal == f.signal {
				waiting++
				f.show(table.String(), reading)
			}
		}
	}
	if !f.pickedUp && waiting+len(f.outcomes) > 0 {
		f.pickedUp = true
		f.log.Info("the connector has picked up the signal", "signal", f.signal)
	}
	if state.Signals.Paused && !f.paused && waiting > 0 {
		f.log.Warn("backfills are paused until a resume-snapshot signal")
	}
	f.paused = state.Signals.Paused && waiting > 0
	return f.pickedUp && waiting == 0
}

func (f *follower) show(table string, reading *offsets.Reading) {
	if reading.Rows == 0 {
		return
	}
	if table != f.table || reading.Rows < f.rows {
		f.meter.Close()
		f.meter, f.table, f.rows = progress.Start(f.log, "snapshot", table, reading.Rows, reading.Total), table, reading.Rows
	}
	f.meter.Add(reading.Rows - f.rows)
	f.rows = reading.Rows
}

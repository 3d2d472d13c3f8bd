package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
)

// Status is what a pipeline's servers say of it.
type Status struct {
	// Connector is nil for a file with only sinks.
	Connector  *ConnectorStatus `json:"connector"`
	Sinks      []*SinkStatus    `json:"sinks"`
	OtherSlots []OtherSlot      `json:"otherSlots"`
	// Problems are servers that could not be asked, and faults that will not pass by themselves.
	Problems []string `json:"problems"`
}

// State is what a connector is doing.
type State string

// The states.
const (
	Unknown      State = "unknown"
	Stopped      State = "stopped"
	Starting     State = "starting"
	Snapshotting State = "snapshotting"
	Streaming    State = "streaming"
	// Foreign means that something other than walpost reads the slot, such as Debezium.
	Foreign State = "foreign"
)

// ConnectorStatus is the connector's part of a [Status].
type ConnectorStatus struct {
	Name     string  `json:"name"`
	State    State   `json:"state"`
	Leader   *Holder `json:"leader"`
	Standbys int     `json:"standbys"`
	// Slot is nil if it does not exist, or the server could not be asked.
	Slot *Slot `json:"slot"`
	// Offset is "none", or the stored offset's status. It is empty if Kafka could not be asked.
	Offset   offsets.Status    `json:"offset,omitempty"`
	Position *offsets.Position `json:"position"`
	// LagSeconds is the longest that a committed change can have been waiting to be published. It is nil if that is unknown.
	LagSeconds *float64  `json:"lagSeconds"`
	Snapshots  []Reading `json:"snapshots"`
	// Warnings name the tables whose copies need attention although their changes arrive.
	Warnings []string `json:"warnings"`
}

// Reading is an unfinished snapshot, backfill or sweep of one table.
type Reading struct {
	Table string `json:"table"`
	// Kind is "snapshot", "backfill" or "sweep". The Rows of a sweep are the stale keys that it has deleted.
	Kind   string `json:"kind"`
	Paused bool   `json:"paused"`
	Rows   int64  `json:"rows"`
	// Total is the planner's estimate, and zero until the reading has begun.
	Total int64 `json:"estimatedRows"`
}

// Readings lists a connector's unfinished snapshots, backfills and sweeps.
func Readings(state *offsets.State) []Reading {
	readings := []Reading{}
	for _, table := range state.Tables() {
		for i, r := range table.Readings() {
			reading := Reading{Table: table.String(), Kind: "snapshot", Rows: r.Rows, Total: max(r.Total, r.Rows)}
			if i >= len(table.Snapshots) {
				reading.Kind, reading.Paused = "backfill", state.Signals.Paused
			}
			readings = append(readings, reading)
		}
		if table.Sweep != nil {
			readings = append(readings, Reading{Table: table.String(), Kind: "sweep", Rows: table.Sweep.Deleted})
		}
	}
	return readings
}

// OtherSlot is a slot on the same server that is not the connector's.
type OtherSlot struct {
	*Slot
	// LikelyOrphan is set if nothing reads it, and it is no standby's copy of a failover slot.
	LikelyOrphan bool `json:"likelyOrphan"`
}

// Survey asks the servers side by side, so that one that is down costs only its own part. It changes nothing,
// and needs no running walpost.
func Survey(ctx context.Context, pipeline *config.Pipeline, log *slog.Logger) *Status {
	status := &Status{Sinks: []*SinkStatus{}, OtherSlots: []OtherSlot{}, Problems: []string{}}
	const limit = 90 * time.Second
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	errs := make([]error, 1+len(pipeline.Sinks))
	var all sync.WaitGroup
	if pipeline.Source != nil {
		all.Go(func() { errs[0] = status.surveyConnector(ctx, pipeline.Source, log) })
	}
	for i, cfg := range pipeline.Sinks {
		found := &SinkStatus{Name: cfg.Name, Topics: []TopicLag{}}
		status.Sinks = append(status.Sinks, found)
		all.Go(func() {
			_, errs[1+i] = withSink(ctx, cfg, log, func(s *sink) (any, error) { return nil, s.survey(ctx, found) })
		})
	}
	all.Wait()
	for _, err := range errs {
		status.problem(err)
	}
	return status
}

// problem lists what went wrong, but a server that several parts share only once.
func (s *Status) problem(err error) {
	if err == nil {
		return
	}
	if text := kafka.WithGrant(err).Error(); !slices.Contains(s.Problems, text) {
		s.Problems = append(s.Problems, text)
	}
}

func (s *Status) surveyConnector(ctx context.Context, cfg *config.Source, log *slog.Logger) error {
	c := &ConnectorStatus{Name: cfg.Name, State: Unknown, Snapshots: []Reading{}, Warnings: []string{}}
	s.Connector = c
	server, serverErr := c.surveyServer(ctx, cfg)
	if s.problem(serverErr); server != nil {
		for _, slot := range server.Slots {
			if slot != c.Slot {
				s.OtherSlots = append(s.OtherSlots, OtherSlot{slot, slot.Reader == nil && !slot.Synced && !slot.Temporary})
			}
		}
	}
	state, _, err := readStates(ctx, cfg, log)
	if err != nil {
		return err
	}
	if c.Offset, c.Snapshots = state.Status, Readings(state); state.Status == "" {
		c.Offset = "none"
	}
	s.listWarnings(state)
	streams := state.Status == offsets.Running && state.Slot != ""
	if streams {
		c.Position = &state.Position
	}
	if c.Leader != nil && slices.ContainsFunc(c.Snapshots, func(r Reading) bool { return r.Kind == "snapshot" }) {
		c.State = Snapshotting
	}
	if streams && state.Gap != "" {
		s.problem(errors.New(state.Gap))
	}
	if streams && server != nil {
		s.problem(c.lostSlot(cfg, state))
	}
	if streams && c.LagSeconds == nil {
		c.LagSeconds, err = canaryAge(ctx, cfg, log)
	}
	return err
}

// listWarnings adds what the connector has stored about its tables.
func (s *Status) listWarnings(state *offsets.State) {
	for _, table := range state.Tables() {
		for _, subject := range slices.Sorted(maps.Keys(table.Warnings)) {
			warning, list := table.Warnings[subject], &s.Connector.Warnings
			if warning.Problem {
				list = &s.Problems
			}
			*list = append(*list, fmt.Sprintf("table %s: %s", table, warning.Text))
		}
	}
}

func (c *ConnectorStatus) surveyServer(ctx context.Context, cfg *config.Source) (*server, error) {
	conn, err := postgres.Connect(ctx, cfg.Database, "status")
	if err != nil {
		return nil, err
	}
	defer postgres.Close(conn)
	server, err := look(ctx, conn, cfg.Slot.Name)
	if err != nil {
		return nil, err
	}
	c.Leader, c.Standbys = server.Leader, server.Standbys
	if slot := server.slot(cfg.Slot.Name); slot != nil && slot.Database == cfg.Database.Name {
		c.Slot = slot
	}
	switch read := c.Slot != nil && c.Slot.Reader != nil; {
	case read && c.Leader != nil && c.Slot.Reader.PID == c.Leader.PID:
		c.State = Streaming
		c.LagSeconds, err = timeToConfirm(ctx, conn, c.Slot, server.End)
	case read:
		c.State = Foreign
		if c.Leader != nil { // It has the lock, and waits for the slot.
			c.Leader, c.Standbys = nil, c.Standbys+1
		}
	case c.Leader != nil:
		c.State = Starting
	default:
		c.State = Stopped
	}
	return server, err
}

// timeToConfirm measures how long the slot takes to pass the present end of the log, if that is soon.
func timeToConfirm(ctx context.Context, conn *pgx.Conn, slot *Slot, end offsets.LSN) (*float64, error) {
	const limit = 2 * time.Second
	for begun := time.Now(); time.Since(begun) < limit; {
		var passed bool
		err := conn.QueryRow(ctx, "SELECT coalesce(bool_or(confirmed_flush_lsn >= $2::text::pg_lsn), false) FROM pg_replication_slots WHERE slot_name = $1",
			slot.Name, end.String()).Scan(&passed)
		if err != nil || passed {
			return seconds(time.Since(begun)), err
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func seconds(d time.Duration) *float64 { return new(max(d, 0).Round(time.Millisecond).Seconds()) }

// canaryAge returns how old the connector's last canary is: all that was committed before it is in Kafka.
func canaryAge(ctx context.Context, cfg *config.Source, log *slog.Logger) (*float64, error) {
	const tail = 4096
	var age *float64
	err := readControl(ctx, cfg, log, tail, func(control envelope.Control) {
		if canary := control.Canary; canary != nil && canary.Connector == cfg.Name {
			if age = seconds(time.Since(canary.Time)); canary.Final {
				age = nil
			}
		}
	})
	if errors.Is(err, kerr.TopicAuthorizationFailed) { // The connector itself only writes that topic.
		return nil, nil
	}
	return age, err
}

// lostSlot says why a connector with a position cannot go on from it, if its slot is the cause.
func (c *ConnectorStatus) lostSlot(cfg *config.Source, state *offsets.State) error {
	slot, cure := c.Slot, "Run `walpost offsets FILE reset` and start the connector, which takes a new snapshot"
	switch cfg.Snapshot.Mode {
	case config.SnapshotWhenNeeded:
		cure = "Under snapshot.mode=when_needed the connector takes a new snapshot"
	case config.SnapshotNoData: // A reset would take no snapshot.
		cure = "Start the connector once with snapshot.mode=when_needed, which takes a new snapshot"
	default:
	}
	switch {
	case state.Slot != cfg.Slot.Name:
		return fmt.Errorf("the stored position is in slot %s, and slot.name is now %s. Change slot.name back", state.Slot, cfg.Slot.Name)
	case slot == nil:
		return fmt.Errorf("slot %s does not exist in database %s, so the changes since %s cannot be streamed. If this is the right server: %s",
			cfg.Slot.Name, cfg.Database.Name, state.Position.Commit, cure)
	case slot.Invalid != "":
		return fmt.Errorf("the server has invalidated slot %s (%s), so the changes since %s cannot be streamed. %s", slot.Name, slot.Invalid, state.Position.Commit, cure)
	case c.State == Stopped && cfg.Slot.Mismatch == "" && slot.Confirmed > state.Position.Commit:
		return fmt.Errorf("slot %s is confirmed up to %s, beyond the stored position %s: it was made anew, advanced or read by something else. "+
			"%s; `walpost offsets FILE set slot` goes on without the changes in between", slot.Name, slot.Confirmed, state.Position.Commit, cure)
	}
	return nil
}

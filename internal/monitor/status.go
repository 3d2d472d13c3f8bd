package monitor

import (
	"fmt"
	"strings"
	"time"
)

// Kind says which side of Kafka a task is on.
type Kind string

// The kinds of task.
const (
	Connector Kind = "connector"
	Sink      Kind = "sink"
)

// State is what a task is doing, in one word.
type State string

// The states.
const (
	Starting State = "starting"
	// Standby is a connector that waits for the slot, or a sink whose partitions are all with other copies.
	Standby      State = "standby"
	Snapshotting State = "snapshotting"
	Streaming    State = "streaming"
	// Rebuilding is a sink that applies changes, but may lack some until a table has been read again.
	Rebuilding State = "rebuilding"
	// Retrying follows a fault that may pass, until there is progress again or patience runs out.
	Retrying State = "retrying"
	Stalled  State = "stalled"
	Failed   State = "failed"
	// Stopped is a task that was told to stop, or that has done all its work.
	Stopped State = "stopped"
)

var states = []State{Starting, Standby, Snapshotting, Streaming, Rebuilding, Retrying, Stalled, Failed, Stopped}

// Stage is the part of the pipeline that holds a task up.
type Stage string

// The stages.
const (
	// StageStart is all that comes before the first record: connecting, making the slot, reading the position.
	StageStart Stage = "start"
	// StageSource is the source database and its replication stream.
	StageSource Stage = "source"
	// StageEncode is turning changes into records, with the look-ups in the source that this needs.
	StageEncode   Stage = "encode"
	StageSnapshot Stage = "snapshot"
	StageBackfill Stage = "backfill"
	StageRegistry Stage = "registry"
	StageKafka    Stage = "kafka"
	// StageTarget is a sink's database.
	StageTarget Stage = "target"
	// StageTable is a table of the target that must be altered before it can take more,
	// or a captured table whose changes do not arrive.
	StageTable Stage = "table"
)

var stages = map[Kind][]Stage{
	Connector: {StageStart, StageSource, StageEncode, StageSnapshot, StageBackfill, StageRegistry, StageKafka, StageTable},
	Sink:      {StageStart, StageKafka, StageRegistry, StageTarget, StageTable},
}

// Status is how a task is doing at one moment.
type Status struct {
	Kind  Kind
	Name  string
	State State
	// Stage is set while the task is [Retrying] or [Stalled], and For is then how long it has made no progress.
	Stage Stage
	For   time.Duration
	// Detail says what it waits for, or why it failed.
	Detail string
	// Unfollowed names the captured tables whose changes do not arrive, while those of the others do.
	Unfollowed string
	// NeedsRestart is set if the task will not recover by itself, but may well after a restart.
	NeedsRestart bool
}

// Ready reports whether the task is doing what it should. One that is retrying still has the benefit of the doubt.
func (s Status) Ready() bool {
	return s.State != Starting && s.State != Rebuilding && s.State != Stalled && s.State != Failed && s.Unfollowed == ""
}

// String is one line, such as "connector orders: stalled at kafka for 35s: committing a transaction".
func (s Status) String() string {
	line := fmt.Sprintf("%s %s: %s", s.Kind, s.Name, s.State)
	if s.Stage != "" {
		line += fmt.Sprintf(" at %s for %s", s.Stage, s.For.Round(time.Second))
	}
	if s.Detail != "" {
		line += ": " + s.Detail
	}
	if s.Unfollowed != "" {
		line += "; cannot follow " + s.Unfollowed
	}
	return strings.Join(strings.Fields(line), " ")
}

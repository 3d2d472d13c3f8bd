package config

import (
	"time"

	"github.com/walpost/walpost/envelope"
)

// Source is the settings of one connector, with every default filled in.
type Source struct {
	Name string
	// Kafka is for producing. Admin, for creating topics, and Consumer, for reading offsets, differ from it only
	// where admin.* or consumer.* properties say so.
	Kafka, Admin, Consumer Kafka
	Database               Database
	Slot                   Slot
	Publication            Publication
	Capture                Capture
	Events                 Events
	Values                 Values
	Topics                 Topics
	Key, Value             Converter
	Transforms             []Transform
	Reselects              []Reselect
	Heartbeat              Heartbeat
	Snapshot               Snapshot
	Signals                Signals
	Retry                  Retry
	// Canary is the time between canaries, or zero if there are none.
	Canary time.Duration
	// BesideSinks is set if the process also runs sinks, which end when the connector fails.
	BesideSinks bool
}

// Slot is the replication slot and how it is read.
type Slot struct {
	Name       string
	Failover   bool
	DropOnStop bool
	// StreamParams are further options for pgoutput.
	StreamParams   map[string]string
	StatusInterval time.Duration
	// Confirm is false under lsn.flush.mode=manual.
	Confirm bool
	// DriverFlush is set under lsn.flush.mode=connector_and_driver, under which Debezium lets the slot pass its offset.
	DriverFlush bool
	Mismatch    MismatchStrategy
}

// MismatchStrategy is offset.mismatch.strategy. It is empty when that is not set.
type MismatchStrategy string

// The values of offset.mismatch.strategy.
const (
	NoValidation    MismatchStrategy = "no_validation"
	TrustOffset     MismatchStrategy = "trust_offset"
	TrustSlot       MismatchStrategy = "trust_slot"
	TrustGreaterLSN MismatchStrategy = "trust_greater_lsn"
)

// Events says which records a change becomes.
type Events struct {
	Skipped             map[envelope.Op]bool
	Tombstones          bool
	SkipUnchanged       bool // skip.messages.without.change
	TransactionMetadata bool
	ContextHeaders      bool // extended.headers.enabled
	Unavailable         UnavailableMode
	// SkipFailed drops, with a warning, a change that cannot be encoded (event.processing.failure.handling.mode).
	SkipFailed bool
	// DeadLetters, if it is not empty, is the topic that gets such a change instead.
	DeadLetters string
	// DeadLettersReplicas is -1 to leave that topic's replicas to topic.creation.*.
	DeadLettersReplicas int16
}

// UnavailableMode is unavailable.value.handling.mode.
type UnavailableMode string

// The values of unavailable.value.handling.mode.
const (
	UnavailableAuto        UnavailableMode = "auto"
	UnavailableReselect    UnavailableMode = "reselect"
	UnavailablePlaceholder UnavailableMode = "placeholder"
)

// Heartbeat is off while Interval is zero.
type Heartbeat struct {
	Interval time.Duration
	Query    string
}

// Snapshot says when and how whole tables are read.
type Snapshot struct {
	Mode    SnapshotMode
	Threads int
	// Tables is snapshot.include.collection.list.
	Tables Patterns
	// Overrides maps schema.table to the SELECT that reads it.
	Overrides map[string]string
}

// Includes applies snapshot.include.collection.list.
func (s *Snapshot) Includes(schema, table string) (bool, error) {
	return Filter{Include: s.Tables}.Allows(schema + "." + table)
}

// ReadsUnasked reports whether a table's existing rows are published without a signal that asks for them.
func (s *Source) ReadsUnasked(schema, table string) (bool, error) {
	if s.Snapshot.Mode == SnapshotNoData || s.Signals.IsTable(schema, table) {
		return false, nil
	}
	return s.Snapshot.Includes(schema, table)
}

// SnapshotMode is snapshot.mode, with its older spellings resolved.
type SnapshotMode string

// The values of snapshot.mode.
const (
	SnapshotInitial     SnapshotMode = "initial"
	SnapshotAlways      SnapshotMode = "always"
	SnapshotInitialOnly SnapshotMode = "initial_only"
	SnapshotNoData      SnapshotMode = "no_data"
	SnapshotWhenNeeded  SnapshotMode = "when_needed"
)

// Signals says where signals come from, and how the backfills that they ask for run.
type Signals struct {
	// Schema and Table name the signal table. They are empty if there is none.
	Schema, Table string
	// FromTable is set if the source channel is enabled.
	FromTable bool
	// Topic is the Kafka signal topic, and Kafka its cluster. Topic is empty unless that channel is enabled.
	Topic string
	// Group is the consumer group under which Debezium reads that topic.
	Group string
	Kafka Kafka

	ChunkSize int
	// RowsPerSecond is incremental.snapshot.max.rows.per.second; zero is no limit.
	RowsPerSecond int
	// DeleteWatermarks is set under the insert_delete strategy.
	DeleteWatermarks bool
	ReadOnly         bool
	// LogNotifications is set if the log notification channel is enabled.
	LogNotifications bool
}

// IsTable reports whether a table is the signal table.
func (s *Signals) IsTable(schema, table string) bool { return schema == s.Schema && table == s.Table }

// Retry says how a connector that has once been running meets a passing fault.
type Retry struct {
	// Max is how many attempts in a row may fail; negative is no limit.
	Max int
	// MaxWait caps the back-off between attempts.
	MaxWait time.Duration
}

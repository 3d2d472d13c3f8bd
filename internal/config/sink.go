package config

import "time"

// Sink is the settings of one PostgreSQL sink, with every default filled in.
type Sink struct {
	// Name owns the positions stored in the target.
	Name string
	// Group is the consumer group: the name, unless the sink carries on from a JDBC sink.
	Group string
	// Inherit starts a partition without a stored position where a JDBC sink left it in the group.
	Inherit  bool
	Kafka    Kafka
	Database Database
	// Reads reports whether the sink takes changes from a topic. It never does from DeadLetters, TransactionTopic or an internal one.
	Reads func(topic string) (bool, error)
	// TransactionTopic is set under consistency=transaction.
	TransactionTopic string
	// KeyRegistry and ValueRegistry are nil unless that part of a record is in Avro.
	KeyRegistry, ValueRegistry *Registry
	// Values is how Debezium was told to write values. Only the modes of decimals, times, intervals
	// and bytes and the placeholder are set, and they count only where the topic itself does not say.
	Values Values

	Defaults SinkTable
	// Tables has the settings of single source tables, by schema.table.
	Tables map[string]SinkTable
	// NameFormat is the name of a target, with ${topic}, ${source.schema} and the like in it.
	NameFormat string
	// FoldNames puts the names of tables and columns in lower case, as a JDBC sink does that quotes none.
	FoldNames bool
	// Evolve allows the sink to create and alter target tables.
	Evolve bool
	// AllowConstraints accepts a target with foreign or further unique keys, outside transaction consistency.
	AllowConstraints bool
	// Bookkeeping is the schema of the sink's own tables.
	Bookkeeping string

	// DeadLetters is the topic for poison records. While it is empty, such a record stops the sink.
	DeadLetters         string
	DeadLettersReplicas int16
	// SessionTimeout is how long a silent copy keeps its partitions.
	SessionTimeout time.Duration
	Retry          Retry
}

// The columns that a sink adds to a target.
const (
	DeletedColumn = "__deleted"
	CommitColumn  = "__version_commit"
	ChangeColumn  = "__version_change"
)

// SinkTable says how the changes of one source table are written.
type SinkTable struct {
	// Target is table or schema.table, as in SQL. It is empty where NameFormat decides.
	Target string
	// Key names the columns that identify a row. It is empty where the record's key does.
	Key      []string
	Write    WriteMode
	Delete   DeleteMode
	Truncate TruncateMode
}

// Table returns the settings for a source table.
func (s *Sink) Table(schema, name string) SinkTable {
	if table, ok := s.Tables[schema+"."+name]; ok {
		return table
	}
	return s.Defaults
}

// WriteMode is write.mode.
type WriteMode string

// The values of write.mode.
const (
	WriteUpsert           WriteMode = "upsert"
	WriteAppend           WriteMode = "append"
	WriteAppendIdempotent WriteMode = "append-idempotent"
)

// DeleteMode is delete.mode.
type DeleteMode string

// The values of delete.mode.
const (
	DeleteSoft   DeleteMode = "soft"
	DeleteHard   DeleteMode = "hard"
	DeleteIgnore DeleteMode = "ignore"
)

// TruncateMode is truncate.mode.
type TruncateMode string

// The values of truncate.mode.
const (
	TruncateFail   TruncateMode = "fail"
	TruncateApply  TruncateMode = "apply"
	TruncateIgnore TruncateMode = "ignore"
)

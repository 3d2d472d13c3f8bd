package config

import (
	"time"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/datepattern"
)

// Transform is one link of the chain that the property transforms lists.
type Transform struct {
	// Alias is the user's name for it, and Class the simple name of its Java class, such as MaskField$Value.
	Alias, Class string
	// OnKey is set for the $Key form of a class that has one.
	OnKey bool
	// NullAsDefault is its replace.null.with.default. Unless that is set, it follows the converter's.
	NullAsDefault bool
	// When is nil for a transform that applies to every record.
	When      *Predicate
	Operation Operation
}

// String names the transform in a message.
func (t *Transform) String() string { return "transform " + t.Alias + " (" + t.Class + ")" }

// Predicate picks the records that a transform applies to. If neither Topic nor Header is set, it is RecordIsTombstone.
type Predicate struct {
	Topic  *Pattern
	Header string
	Negate bool
}

// Operation is what a transform does: one of the types below, which are named after the Java classes.
type Operation any

// ExtractNewRecordState replaces an envelope by its row.
type ExtractNewRecordState struct {
	Deletes         DeleteHandling
	KeepTombstones  bool
	Fields, Headers []EnvelopeField
	RouteBy         string
	// Drop is nil unless drop.fields.header.name is set.
	Drop *DroppedFields
}

// DroppedFields has [ExtractNewRecordState] leave out the fields that a header lists.
type DroppedFields struct {
	Header                string
	FromKey, OnlyOptional bool
}

// DeleteHandling is what [ExtractNewRecordState] makes of a delete.
type DeleteHandling int

// The ways of handling a delete.
const (
	DropDeletes DeleteHandling = iota
	// DeleteToNull keeps the row's schema, so JsonConverter writes the text null.
	DeleteToNull
	DeleteToTombstone
	// RewriteDeletes sends the old row, and gives every row the field __deleted.
	RewriteDeletes
)

// EnvelopeField is an entry of add.fields or add.headers. Struct is empty for a field of the envelope itself.
type EnvelopeField struct{ Struct, Name, As string }

// EventRouter turns the rows of an outbox table into events.
type EventRouter struct {
	// These name columns. The last two may be empty.
	ID, Key, Payload, RouteBy, Timestamp, SchemaVersion string

	Route         *Rewrite
	Additional    []Placement
	IgnoreMissing bool
	// OnUpdate is table.op.invalid.behavior: warn, error or fatal.
	OnUpdate         string
	EmptyIsTombstone bool
	// Expansion is nil unless table.expand.json.payload is set.
	Expansion *Expansion
}

// Placement puts a column of the outbox somewhere in its record, under the name As.
type Placement struct {
	Column, As string
	Place      OutboxPlace
}

// OutboxPlace is where a [Placement] puts its column.
type OutboxPlace string

// The places.
const (
	InHeader    OutboxPlace = "header"
	InEnvelope  OutboxPlace = "envelope"
	AsPartition OutboxPlace = "partition"
)

// Expansion says how a JSON payload becomes a struct.
type Expansion struct {
	KeepNulls, KeepEmptyArrays bool
	FieldNames                 Adjustment
}

// LogicalRouter is ToLogicalTopicRouter and ByLogicalTableRouter.
type LogicalRouter struct {
	Topic *Rewrite
	// KeyField is the field that is added to the key, or empty. Identifier, if set, makes its value of the old topic.
	KeyField    string
	Identifier  *Rewrite
	SchemaNames Adjustment
}

// RegexRouter changes the topic.
type RegexRouter struct{ Topic *Rewrite }

// DropRecord is Kafka's Filter.
type DropRecord struct{}

// ReplaceField leaves fields out, and renames them.
type ReplaceField struct {
	Include, Exclude []string
	Renames          map[string]string
}

// FieldPath leads to a field through the structs around it. Text is how the user wrote it.
type FieldPath struct {
	Text  string
	Steps []string
}

// ExtractField replaces a struct by one of its fields.
type ExtractField struct{ Field FieldPath }

// ValueToKey makes a key of fields of the value.
type ValueToKey struct{ Fields []FieldPath }

// HoistField wraps a key or value in a struct.
type HoistField struct{ Field string }

// MaskField replaces the values of fields by Replacement, or by zero if that is empty.
type MaskField struct {
	Fields      []string
	Replacement string
}

// InsertField adds the fields that have a name.
type InsertField struct {
	Topic, Partition, Timestamp, Static NewField
	StaticValue                         string
}

// NewField is a field that [InsertField] adds.
type NewField struct {
	Name     string
	Required bool
}

// Cast changes the types of fields or, if Whole is set, of the key or value itself.
type Cast struct {
	Fields map[string]envelope.Type
	Whole  envelope.Type
}

// TimestampConverter changes the form of a field or, if Field is empty, of the key or value itself.
type TimestampConverter struct {
	Field  string
	Target TimestampForm
	Format *datepattern.Pattern // nil if none is given
	// Unit is unix.precision.
	Unit time.Duration
}

// TimestampForm is a value of target.type.
type TimestampForm string

// The forms of a timestamp. The last three are Kafka Connect's logical types.
const (
	AsString    TimestampForm = "string"
	AsUnix      TimestampForm = "unix"
	AsDate      TimestampForm = "Date"
	AsTime      TimestampForm = "Time"
	AsTimestamp TimestampForm = "Timestamp"
)

// Flatten gives the fields of nested structs to the outermost.
type Flatten struct{ Delimiter string }

// SetSchemaMetadata sets what is not empty or zero.
type SetSchemaMetadata struct {
	Name    string
	Version int
}

// InsertHeader appends a header.
type InsertHeader struct{ Name, Literal string }

// DropHeaders removes headers.
type DropHeaders struct{ Names []string }

// Reselect is Debezium's ReselectColumnsPostProcessor.
type Reselect struct {
	// Columns is matched against schema.table:column.
	Columns            Filter
	Unavailable, Nulls bool
	// ByEventKey finds the rows of a table without a primary key by their record key.
	ByEventKey bool
	// MustFind makes a row that is gone an error.
	MustFind bool
}

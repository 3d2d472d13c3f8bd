package config

// Values says how column values are represented. The zero value of each mode is not valid: defaults are filled in.
type Values struct {
	Decimal DecimalMode
	Time    TimeMode
	Binary  BinaryMode
	// IntervalAsString is interval.handling.mode=string, and HstoreAsMap hstore.handling.mode=map.
	IntervalAsString, HstoreAsMap bool
	// MoneyDigits is money.fraction.digits.
	MoneyDigits int
	// IncludeUnknown is include.unknown.datatypes.
	IncludeUnknown bool
	// Placeholder is unavailable.value.placeholder, decoded if it was given as hex.
	Placeholder []byte
	// OnFailure is event.converting.failure.handling.mode.
	OnFailure FailureMode
	// SchemaNames and FieldNames are schema.name.adjustment.mode and field.name.adjustment.mode.
	SchemaNames, FieldNames Adjustment

	// Truncations and Masks are the column.truncate.to.N.chars and column.mask.with.N.chars properties.
	Truncations, Masks []LengthRule
	Hashes             []HashRule
	// Hiding holds the patterns of those three kinds of rule, by property. A hash property is named without its salt.
	Hiding map[string]Patterns
	// PropagateColumns is column.propagate.source.type, and PropagateTypes datatype.propagate.source.type.
	// Each is nil if it is not set.
	PropagateColumns, PropagateTypes Matcher
	// Keys is message.key.columns, in the order given.
	Keys []KeyRule
	// PublishHiddenKeys is message.key.hidden.columns=publish.
	PublishHiddenKeys bool
}

// Matcher reports whether a list of regular expressions matches a whole name, ignoring case.
type Matcher func(name string) (bool, error)

// LengthRule applies a length to the columns whose schema.table.column matches.
type LengthRule struct {
	Columns Matcher
	Length  int
}

// HashRule is a column.mask.hash property.
type HashRule struct {
	Columns Matcher
	// Algorithm is Java's name for it in upper case: MD5, SHA-1, SHA-224, SHA-256, SHA-384, SHA-512,
	// SHA-512/224, SHA-512/256, SHA3-224, SHA3-256, SHA3-384 or SHA3-512.
	Algorithm string
	Salt      Secret
	// V2 is set for column.mask.hash.v2.
	V2 bool
}

// KeyRule is one table:columns entry of message.key.columns.
type KeyRule struct {
	// Table matches schema.table.
	Table Matcher
	// Columns has a matcher of bare column names for each listed column, in order.
	Columns []Matcher
}

// DecimalMode is decimal.handling.mode.
type DecimalMode string

// The values of decimal.handling.mode.
const (
	DecimalPrecise DecimalMode = "precise"
	DecimalDouble  DecimalMode = "double"
	DecimalString  DecimalMode = "string"
)

// TimeMode is time.precision.mode.
type TimeMode string

// The values of time.precision.mode.
const (
	TimeAdaptive             TimeMode = "adaptive"
	TimeAdaptiveMicroseconds TimeMode = "adaptive_time_microseconds"
	TimeConnect              TimeMode = "connect"
	TimeISOString            TimeMode = "isostring"
	TimeMicroseconds         TimeMode = "microseconds"
	TimeNanoseconds          TimeMode = "nanoseconds"
	TimeStructured           TimeMode = "structured"
)

// BinaryMode is binary.handling.mode.
type BinaryMode string

// The values of binary.handling.mode.
const (
	BinaryBytes     BinaryMode = "bytes"
	BinaryBase64    BinaryMode = "base64"
	BinaryBase64URL BinaryMode = "base64-url-safe"
	BinaryHex       BinaryMode = "hex"
)

// FailureMode says what becomes of a value that its field cannot hold.
type FailureMode string

// The values of event.converting.failure.handling.mode.
const (
	FailureFail FailureMode = "fail"
	FailureWarn FailureMode = "warn"
	FailureSkip FailureMode = "skip"
)

// Adjustment is a way of making names acceptable to Avro.
type Adjustment string

// The values of schema.name.adjustment.mode and field.name.adjustment.mode.
const (
	AdjustNone        Adjustment = "none"
	AdjustAvro        Adjustment = "avro"
	AdjustAvroUnicode Adjustment = "avro_unicode"
)

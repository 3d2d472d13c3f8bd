package envelope

// Type is one of Kafka Connect's data types, under the name that its JSON schemas use.
type Type string

// Kafka Connect's data types.
const (
	Boolean Type = "boolean"
	Int8    Type = "int8"
	Int16   Type = "int16"
	Int32   Type = "int32"
	Int64   Type = "int64"
	Float32 Type = "float"
	Float64 Type = "double"
	String  Type = "string"
	Bytes   Type = "bytes"
	Array   Type = "array"
	Map     Type = "map"
	Struct  Type = "struct"
)

// Schema describes a value as Kafka Connect does.
type Schema struct {
	Type     Type
	Optional bool
	// Name is the logical type, such as io.debezium.time.MicroTimestamp, or the name of a struct.
	Name       string
	Version    int
	Doc        string
	Parameters []Parameter
	// Default is the JSON form of the default value, or nil if there is none.
	Default []byte

	Fields []Field // of a struct
	Items  *Schema // of an array
	Keys   *Schema // of a map
	Values *Schema // of a map
}

// Parameter refines a logical type: a decimal's scale, an enum's labels. Their order is part of the encoding.
type Parameter struct{ Name, Value string }

// Field is a named member of a struct.
type Field struct {
	Name   string
	Schema *Schema
}

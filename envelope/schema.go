package envelope

import "strconv"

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

// Kafka Connect's own logical types.
const (
	connectDecimal   = "org.apache.kafka.connect.data.Decimal"
	connectDate      = "org.apache.kafka.connect.data.Date"
	connectTime      = "org.apache.kafka.connect.data.Time"
	connectTimestamp = "org.apache.kafka.connect.data.Timestamp"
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

// field returns nil if s is nil, or has no such field.
func (s *Schema) field(name string) *Schema {
	if s != nil {
		for _, f := range s.Fields {
			if f.Name == name {
				return f.Schema
			}
		}
	}
	return nil
}

// intParameter returns zero and false if there is no such number.
func (s *Schema) intParameter(name string) (int, bool) {
	for _, p := range s.Parameters {
		if p.Name == name {
			n, err := strconv.Atoi(p.Value)
			return n, err == nil
		}
	}
	return 0, false
}

// decimalScale reports false for any other type.
func (s *Schema) decimalScale() (int, bool) {
	if s.Name != connectDecimal {
		return 0, false
	}
	return s.intParameter("scale")
}

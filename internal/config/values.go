package config

// Values says how column values are represented.
type Values struct{}

// Converter is the format of record keys or record values.
type Converter struct {
	Format  Format
	Schemas bool // JsonConverter's schemas.enable
}

// Format is the encoding that a converter class stands for.
type Format string

// The formats.
const (
	JSON Format = "json"
	Avro Format = "avro"
)

package config

import "slices"

const (
	jsonConverter   = "org.apache.kafka.connect.json.JsonConverter"
	stringConverter = "org.apache.kafka.connect.storage.StringConverter"
	avroConverter   = "io.confluent.connect.avro.AvroConverter"
	bytesConverter  = "org.apache.kafka.connect.converters.ByteArrayConverter"
	binaryConverter = "io.debezium.converters.BinaryDataConverter"
)

// Converter is the format of record keys or record values.
type Converter struct {
	Format  Format
	Schemas bool // JsonConverter's schemas.enable
	// NumericDecimals is JsonConverter's decimal.format=NUMERIC.
	NumericDecimals bool
	// NullAsDefault writes a column's default in place of its NULL. Unlike Kafka Connect's, it is set only
	// if the user has said replace.null.with.default=true (or, for Avro, ignore.default.for.nullables=false).
	NullAsDefault bool
	// Registry is set for Avro.
	Registry *Registry
	// Apicurio is set for Apicurio's AvroConverter.
	Apicurio bool
	// Delegate is set for Debezium's BinaryDataConverter, and writes what is not bytes.
	Delegate *Converter
}

// Format is the encoding that a converter class stands for.
type Format string

// The formats.
const (
	JSON Format = "json"
	Avro Format = "avro"
	// String is StringConverter, and Bytes ByteArrayConverter.
	String Format = "string"
	Bytes  Format = "bytes"
)

// converter reads key.converter or value.converter, with its options.
func (s *settings) converter(side string) Converter {
	name := side + ".converter"
	s.dropForeignOptions(name)
	options := s.under(name + ".")
	class := s.text(name)
	if avro, ok := readAvro(options, class, side); ok {
		return avro
	}
	switch {
	case isClass(class, stringConverter):
		return Converter{Format: String}
	case isClass(class, bytesConverter):
		return Converter{Format: Bytes}
	case isClass(class, binaryConverter):
		return readBinaryData(options)
	case !isClass(class, jsonConverter):
		s.fail(name, "%q is not supported; use %s, %s, StringConverter or ByteArrayConverter", class, jsonConverter, avroConverter)
		for _, option := range options.captures("<option>") {
			options.lookup(option) // They are no further mistakes.
		}
	}
	return readJSON(options)
}

func readBinaryData(options *settings) Converter {
	const delegate = "delegate.converter.type"
	class := options.text(delegate)
	if class == "" {
		return Converter{Format: Bytes}
	}
	if !isClass(class, jsonConverter) {
		options.fail(delegate, "%q is not supported; use %s", class, jsonConverter)
	}
	return Converter{Format: Bytes, Delegate: new(readJSON(options.below(delegate + ".")))}
}

func readJSON(options *settings) Converter {
	return Converter{
		Format:          JSON,
		Schemas:         options.boolean("schemas.enable"),
		NumericDecimals: choice[string](options, "decimal.format") == "NUMERIC",
		NullAsDefault:   options.boolean("replace.null.with.default"),
	}
}

// dropForeignOptions follows Kafka Connect, where a converter and its options come from one place: all from the
// connector if it names the class, and otherwise all from the worker. Only --set reaches across.
func (s *settings) dropForeignOptions(name string) {
	var from *entry
	for _, e := range s.entries[name] {
		if e.layer != flagLayer && e.value != "" {
			from = e
		}
	}
	if from == nil {
		return
	}
	for _, option := range s.under(name + ".").captures("<option>") {
		key := name + "." + option
		s.entries[key] = slices.DeleteFunc(s.entries[key], func(e *entry) bool {
			unheard := from.layer == workerLayer && e.layer == ownLayer && !s.isPipeline
			if unheard {
				s.report.warn(e.at, e.key, "has no effect, as in Kafka Connect, because the connector does not set %s itself", name)
			}
			drop := unheard || (e.layer == workerLayer && from.layer > workerLayer)
			e.used = e.used || drop
			return drop
		})
	}
}

// namesAvro reports whether the connector itself, and not its worker, has chosen Avro.
func (s *settings) namesAvro(side string, c Converter) bool {
	return c.Format == Avro && s.lookup(side+".converter").layer > workerLayer
}

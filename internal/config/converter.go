package config

import "slices"

const (
	jsonConverter   = "org.apache.kafka.connect.json.JsonConverter"
	stringConverter = "org.apache.kafka.connect.storage.StringConverter"
	avroConverter   = "io.confluent.connect.avro.AvroConverter"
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
	if side == "key" && isClass(class, stringConverter) {
		return Converter{Format: String}
	}
	if !isClass(class, jsonConverter) {
		s.fail(name, "%q is not supported; use %s or %s", class, jsonConverter, avroConverter)
		for _, option := range options.captures("<option>") {
			options.lookup(option) // They are no further mistakes.
		}
	}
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

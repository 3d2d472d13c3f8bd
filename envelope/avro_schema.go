package envelope

// AvroOptions are the settings of Confluent's AvroConverter that shape a schema. The zero value has its defaults.
type AvroOptions struct {
	// OmitMetadata is connect.meta.data=false. Names of logical types, parameters and defaults are then left out.
	OmitMetadata bool
	// Enhanced is enhanced.avro.schema.support.
	Enhanced bool
	// Scrub is scrub.invalid.names.
	Scrub bool
}

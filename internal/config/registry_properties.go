package config

var registryProperties = []section{{title: "Avro converter", intro: "Each goes after `key.converter.` or `value.converter.`.", rows: []property{
	{name: "schema.registry.url", doc: "A list of the schema registry's addresses."},
}}}

func readRegistry(s *settings) *Registry {
	s.require("schema.registry.url")
	return &Registry{URLs: s.list("schema.registry.url"), TLS: s.below("schema.registry.").tls()}
}

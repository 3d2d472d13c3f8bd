package config

import "slices"

const apicurioAvro = "io.apicurio.registry.utils.converter.AvroConverter"

var registryProperties = []section{
	{title: "Avro converter", intro: "Each goes after `key.converter.` or `value.converter.`. See [Avro](avro.md).", rows: confluentRows},
	{
		title: "Apicurio's Avro converter",
		intro: "Each goes after `key.converter.` or `value.converter.`. The converter is accepted where it writes Confluent's format.",
		rows:  apicurioRows,
	},
}

var confluentRows = slices.Concat([]property{
	{name: "schema.registry.url", secret: true, doc: "A list of the schema registry's addresses. An address may hold `user:password@`."},
	{name: "basic.auth.credentials.source", def: "URL", values: []string{"URL", "USER_INFO"}, doc: "Where the user and password are, if both places have them."},
	{name: "basic.auth.user.info", secret: true, doc: "The user and password, as `user:password`."},
	{name: "schema.registry.basic.auth.credentials.source", values: []string{"URL", "USER_INFO"}, doc: "Another name for `basic.auth.credentials.source`."},
	{name: "schema.registry.basic.auth.user.info", secret: true, doc: "Another name for `basic.auth.user.info`."},
	{name: "bearer.auth.credentials.source", values: []string{"STATIC_TOKEN"}, doc: "Where the bearer token comes from."},
	{name: "bearer.auth.token", secret: true, doc: "A bearer token, sent in place of a user and password."},
	{name: "auto.register.schemas", def: "true", doc: "Whether to register schemas. If not, each must be in its subject already."},
	{name: "use.latest.version", def: "false", doc: "Without `auto.register.schemas`: write with the subject's newest version that fits the table, whatever its attributes."},
	{name: "normalize.schemas", def: "false", doc: "Whether the registry normalizes a schema before it compares or stores it."},
	{name: "key.subject.name.strategy", def: string(TopicName), doc: "How the subjects of keys are named: `TopicNameStrategy`, `RecordNameStrategy` or `TopicRecordNameStrategy`."},
	{name: "value.subject.name.strategy", def: string(TopicName), doc: "How the subjects of values are named, likewise."},
	{name: "connect.meta.data", def: "true", doc: "Whether schemas carry the `connect.*` attributes, which name Debezium's types."},
	{name: "scrub.invalid.names", def: "false", doc: "Whether the converter replaces the characters that Avro does not allow in names."},
	{name: "ignore.default.for.nullables", def: "true", doc: "If false, a NULL is written as its column's default. Confluent's default is false."},
	ignored("enhanced.avro.schema.support", "It concerns Avro's enums and unions, which Debezium's schemas do not have."),
	ignored("generalized.sum.type.support", "It concerns Avro's enums and unions, which Debezium's schemas do not have."),
	ignored("latest.compatibility.strict", "A version is used only if it describes the record's bytes exactly."),
	refused("use.schema.id", "One id cannot serve several topics. Use `use.latest.version`.", "-1"),
	refused("use.latest.with.metadata", "Versions are not chosen by metadata. Use `use.latest.version`."),
	refused("context.name.strategy", "Put the context in `schema.registry.url`, as `/contexts/.name`.",
		"io.confluent.kafka.serializers.context.NullContextNameStrategy"),
	refused("discard.type.doc.default", "Schemas are derived only in the converter's default way.", "false"),
	refused("allow.optional.map.keys", "Schemas are derived only in the converter's default way.", "false"),
	refused("rule.<any>", "The rules of data contracts, such as field encryption, are not run."),
	refused("proxy.host", "Set `HTTPS_PROXY` or `HTTP_PROXY` in the environment."),
	refused("proxy.port", "Set `HTTPS_PROXY` or `HTTP_PROXY` in the environment.", "-1"),
	refused("bearer.auth.<any>", "Tokens are not fetched. Use `bearer.auth.token`, or an API key in `basic.auth.user.info`."),
}, allIgnored("It tunes the Java client.", `
	schemas.cache.config max.schemas.per.subject latest.cache.size latest.cache.ttl.sec id.compatibility.strict
	http.connect.timeout.ms http.read.timeout.ms max.retries retries.wait.ms retries.max.wait.ms
	specific.avro.reader avro.remove.java.properties avro.use.logical.type.converters`))

var apicurioRows = slices.Concat([]property{
	{name: "apicurio.registry.url", secret: true, doc: "The registry's address, ending in `/apis/registry/v2` or `v3`. " +
		"walpost uses `/apis/ccompat/v6` or `v7` beside it, or `schema.registry.url` if that is set."},
	{name: "apicurio.registry.as-confluent", doc: "Must be true with `v2`: a schema id of four bytes."},
	{name: "apicurio.registry.headers.enabled", doc: "Must be false, which is the default only with `v3`: the id stands before the data."},
	{name: "apicurio.registry.use-id", values: []string{"contentId", "globalId"}, doc: "Must be `contentId`, which is the default only with `v3`."},
	{name: "apicurio.registry.auto-register", def: "false", doc: "As `auto.register.schemas`."},
	{name: "apicurio.registry.find-latest", def: "false", doc: "As `use.latest.version`."},
	{name: "apicurio.auth.username", doc: "The user for basic authentication."},
	{name: "apicurio.auth.password", secret: true, doc: "That user's password."},
	refused("apicurio.registry.avro.encoding", "Avro is written only in its binary encoding.", "BINARY"),
	refused("apicurio.registry.artifact-resolver-strategy", "Subjects are named after topics, in the default group.",
		"io.apicurio.registry.serde.strategy.TopicIdStrategy"),
	refused("apicurio.<any>", "Use Confluent's converter and its options, with the registry's `/apis/ccompat` address."),
}, allIgnored("It tunes the Java client.", `
	apicurio.registry.auto-register.if-exists apicurio.registry.check-period-ms apicurio.registry.retry-count
	apicurio.registry.retry-backoff-ms`), allIgnored("Schemas are registered whole, and read with or without references.", `
	apicurio.registry.dereference-schema apicurio.registry.serializer.dereference-schema`))

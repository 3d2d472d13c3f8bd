package config

import "slices"

const converterClasses = "Kafka's `JsonConverter`, `StringConverter` or `ByteArrayConverter`, an `AvroConverter`, or Debezium's `BinaryDataConverter`."

// connectProperties are those that Kafka Connect has for every connector.
var connectProperties = []section{{title: "Every connector", rows: slices.Concat([]property{
	{name: "name", doc: "The connector's name, as Kafka Connect knows it. It is part of the key of the stored offset."},
	{name: "connector.class", doc: "`" + sourceClass + "` or `" + sinkClass + "`. It may be left out."},
	{name: "key.converter", def: jsonConverter, doc: "The format of keys: " + converterClasses},
	{name: "value.converter", def: jsonConverter, doc: "The format of values: " + converterClasses},
	{name: "config.providers", doc: "A list of aliases for placeholders. `file`, `env` and `directory` work without it."},
	{name: "config.providers.<alias>.class", doc: "What an alias stands for: `FileConfigProvider`, `EnvVarConfigProvider` or `DirectoryConfigProvider`."},
	ignored("config.providers.<alias>.param.<option>", "Only connectors that are posted to `walpost worker` are limited in the paths and variables that they name."),
	refused("header.converter", "Headers are written as Kafka Connect's default converter writes them.", "org.apache.kafka.connect.storage.SimpleHeaderConverter"),
	refused("transforms", "A sink has none, since it reads envelopes as they are. A source's are listed below."),
}, allIgnored("It counts only for an alias that a source lists in `transforms` or `predicates`.", "transforms.<option> predicates predicates.<option>"),
	allIgnored("It counts only with a property that is refused.", "header.converter.<option>"),
	allIgnored("It counts only after `key.converter.` or `value.converter.`.", "schemas.enable schema.registry.url"),
	allIgnored("It concerns the licence of Confluent Platform.", "confluent.license confluent.topic confluent.topic.<option>"),
	allIgnored("A source has one reader, and a sink scales by running more copies.", "tasks.max tasks.max.enforce"),
	allIgnored("Passing faults are retried with back-off, and every failure is logged.", "errors.retry.timeout errors.retry.delay.max.ms errors.log.enable errors.log.include.messages"),
	allIgnored("It concerns Kafka Connect's handling of plug-ins.", "connector.plugin.version <kind>.converter.plugin.version config.action.reload"))}}

var jsonProperties = []section{{title: "JSON converter", intro: "Each goes after `key.converter.` or `value.converter.`.", rows: []property{
	{name: "schemas.enable", def: "true", doc: "Wraps each record as `{\"schema\":…,\"payload\":…}`."},
	{name: "decimal.format", def: "BASE64", values: []string{"BASE64", "NUMERIC"}, doc: "The form of Connect's decimals."},
	{name: "replace.null.with.default", def: "false", doc: "Writes a column's default in place of its NULL. Kafka Connect's default is `true`."},
	{name: "delegate.converter.type", doc: "For `BinaryDataConverter`: `JsonConverter`, to write what is not bytes. Its options go after this name."},
	refused("schema.content", "A sink takes types from the topic or from its target table."),
	ignored("converter.type", "The property's prefix says that."),
	ignored("schemas.cache.size", "Schemas are rendered once for each table."),
}}}

var workerProperties = []section{{title: "Worker", intro: "These have no effect, but for those that `walpost worker` reads. A worker's file may also hold properties that are not listed here.", rows: slices.Concat(
	allIgnored("It concerns Kafka Connect's own cluster.", `group.id config.storage.<option> status.storage.<option> offset.storage.<option>
		offset.flush.interval.ms offset.flush.timeout.ms connect.protocol rebalance.timeout.ms scheduled.rebalance.max.delay.ms worker.sync.timeout.ms
		worker.unsync.backoff.ms task.shutdown.graceful.timeout.ms inter.worker.<option> topic.tracking.<option> connector.client.config.override.policy
		plugin.path plugin.discovery internal.key.converter internal.key.converter.<option> internal.value.converter internal.value.converter.<option>`),
	allIgnored("It concerns Kafka Connect's REST API.", "listeners listeners.<option> admin.listeners admin.listeners.<option> rest.<option> access.control.<option> response.http.headers.config"),
	allIgnored("Delivery is always exactly once.", "exactly.once.source.support"),
)}}

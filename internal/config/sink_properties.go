package config

import "slices"

var (
	writeModes    = []string{"upsert", "append", "append-idempotent"}
	deleteModes   = []string{"soft", "hard", "ignore"}
	truncateModes = []string{"fail", "apply", "ignore"}
)

var sinkProperties = []section{
	{title: "Sink", intro: "[The sink](sink.md) explains these.", rows: []property{
		{name: "topics", doc: "A list of topics to read. In a pipeline the default is those of the source's tables."},
		{name: "topics.regex", doc: "An expression for the topics to read, new ones included."},
		{name: "write.mode", def: "upsert", values: writeModes, doc: "Keeps a copy of each table, or its history."},
		{name: "delete.mode", def: "soft", values: deleteModes, doc: "A delete sets `__deleted`, removes the row, or does nothing."},
		{name: "truncate.mode", def: "fail", values: truncateModes, doc: "A truncate stops the sink, deletes the older rows, or does nothing."},
		{name: "tables.<table>.target", doc: "Another target for one `schema.table`."},
		{name: "tables.<table>.key", doc: "The columns that identify its rows, in place of the record's key."},
		{name: "tables.<table>.write.mode", values: writeModes, doc: "`write.mode` for one table."},
		{name: "tables.<table>.delete.mode", values: deleteModes, doc: "`delete.mode` for one table."},
		{name: "tables.<table>.truncate.mode", values: truncateModes, doc: "`truncate.mode` for one table."},
		{name: "collection.name.format", doc: "The name of a target, with `${source.schema}`, `${source.table}`, `${source.name}` and `${topic}`. " +
			"The default is the source's own name, and for a JDBC sink `${topic}`."},
		{name: "schema.evolution", values: []string{"basic", "none", "validate-only"}, doc: "`basic` creates tables, adds columns and widens types; " +
			"under the others the sink says what SQL to run. The default is `basic`, and for a JDBC sink `none`."},
		{name: "consistency", def: "eventual", values: []string{"eventual", "transaction"}, doc: "`transaction` applies whole source transactions, in order."},
		{name: "transaction.topic", doc: "The connector's transaction topic, for that. In a pipeline the default is the source's."},
		{name: "target.constraints", def: "check", values: []string{"check", "allow"}, doc: "`allow` accepts a target whose foreign or unique keys could refuse a change."},
		{name: "bookkeeping.schema", def: "walpost", doc: "The schema of the sink's own tables on the target."},
		{name: "errors.tolerance", def: "none", values: []string{"none", "all"}, doc: "`all` sends poison records to the dead-letter topic."},
		{name: "errors.deadletterqueue.topic.name", doc: "That topic. It is created if it is missing."},
		{name: "errors.deadletterqueue.topic.replication.factor", def: "-1", doc: "Its replicas; -1 leaves that to the broker."},
		ignored("errors.deadletterqueue.context.headers.enable", "A dead letter always has headers with its origin and the cause."),
		{name: "errors.max.retries", def: "-1", doc: "How many attempts in a row may follow a transient error without progress; -1 is no limit."},
		{name: "consumer.override.session.timeout.ms", def: "15000", doc: "How long a copy that has died keeps its partitions."},
		{name: "consumer.override.group.id", doc: "Another consumer group than the sink's name, or for a JDBC sink than `connect-<name>`."},
	}},
	{title: "Sink of Debezium's topics", intro: "Repeat these from the Debezium connector. walpost's own topics need none of them.", rows: []property{
		{name: "unavailable.value.placeholder", def: "__debezium_unavailable_value", doc: "What stands for an unchanged TOAST value."},
		{name: "binary.handling.mode", def: "bytes", values: []string{"bytes", "base64", "base64-url-safe", "hex"}, doc: "How to read what goes into a bytea column."},
		{name: "decimal.handling.mode", def: "precise", values: []string{"precise", "double", "string"}, doc: "How to read numbers in JSON without schemas."},
		{name: "time.precision.mode", def: "adaptive", doc: "How to read times there.",
			values: []string{"adaptive", "adaptive_time_microseconds", "connect", "isostring", "microseconds", "nanoseconds", "structured"}},
		{name: "interval.handling.mode", def: "numeric", values: []string{"numeric", "string"}, doc: "How to read intervals there."},
	}},
	{title: "JDBC sink", intro: "A sink that sets `connector.class` or any supported property below has the defaults of Debezium's JDBC sink.", rows: slices.Concat([]property{
		{name: "insert.mode", def: "insert", values: []string{"insert", "upsert", "update"}, doc: "`insert` is `write.mode=append`. `update` is refused."},
		{name: "primary.key.mode", def: "none", values: []string{"none", "record_key", "record_value", "record_header", "kafka"},
			doc: "`record_key` or `record_value` for upserts. The last two are refused."},
		{name: "primary.key.fields", doc: "The key of every table."},
		{name: "delete.enabled", def: "false", doc: "`delete.mode` is `hard`, or else `ignore`."},
		{name: "truncate.enabled", def: "false", doc: "`truncate.mode` is `apply`, or else `ignore`."},
		{name: "table.name.format", doc: "The older name of `collection.name.format`."},
		{name: "quote.identifiers", def: "false", doc: "Unless it is set, the names of tables and columns are put in lower case."},
		refused("use.time.zone", "Times are written as they were at the source.", "UTC"),
		refused("database.time_zone", "Times are written as they were at the source.", "UTC"),
		refused("field.include.list", "Choose columns with the connector's `column.include.list`."),
		refused("field.exclude.list", "Choose columns with the connector's `column.exclude.list`."),
		refused("keyed.message.batch.mode", "The changes of a key in one batch are always reduced to one.", "deduplication"),
		refused("collection.naming.strategy", "Java classes cannot be loaded; use `collection.name.format`.", "io.debezium.sink.naming.DefaultCollectionNamingStrategy"),
		refused("table.naming.strategy", "Java classes cannot be loaded; use `collection.name.format`.", "io.debezium.connector.jdbc.naming.DefaultTableNamingStrategy"),
		refused("column.naming.strategy", "Java classes cannot be loaded.", "io.debezium.connector.jdbc.naming.DefaultColumnNamingStrategy"),
		refused("dialect.postgres.postgis.schema", "Put PostGIS's schema in `connection.currentSchema`.", "public"),
	}, allIgnored("The sink sizes and reduces its own batches, on one connection.", `batch.size use.reduction.buffer dialect.postgres.unnest.insert.enabled
			connection.pool.<option> connection.provider hibernate.<option>`),
		allIgnored("Passing faults are retried with back-off, up to `errors.max.retries`.", "flush.max.retries flush.retry.delay.ms connection.restart.on.errors"))},
}

package config

import "slices"

const (
	noJava       = "It names a Java class, which walpost cannot load."
	ownBatching  = "walpost commits whatever gathered during the previous commit, through queues that are bounded in bytes."
	noEffectOnPG = "It has no effect on Debezium's PostgreSQL connector either."
)

var sourceProperties = []section{
	{title: "Source database", rows: slices.Concat([]property{
		{name: "database.hostname", doc: "The server's host name or address, or a list of up to 16 to choose among, as in `db1,db2:5433`."},
		{name: "database.port", def: "5432", doc: "The port of each host that has none of its own."},
		{name: "database.targetServerType", values: serverTypes, doc: "The role that the server must or should have. By default that is `primary` for a list of hosts, and else `any`."},
		{name: "driver.targetServerType", values: serverTypes, doc: "The same."},
		{name: "database.user", doc: "A role with REPLICATION."},
		{name: "database.password", secret: true, doc: "The role's password."},
		{name: "database.dbname", doc: "The database to capture."},
		{name: "database.sslmode", def: "prefer", values: sslModes, doc: "How much TLS is demanded, as in libpq."},
		{name: "database.sslrootcert", doc: "A file of trusted certificates, or `system`."},
		{name: "database.sslcert", doc: "A file with the client's certificate."},
		{name: "database.sslkey", doc: "A file with the client's key: PEM, DER PKCS#8 or PKCS#12."},
		{name: "database.sslpassword", secret: true, doc: "The password of that key."},
		{name: "database.channelBinding", values: channelBindings, doc: "With `require`, the login must be SCRAM that is bound to the server's certificate. The default is `prefer`."},
		{name: "database.options", doc: "As libpq's `options`: settings as `-c name=value`, and words for a hosted service's proxy such as `endpoint=ID`."},
		{name: "database.initial.statements", doc: "SQL to run in each new session but that for replication. Statements end in `;`, and `;;` stands for a semicolon."},
		{name: "database.iam.enabled", def: "false", doc: "Logs in to Amazon RDS with a token from AWS IAM in place of a password."},
		{name: "database.iam.region", doc: "The AWS region for that. By default it is taken from the host name, or else from the AWS environment."},
		{name: "database.connection.factory.class", doc: "Debezium's `PostgresAwsIamConnectionFactory` stands for `database.iam.enabled=true`. Other classes are refused."},
		{name: "database.sslfactory", doc: "The JDBC driver's `LibPQFactory`, `DefaultJavaSSLFactory` (the system's certificates) or `NonValidatingFactory`."},
		ignored("database.query.timeout.ms", "Reading a large table may take any time, and keepalives find a dead link."),
		ignored("database.server.name", "Since Debezium 2.0, `topic.prefix` alone names the topics."),
		refused("database.url", "Give `database.hostname`, `database.port` and `database.dbname`."),
	}, driverProperties("database."), driverProperties("driver."))},

	{title: "Slot and publication", rows: slices.Concat([]property{
		{name: "plugin.name", def: "pgoutput", values: []string{"pgoutput"}, doc: "The output plug-in. Debezium's default, `decoderbufs`, is not supported, and nor is a slot made for it."},
		{name: "slot.name", def: "debezium", doc: "The replication slot, which is created if it is missing."},
		{name: "slot.failover", def: "false", doc: "Makes the slot, new or existing, one that standbys keep a copy of, on PostgreSQL 17 and later."},
		{name: "slot.drop.on.stop", def: "false", doc: "Drops the slot on a clean stop. Changes made until the next start are then missed."},
		{name: "slot.stream.params", doc: "Further options for pgoutput, as in `origin=none`."},
		{name: "status.update.interval.ms", def: "10000", doc: "The longest time between two status reports to the server."},
		{name: "lsn.flush.mode", def: "connector", values: []string{"connector", "manual", "connector_and_driver"}, doc: "Under `manual` the slot is never confirmed. Under both others it also advances while the captured tables are quiet."},
		{name: "flush.lsn.source", def: "true", doc: "`false` is the older spelling of `lsn.flush.mode=manual`."},
		{name: "offset.mismatch.strategy", values: []string{"no_validation", "trust_offset", "trust_slot", "trust_greater_lsn"}, doc: "What to do when slot and offset disagree. If it is not set, a gap stops the connector."},
		{name: "publication.name", def: "dbz_publication", doc: "The publication."},
		{name: "publication.autocreate.mode", values: []string{"all_tables", "filtered", "no_tables", "disabled"}, doc: "How a missing publication is created. If it is not set, a new one has only the captured tables."},
		{name: "publish.via.partition.root", def: "false", doc: "A new publication sends the changes of partitions under the name of their root table."},
		{name: "replica.identity.autoset.values", doc: "Replica identities to set, as in `public.orders:FULL,public.items:INDEX items_key`."},
		refused("xmin.fetch.interval.ms", "`source.xmin` is always null.", "0"),
		refused("internal.slot.seek.to.known.offset.on.start", "Use `offset.mismatch.strategy=trust_offset`.", "false"),
	}, allIgnored("walpost waits for a slot that is in use, and retries as `errors.max.retries` says.",
		"slot.max.retries slot.retry.delay.ms internal.create.slot.command.timeout"),
		allIgnored("Confirming the slot never blocks.", "lsn.flush.timeout.ms lsn.flush.timeout.action"))},

	{title: "What is captured", intro: "Lists hold Java regular expressions, separated by commas. Each must match a whole name, in any letter case.", rows: []property{
		{name: "schema.include.list", doc: "The schemas to capture."},
		{name: "schema.exclude.list", doc: "The schemas to leave out."},
		{name: "table.include.list", doc: "The tables to capture, as `schema.table`."},
		{name: "table.exclude.list", doc: "The tables to leave out."},
		{name: "column.include.list", doc: "The columns to publish, as `schema.table.column`. Keys are not affected."},
		{name: "column.exclude.list", doc: "The columns to leave out."},
		{name: "message.prefix.include.list", doc: "The prefixes of the logical decoding messages to publish."},
		{name: "message.prefix.exclude.list", doc: "The prefixes of those to leave out."},
		{name: "table.ignore.builtin", def: "true", doc: "Leaves out the system's tables and `spatial_ref_sys`."},
		{name: "skipped.operations", def: "t", values: []string{"c", "u", "d", "t", "r", "none"}, doc: "A list of the operations to leave out. Unless `t` is listed, a truncate deletes the keys of a compacted topic."},
		{name: "skip.messages.without.change", def: "false", doc: "Leaves out an update that changes no published column. It needs REPLICA IDENTITY FULL."},
		refused("<kind>.whitelist", "Debezium 2.0 renamed it to end in `.include.list`."),
		refused("<kind>.blacklist", "Debezium 2.0 renamed it to end in `.exclude.list`."),
		refused("guardrail.collections.max", "The number of tables is not capped; narrow `table.include.list`.", "0"),
		ignored("guardrail.collections.limit.action", "The number of tables is not capped."),
	}},

	{title: "Events", rows: []property{
		{name: "message.key.columns", doc: "Other keys than the primary ones, as in `public.orders:region,id;public.items:sku`."},
		{name: "tombstones.on.delete", def: "true", doc: "A record with a null value follows each delete."},
		{name: "provide.transaction.metadata", def: "false", doc: "Publishes the transaction topic, and fills in each event's `transaction`."},
		{name: "extended.headers.enabled", def: "true", doc: "Adds the `__debezium.context.*` headers."},
		{name: "unavailable.value.placeholder", def: "__debezium_unavailable_value", doc: "What stands for an unchanged TOAST value. `hex:` introduces bytes."},
		{name: "unavailable.value.handling.mode", def: "auto", values: []string{"auto", "reselect", "placeholder"}, doc: "Whether an unchanged TOAST value is read again from its table. `auto` does so for compacted topics."},
		{name: "event.processing.failure.handling.mode", def: "fail", values: []string{"fail", "warn", "skip", "ignore"}, doc: "All but `fail` drop, with a warning, a change that cannot be encoded or is too large for its topic."},
		{name: "errors.tolerance", def: "none", values: []string{"none", "all"}, doc: "`all` does the same."},
		{name: "errors.deadletterqueue.topic.name", doc: "The topic that gets those changes instead. It is created when the first comes."},
		{name: "errors.deadletterqueue.topic.replication.factor", def: "-1", doc: "Its replicas; -1 leaves that to `topic.creation.*`."},
		ignored("errors.deadletterqueue.<option>", "A dead letter always has headers with its origin and the cause."),
		{name: "heartbeat.interval.ms", def: "0", doc: "The time between heartbeat records; 0 sends none. The slot advances without them."},
		canaryProperty,
		{name: "heartbeat.action.query", doc: "SQL to run with each heartbeat."},
		refused("toasted.value.placeholder", "Debezium 2.0 renamed it to `unavailable.value.placeholder`."),
		refused("truncate.handling.mode", "Use `skipped.operations=none` to publish truncates.", "skip"),
		refused("converters", "It names Java classes, which walpost cannot load."),
		refused("sourceinfo.struct.maker", noJava, "io.debezium.connector.postgresql.PostgresSourceInfoStructMaker"),
		refused("transaction.metadata.factory", noJava, "io.debezium.pipeline.txmetadata.DefaultTransactionMetadataFactory"),
	}},

	{title: "Values", rows: []property{
		{name: "decimal.handling.mode", def: "precise", values: []string{"precise", "double", "string"}, doc: "The form of numeric and money."},
		{name: "time.precision.mode", def: "adaptive", values: []string{"adaptive", "adaptive_time_microseconds", "connect", "isostring", "microseconds", "nanoseconds", "structured"}, doc: "The form of dates, times and timestamps."},
		{name: "binary.handling.mode", def: "bytes", values: []string{"bytes", "base64", "base64-url-safe", "hex"}, doc: "The form of bytea."},
		{name: "interval.handling.mode", def: "numeric", values: []string{"numeric", "string"}, doc: "The form of intervals."},
		{name: "hstore.handling.mode", def: "json", values: []string{"json", "map"}, doc: "The form of hstore."},
		{name: "money.fraction.digits", def: "2", doc: "The scale of money."},
		{name: "include.unknown.datatypes", def: "false", doc: "Gives a field, of bytes, to the columns whose types have no mapping, which are otherwise only in the header `__walpost.exact`. In a pipeline with sinks the default is `true`."},
		{name: "event.converting.failure.handling.mode", def: "warn", values: []string{"fail", "warn", "skip"}, doc: "What becomes of a value that its field cannot hold."},
		{name: "schema.name.adjustment.mode", def: "none", values: adjustments, doc: "How schema names are made fit for Avro."},
		{name: "field.name.adjustment.mode", def: "none", values: adjustments, doc: "How field names are made fit for Avro. Where the connector names an Avro converter, `none` acts as `avro`."},
		{name: truncateRule, doc: "The columns whose values are cut to N characters or bytes."},
		{name: maskRule, doc: "The columns whose values become N asterisks, or null if their field is not a string."},
		{name: hashRule, doc: "The columns whose values become a salted hash of their Java serialization."},
		{name: hashRuleV2, doc: "The columns whose values become a salted hash of their bytes."},
		{name: HiddenKeysProperty, def: "refuse", values: []string{"refuse", "publish"}, doc: "What happens if a column of the record key is excluded, masked or truncated. `publish` accepts that the key shows its value."},
		{name: "column.propagate.source.type", doc: "The columns whose schemas name their PostgreSQL type."},
		{name: "datatype.propagate.source.type", doc: "The same, chosen by `schema.table.type`."},
		refused("sanitize.field.names", "Use `field.name.adjustment.mode=avro`.", "false"),
	}},

	{title: "Topics", rows: []property{
		{name: "topic.prefix", doc: "The first part of every topic's name."},
		{name: "topic.delimiter", def: ".", doc: "What joins the parts of a topic's name."},
		{name: "topic.transaction", def: "transaction", doc: "The last part of the transaction topic's name."},
		{name: "topic.heartbeat.prefix", def: "__debezium-heartbeat", doc: "The first part of the heartbeat topic's name."},
		{name: "topic.heartbeat.name", doc: "The whole name of the heartbeat topic."},
		{name: "topic.creation.enable", def: "true", doc: "Under `false` the other `topic.creation.*` properties do not count. Missing topics are created either way."},
		{name: "topic.creation.groups", doc: "A list of groups of topics. The first that matches a topic counts, and otherwise the group `default`."},
		{name: "topic.creation.<group>.include", doc: "The topics of a group, as regular expressions that respect letter case."},
		{name: "topic.creation.<group>.exclude", doc: "The topics to leave out of it."},
		{name: "topic.creation.<group>.partitions", doc: "The partitions of a new topic; by default as for the group `default`, or else as the broker decides."},
		{name: "topic.creation.<group>.replication.factor", doc: "The replicas of a new topic, likewise."},
		{name: "topic.creation.<group>.<config>", doc: "Any setting of a new topic, such as `cleanup.policy`. These are not taken from the group `default`."},
		{name: "offset.storage.topic", def: "connect-offsets", doc: "The worker's topic in which Kafka Connect has its offsets, for a take-over or hand-back."},
		{name: "offsets.storage.topic", doc: "The connector's own topic for those, if it has one."},
		refused("topic.naming.strategy", "Topics are always named prefix.schema.table.", "io.debezium.schema.SchemaTopicNamingStrategy"),
		refused("transaction.topic", "Debezium 2.0 replaced it with `topic.transaction`."),
		ignored("heartbeat.topics.prefix", "Debezium no longer names the topic by it either; use `topic.heartbeat.prefix`."),
	}},

	{title: "Snapshots", rows: slices.Concat([]property{
		{name: "snapshot.mode", def: "initial", values: []string{"initial", "always", "initial_only", "no_data", "never", "schema_only", "when_needed"}, doc: "When whole tables are read. `never` and `schema_only` are older spellings of `no_data`."},
		{name: "snapshot.include.collection.list", doc: "The captured tables that a snapshot reads; by default all."},
		{name: "snapshot.select.statement.overrides", doc: "A list of the tables that have a SELECT of their own, as `schema.table`."},
		{name: "snapshot.select.statement.overrides.<table>", doc: "That SELECT."},
		{name: "snapshot.max.threads", def: "2", doc: "How many key ranges are read at once."},
		ignored("snapshot.fetch.size", "Rows are streamed, in bounded memory."),
		ignored("snapshot.isolation.mode", "Tables are always read under the slot's own snapshot."),
		ignored("snapshot.tables.order.by.row.count", "Tables go in the order of `table.include.list`."),
		refused("snapshot.query.mode", "Use `snapshot.select.statement.overrides`.", "select_all"),
	}, allIgnored("Key ranges are sized from the tables.", "snapshot.max.threads.multiplier snapshot.max.threads.multiplier.<table> legacy.snapshot.max.threads"),
		allIgnored("Only the table that is being read is locked, never against writes, and a snapshot gives way to a migration.", "snapshot.locking.mode snapshot.lock.timeout.ms"),
		allIgnored("There is no rebalance or offset flush to wait for.", "snapshot.delay.ms streaming.delay.ms"),
		allIgnored("It counts only under a mode that is refused.", `snapshot.mode.configuration.based.<switch> snapshot.mode.custom.name
			snapshot.locking.mode.custom.name snapshot.query.mode.custom.name snapshot.custom.class`))},

	{title: "Signals and backfills", rows: slices.Concat([]property{
		{name: "signal.data.collection", doc: "The signal table, as `schema.table`."},
		{name: "signal.enabled.channels", def: "source", values: []string{"source", "kafka", "jmx"}, doc: "A list of the places that signals come from. `jmx` is accepted, and does nothing."},
		{name: "signal.kafka.topic", doc: "The signal topic; by default `<topic.prefix>-signal`."},
		{name: "signal.kafka.bootstrap.servers", doc: "Its cluster; by default the connector's. `signal.consumer.` before any Kafka client property sets that for this topic."},
		{name: "read.only", def: "false", doc: "Backfills write nothing to the source."},
		{name: "incremental.snapshot.chunk.size", def: "8192", doc: "The rows in a chunk of a backfill, which also ends at 4 MB."},
		{name: "incremental.snapshot.max.rows.per.second", def: "0", doc: "Caps the rate of backfills; 0 is no cap."},
		{name: "incremental.snapshot.watermarking.strategy", def: "insert_insert", values: []string{"insert_insert", "insert_delete"}, doc: "Whether a chunk is closed by inserting a second row into the signal table, or by deleting the first."},
		{name: "notification.enabled.channels", values: []string{"sink", "log", "jmx"}, doc: "A list of the places where the progress of snapshots is reported. `jmx` is accepted, and does nothing."},
		{name: "notification.sink.topic.name", doc: "The topic of the `sink` channel."},
		{name: "signal.kafka.groupId", def: "kafka-signal", doc: "The consumer group under which Debezium read the signal topic, so that a take-over repeats no signal."},
	}, allIgnored("Signals are acted on as they arrive.", "signal.poll.interval.ms signal.kafka.poll.timeout.ms"),
		allIgnored("Passing faults are retried with back-off.", "signal.emit.failure.max.retries signal.emit.failure.backoff.ms"),
		allIgnored("It counts only for a channel that is refused.", "signal.file notification.http.<option>"))},

	{title: "Running a source", rows: slices.Concat([]property{
		{name: "errors.max.retries", def: "-1", doc: "How many attempts in a row may follow a transient error without progress; -1 is no limit."},
		{name: "retriable.restart.connector.wait.ms", def: "10000", doc: "The longest wait between those attempts."},
		{name: "exactly.once.support", def: "requested", values: []string{"requested", "required"}, doc: "Delivery is exactly once under either."},
	}, allIgnored(ownBatching, `max.batch.size max.queue.size max.queue.size.in.bytes poll.interval.ms poll.dispatch.interval.ms
			queue.provider.type transaction.boundary transaction.boundary.interval.ms`),
		allIgnored(noEffectOnPG, `include.schema.changes include.schema.comments schema.refresh.mode schema.history.internal schema.history.internal.<option>
			database.history database.history.<option> incremental.snapshot.allow.schema.changes query.fetch.size
			database.include.list database.exclude.list database.whitelist database.server.id database.schema database.serverTimezone
			database.connectionTimeZone database.allowPublicKeyRetrieval`),
		allIgnored("It tunes a part of Debezium that walpost does not have.", `topic.cache.size executor.shutdown.timeout.ms connection.validation.timeout.ms
			custom.sanitize.pattern custom.metric.tags statistics.metrics.enabled openlineage.integration.<option> memory.management.<option> internal.<option>`))},
}

var adjustments = []string{"none", "avro", "avro_unicode"}

// driverProperties are what Debezium hands to the JDBC driver.
func driverProperties(prefix string) []property {
	rows := allIgnored("It tunes the JDBC driver. TCP keepalives are always on.", jdbcTuning)
	for i := range rows {
		rows[i].name = prefix + rows[i].name
	}
	return rows
}

// jdbcTuning is the options of the JDBC driver that bear on neither data nor security.
const jdbcTuning = `ApplicationName assumeMinServerVersion cancelSignalTimeout connectTimeout loginTimeout socketTimeout sslResponseTimeout
	tcpKeepAlive tcpNoDelay receiveBufferSize sendBufferSize defaultRowFetchSize prepareThreshold preparedStatementCacheQueries
	preparedStatementCacheSizeMiB preferQueryMode binaryTransfer reWriteBatchedInserts stringtype loggerLevel loggerFile logServerErrorDetail`

package config

import "slices"

var clientProperties = []section{{
	title: "Kafka client",
	intro: "Each may stand alone, or after `producer.`, `consumer.` or `admin.`, with or without `override.`, as in `producer.override.compression.type`.",
	rows: slices.Concat([]property{
		{name: "bootstrap.servers", doc: "Kafka's brokers, as a list of host:port. It may also come from `--worker-config`."},
		{name: "client.id", doc: "The name by which the brokers know the client; by default `walpost`."},
		{name: "client.rack", doc: "The client's zone, for fetching from a near replica."},
		{name: "compression.type", def: "lz4", values: []string{"none", "gzip", "snappy", "lz4", "zstd"}, doc: "How batches are compressed."},
		{name: "security.protocol", def: "PLAINTEXT", values: []string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}, doc: "Whether the connection has TLS, a login, or both."},
		{name: "sasl.mechanism", values: []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"}, doc: "How to log in: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM."},
		{name: "sasl.jaas.config", secret: true, doc: "The login module with its options, as for Java's client."},
		{name: "sasl.username", doc: "The user for PLAIN and SCRAM, in place of `sasl.jaas.config`."},
		{name: "sasl.password", secret: true, doc: "That user's password."},
		{name: "sasl.oauthbearer.token.endpoint.url", doc: "Where OAuth tokens come from: an `https:` or `http:` endpoint for client credentials, or a `file:` that holds one."},
		{name: "sasl.oauthbearer.client.credentials.client.id", doc: "The OAuth client, in place of `clientId` in `sasl.jaas.config`."},
		{name: "sasl.oauthbearer.client.credentials.client.secret", secret: true, doc: "Its secret, in place of `clientSecret`."},
		{name: "sasl.oauthbearer.scope", doc: "The scope to ask for, in place of `scope`."},
		{name: "sasl.login.callback.handler.class", doc: "Kafka's or Strimzi's handler for OAuth, or AWS's for IAM. Other classes are refused."},
		{name: "sasl.client.callback.handler.class", doc: "AWS's handler for IAM. Other classes are refused."},
		refused("partitioner.class", "Records go where Java's default partitioner puts them.", "org.apache.kafka.clients.producer.internals.DefaultPartitioner"),
		refused("partitioner.ignore.keys", "Records are always partitioned by key.", "false"),
		refused("interceptor.classes", "It names Java classes, which walpost cannot load.",
			"io.confluent.monitoring.clients.interceptor.MonitoringProducerInterceptor", "io.confluent.monitoring.clients.interceptor.MonitoringConsumerInterceptor"),
		refused("bootstrap.controllers", "Name brokers, in `bootstrap.servers`."),
		refused("sasl.login.class", noJava),
		refused("security.providers", "It names Java classes, which walpost cannot load."),
		refused("sasl.oauthbearer.assertion.<option>", "Tokens are fetched with a client secret, or read from a file."),
		refused("sasl.oauthbearer.jwt.retriever.class", "Tokens are fetched with a client secret, or read from a file.",
			"org.apache.kafka.common.security.oauthbearer.DefaultJwtRetriever", "org.apache.kafka.common.security.oauthbearer.ClientCredentialsJwtRetriever",
			"org.apache.kafka.common.security.oauthbearer.FileJwtRetriever"),
		ignored("max.request.size", "The limit on a record is taken from its topic's `max.message.bytes`."),
		ignored("sasl.kerberos.<option>", "It counts only for GSSAPI, which is refused."),
	}, allIgnored(ownBatching, "batch.size linger.ms buffer.memory"),
		allIgnored("Exactly-once delivery fixes it.", `acks enable.idempotence retries max.in.flight.requests.per.connection transactional.id transaction.timeout.ms
			transaction.two.phase.commit.enable delivery.timeout.ms isolation.level enable.auto.commit auto.commit.interval.ms key.serializer value.serializer key.deserializer value.deserializer`),
		allIgnored("It tunes Java's client.", `client.dns.lookup connections.max.idle.ms default.api.timeout.ms request.timeout.ms max.block.ms metadata.<option>
			receive.buffer.bytes send.buffer.bytes reconnect.backoff.ms reconnect.backoff.max.ms retry.backoff.ms retry.backoff.max.ms socket.connection.setup.<option>
			compression.<codec>.level partitioner.adaptive.partitioning.enable partitioner.availability.timeout.ms metric.reporters metrics.<option> enable.metrics.push
			auto.include.jmx.reporter confluent.monitoring.<option> fetch.min.bytes fetch.max.bytes fetch.max.wait.ms max.partition.fetch.bytes max.poll.records
			max.poll.interval.ms session.timeout.ms heartbeat.interval.ms partition.assignment.strategy group.protocol group.instance.id check.crcs
			bootstrap.resolve.timeout.ms partitioner.rack.aware group.remote.assignor share.<option> config.providers config.providers.<option>
			allow.auto.create.topics exclude.internal.topics sasl.login.<option> sasl.oauthbearer.<option>`),
		[]property{
			refused("auto.offset.reset", "A topic without a stored position is read from its start.", "earliest"),
			ignored("group.id", "A sink's consumer group is its name."),
		}),
}}

var tlsProperties = []section{{
	title: "TLS for Kafka and the schema registry",
	intro: "Each goes where a Kafka client property goes, or after `key.converter.schema.registry.` or `value.converter.schema.registry.`.",
	rows: slices.Concat([]property{
		{name: "ssl.truststore.location", doc: "A file of trusted certificates: PEM, PKCS#12 or JKS. By default the system's are trusted."},
		{name: "ssl.truststore.password", secret: true, doc: "The password of that file."},
		{name: "ssl.truststore.certificates", doc: "Trusted certificates as PEM text, in place of a file."},
		{name: "ssl.keystore.location", doc: "A file with the client's key and certificate: PEM, PKCS#12 or JKS."},
		{name: "ssl.keystore.password", secret: true, doc: "The password of that file."},
		{name: "ssl.keystore.key", secret: true, doc: "The client's key as PEM text, in place of a file."},
		{name: "ssl.keystore.certificate.chain", doc: "The client's certificates as PEM text."},
		{name: "ssl.key.password", secret: true, doc: "The password of the key; by default that of its file."},
		{name: "ssl.truststore.type", values: storeTypes, doc: "The format is recognised by the content, whichever of these is named."},
		{name: "ssl.keystore.type", values: storeTypes, doc: "Likewise."},
		{name: "ssl.endpoint.identification.algorithm", def: "https", values: []string{"https", "none"}, doc: "Empty or `none` accepts a trusted certificate that is for another host."},
		{name: "ssl.enabled.protocols", def: "TLSv1.2,TLSv1.3", values: []string{"TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"}, doc: "A list of the versions to allow. Those before 1.2 are never used."},
		refused("ssl.engine.factory.class", noJava),
	}, allIgnored("Go's TLS library chooses among safe algorithms.", `ssl.protocol ssl.provider ssl.cipher.suites ssl.keymanager.algorithm
		ssl.trustmanager.algorithm ssl.secure.random.implementation ssl.client.auth`)),
}}

var storeTypes = []string{"PEM", "PKCS12", "JKS"}

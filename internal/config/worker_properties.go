package config

import "slices"

// restProperties are those of the file of `walpost worker`. In a file for --worker-config they have no effect.
var restProperties = []section{{
	title: "REST worker",
	intro: "These count only in the file of `walpost worker`. See [the worker](worker.md).",
	rows: []property{
		{name: "group.id", doc: "The name that the workers of one cluster share, and the last part of their topic's name."},
		{name: "config.storage.replication.factor", def: "-1", doc: "The replicas of that topic; -1 leaves that to the broker."},
		{name: "listeners", def: "http://127.0.0.1:8083", doc: "A list of the API's addresses, as `http://host:port` or `https://host:port`. An empty host stands for every interface."},
		{name: "rest.host.name", doc: "The host to listen on, without `listeners`."},
		{name: "rest.port", def: "8083", doc: "The port to listen on, without `listeners`."},
		{name: "rest.advertised.host.name", doc: "The host in a status's `worker_id`."},
		{name: "rest.advertised.port", doc: "The port in it."},
		{name: "rest.basic.auth.file", doc: "A file with a line `user: password` for each user of the API."},
		{name: "rest.extension.classes", doc: "Kafka's `BasicAuthSecurityRestExtension`, which needs `rest.basic.auth.file`. Debezium's extension is ignored, and others are refused."},
		{name: "listeners.https.ssl.client.auth", def: "none", values: []string{"none", "requested", "required"},
			doc: "`required` admits only clients with a certificate that the truststore vouches for. `listeners.https.` before any TLS property sets that for the API."},
		{name: "rest.allow.unauthenticated", def: "false", doc: "Allows a listener beyond loopback that has neither passwords nor client certificates."},
		{name: "rest.allowed.hosts", doc: "Further host names by which clients may call a listener without a login. `*.example.com` stands for all below it."},
		{name: "config.providers.<alias>.param.allowed.paths", doc: "A list of the folders and files that posted connectors may read."},
		{name: "config.providers.<alias>.param.allowlist.pattern", doc: "An expression for the environment variables that they may read."},
		{name: "connector.aws.identity.allowed", def: "false", doc: "Lets them sign in to servers of their choice with the worker's AWS credentials."},
		{name: "connector.client.config.override.policy", def: "All", values: []string{"All", "Allowlist", "Principal", "None"},
			doc: "Which Kafka client properties they may set. `Principal` allows only a login."},
		{name: "connector.client.config.override.allowlist", doc: "A list of those properties, under `Allowlist`."},
	},
}}

// workerTable is the properties of the file of `walpost worker`, apart from the defaults that it gives its connectors.
func workerTable() *table {
	return new(table).mount(restProperties, "").mount(tlsProperties, httpsPrefix).mountShared()
}

const httpsPrefix = "listeners.https."

var loginProperties = []string{"security.protocol", "sasl.mechanism", jaasProperty, "sasl.username", "sasl.password"}

func isClientProperty(name string) bool {
	return slices.ContainsFunc(slices.Concat(clientProperties[0].rows, tlsProperties[0].rows), func(row property) bool {
		return row.name == name && row.support == isSupported
	})
}

package config

import "sync"

var (
	// clientPrefixes are those under which Kafka Connect takes the settings of a Kafka client.
	clientPrefixes    = []string{"", "producer.", "producer.override.", "consumer.", "consumer.override.", "admin.", "admin.override."}
	converterPrefixes = []string{"key.converter.", "value.converter."}
)

var sourceTable = sync.OnceValue(func() *table {
	t := new(table).mount(sourceProperties, "").mount(chainProperties, "").mount(clientProperties, "signal.consumer.").mount(tlsProperties, "signal.consumer.")
	return t.mountShared()
})

var sinkTable = sync.OnceValue(func() *table {
	return new(table).mount(sinkProperties, "").mount(targetProperties, "").mountShared()
})

// mountShared adds what sources and sinks both have.
func (t *table) mountShared() *table {
	t.mount(connectProperties, "")
	t.mount(clientProperties, clientPrefixes...).mount(tlsProperties, clientPrefixes...)
	t.mount(jsonProperties, converterPrefixes...).mount(registryProperties, converterPrefixes...)
	t.mount(jsonProperties, "key.converter.delegate.converter.type.", "value.converter.delegate.converter.type.")
	t.mount(tlsProperties, "key.converter.schema.registry.", "value.converter.schema.registry.")
	return t.mount(workerProperties, "")
}

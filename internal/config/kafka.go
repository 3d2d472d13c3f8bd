package config

// Kafka says how to reach a cluster.
type Kafka struct {
	Brokers []string
	// Compression is Kafka's compression.type. Empty means lz4.
	Compression string
}

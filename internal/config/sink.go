package config

// Sink is the settings of one PostgreSQL sink.
type Sink struct {
	// Name is also the consumer group.
	Name     string
	Kafka    Kafka
	Database Database
}

package session

// topicMemory is what one session tells the next about Kafka.
type topicMemory struct{}

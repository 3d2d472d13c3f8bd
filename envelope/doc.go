// Package envelope is the vocabulary that walpost's connector and its consumers share: change events in
// Debezium's envelope, the versions that order them, the schemas that describe them, and their encodings.
// It connects to neither PostgreSQL nor Kafka.
package envelope

package config

import (
	"crypto/tls"

	"github.com/walpost/walpost/envelope"
)

// Registry is the settings of one AvroConverter. Keys and values each have their own.
type Registry struct {
	// URLs are tried in order. They hold no credentials: those are in User and Password.
	URLs     []string
	User     string
	Password Secret
	// Token is a static bearer token.
	Token Secret
	// TLS is nil for the system's roots and no client certificate.
	TLS *tls.Config
	// Renewal is nil unless User, Password or Token may come from a file. It renews nothing else.
	Renewal *Renewal[*Registry]

	// The rest concerns only the writer of a topic.

	Subjects     SubjectStrategy
	AutoRegister bool // auto.register.schemas
	// UseLatest is use.latest.version, which counts only while AutoRegister is off.
	UseLatest bool
	Normalize bool // normalize.schemas
	Schemas   envelope.AvroOptions
}

// SubjectStrategy is key.subject.name.strategy or value.subject.name.strategy, without its package.
type SubjectStrategy string

// The strategies of package io.confluent.kafka.serializers.subject.
const (
	TopicName       SubjectStrategy = "TopicNameStrategy"
	RecordName      SubjectStrategy = "RecordNameStrategy"
	TopicRecordName SubjectStrategy = "TopicRecordNameStrategy"
)

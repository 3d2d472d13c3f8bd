package config

import "crypto/tls"

// SASL is a login to Kafka.
type SASL struct{}

// AWS says how to sign a login with AWS IAM.
type AWS struct{ Region string }

func (s *settings) tls() *tls.Config { return nil }

func (s *settings) sasl() *SASL { s.fail("security.protocol", "SASL is not available yet"); return nil }

func (s *settings) databaseTLS(SSLMode) *tls.Config { return nil }

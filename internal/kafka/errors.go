package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/certs"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/retry"
)

// errNoBrokers is the answer of a cluster that is still starting.
var errNoBrokers error = kerr.BrokerNotAvailable

// errUnreachable is in every error of [Connect] that the network has caused.
var errUnreachable = errors.New("the cluster cannot be reached")

// neverLoggedInError is an error of [Connect] with credentials that have never worked.
type neverLoggedInError struct{ error }

func (e *neverLoggedInError) Unwrap() error { return e.error }

// Caused reports whether err is known to come from Kafka. A link that breaks looks the same whichever server it led to,
// but the next attempt to connect tells.
func Caused(err error) bool {
	_, refusal := errors.AsType[*kerr.Error](err)
	return refusal || isLoginRetry(err) || errors.Is(err, errUnreachable) || brokerGone(err)
}

// Transient reports whether err may pass by itself: a broker that is down, a timeout, an election,
// or a refusal of credentials that have worked before.
func Transient(err error) bool {
	// A client that [Connect] has returned has logged in, so its credentials are not plainly wrong.
	token, noToken := errors.AsType[tokenError](err)
	if token.refused || errors.Is(err, kerr.SaslAuthenticationFailed) {
		_, never := errors.AsType[*neverLoggedInError](err)
		return !never
	} else if noToken {
		return true
	}
	if broker, ok := errors.AsType[*kerr.Error](err); ok {
		return broker.Retriable || errors.Is(broker, kerr.ConcurrentTransactions)
	}
	_, network := errors.AsType[net.Error](err)
	_, hungUp := errors.AsType[*kgo.ErrFirstReadEOF](err)
	return network || hungUp || kgo.IsRetryableBrokerErr(err) || brokerGone(err) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.DeadlineExceeded) ||
		errors.Is(err, kgo.ErrRecordTimeout) || errors.Is(err, kgo.ErrRecordRetries)
}

// brokerGone reports whether a request was meant for a partition's leader that has left the cluster or is not elected yet.
// franz-go neither exports that error nor calls it retryable, so only its text identifies it.
func brokerGone(err error) bool {
	switch wrapper := err.(type) { //nolint:errorlint // This is the walk through the wrappers.
	case interface{ Unwrap() error }:
		return brokerGone(wrapper.Unwrap())
	case interface{ Unwrap() []error }:
		return slices.ContainsFunc(wrapper.Unwrap(), brokerGone)
	}
	return err != nil && err.Error() == "unknown broker"
}

var tlsProperties = certs.Properties{
	Roots:         "ssl.truststore.location",
	SkipHostCheck: "ssl.endpoint.identification.algorithm to nothing",
	Identity:      "ssl.keystore.location",
}

// explain adds the cure to a failure to connect.
func explain(cfg config.Kafka, err error) error {
	return retry.Reword(errors.Join(err, errUnreachable), "cannot connect to Kafka at %s: %s", strings.Join(cfg.Brokers, ","), diagnose(cfg, err))
}

func diagnose(cfg config.Kafka, err error) string {
	if token, ok := errors.AsType[tokenError](err); ok {
		return token.Error()
	}
	if cause := tlsProperties.Explain(err); cause != "" {
		return cause
	}
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	_, hungUp := errors.AsType[*kgo.ErrFirstReadEOF](err)
	hungUp = hungUp || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
	dial, ok := errors.AsType[*net.OpError](err)
	switch {
	case ok && dial.Op == "dial":
		return fmt.Sprintf("%v; check that the broker runs, and bootstrap.servers", dial.Err)
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return fmt.Sprintf("%v; check the credentials in sasl.jaas.config, and sasl.mechanism", err)
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return fmt.Sprintf("it does not offer %s; set sasl.mechanism to one of its sasl.enabled.mechanisms", cfg.SASL.Mechanism)
	case errors.Is(err, kerr.IllegalSaslState):
		return "it expects no login on this port; use a security.protocol without SASL, or the port for SASL"
	case hungUp && cfg.TLS != nil:
		return fmt.Sprintf("it hung up on a client with security.protocol=%s; set that as this listener has it, "+
			"and ssl.keystore.location if it demands a client certificate", protocol(cfg))
	case notTLS, hungUp:
		return fmt.Sprintf("it hung up on a client with security.protocol=%s; set that as this listener has it, "+
			"and check that bootstrap.servers names a broker's port", protocol(cfg))
	}
	if strings.Contains(err.Error(), "tls alert") { // franz-go's guess at an answer that is too long to be Kafka's
		return fmt.Sprintf("it expects TLS, but security.protocol=%s; use SSL or SASL_SSL", protocol(cfg))
	}
	if strings.Contains(err.Error(), "invalid large response size") {
		return "what answers there is not a Kafka broker; check that bootstrap.servers names a broker's port"
	}
	return fmt.Sprintf("%v; check bootstrap.servers, and that security.protocol=%s is as that listener has it", err, protocol(cfg))
}

func protocol(cfg config.Kafka) string {
	name := "PLAINTEXT"
	if cfg.TLS != nil {
		name = "SSL"
	}
	if cfg.SASL != nil {
		name = "SASL_" + name
	}
	return name
}

// WithGrant adds the cure to a refusal by the cluster's ACLs. Any other error is returned as it is.
func WithGrant(err error) error {
	for _, refusal := range []error{
		kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed, kerr.ClusterAuthorizationFailed,
	} {
		if errors.Is(err, refusal) {
			return fmt.Errorf("%w (docs/connections.md lists the rights to grant with kafka-acls.sh)", err)
		}
	}
	return err
}

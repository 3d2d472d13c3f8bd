// Package kafka opens Kafka clients, and explains their errors.
package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walpost/walpost/internal/certs"
	"github.com/walpost/walpost/internal/config"
)

const (
	connectTimeout = 30 * time.Second
	dialTimeout    = 10 * time.Second
)

// Connect returns a client that has reached a broker and authenticated, or an error with the cause and the cure.
// The given options override those from cfg.
func Connect(ctx context.Context, cfg config.Kafka, log *slog.Logger, opts ...kgo.Opt) (*kgo.Client, error) {
	base := []kgo.Opt{
		kgo.SeedBrokers(cfg.Brokers...),
		kgo.Dialer(dialer(cfg.TLS)),
		kgo.ClientID(cmp.Or(cfg.ClientID, "walpost")),
		kgo.Rack(cfg.Rack),
		compression(cfg.Compression),
		kgo.WithLogger(debugLog{log}),
		kgo.DisableClientMetrics(),
		// A broker that hangs up at once may be a dead one behind a load balancer, so the others are tried too.
		kgo.AlwaysRetryEOF(),
	}
	if cfg.SASL == nil {
		return open(ctx, cfg, log, append(base, opts...))
	}
	account := accountFor(cfg)
	base = append(base, kgo.SASL(account.mechanism(cfg)), kgo.Dialer(account.dialer(dialer(cfg.TLS))))
	client, err := open(ctx, cfg, log, append(base, opts...))
	if err != nil && !account.logins.Worked() {
		accounts.CompareAndDelete(account.key, account)
		err = &neverLoggedInError{err}
	}
	return client, err
}

// open probes with the client that it returns, so the probe's connections serve the caller too.
func open(ctx context.Context, cfg config.Kafka, log *slog.Logger, opts []kgo.Opt) (*kgo.Client, error) {
	client, err := kgo.NewClient(opts...)
	if err != nil {
		return nil, fmt.Errorf("setting up a Kafka client: %w", err)
	}
	if err := probe(ctx, cfg, log, client); err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

func dialer(secure *tls.Config) dialFunc {
	plain := &net.Dialer{Timeout: dialTimeout}
	if secure == nil {
		return plain.DialContext
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		host, _, _ := net.SplitHostPort(address)
		return (&tls.Dialer{NetDialer: plain, Config: certs.ForHost(secure, host)}).DialContext(ctx, network, address)
	}
}

// probe asks a bootstrap server for the cluster's brokers, and then makes sure that one of those answers too.
func probe(ctx context.Context, cfg config.Kafka, log *slog.Logger, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	cluster, err := anyAnswers(ctx, client.SeedBrokers())
	if err != nil {
		return explain(cfg, err)
	}
	if _, err := client.Request(ctx, brokersOnly()); err != nil { // The client learns of brokers only this way.
		return explain(cfg, err)
	}
	_, err = anyAnswers(ctx, client.DiscoveredBrokers())
	if errors.Is(err, kerr.SaslAuthenticationFailed) {
		return explain(cfg, err)
	} else if err != nil {
		var advertised []string
		for _, b := range cluster.Brokers {
			advertised = append(advertised, net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port))))
		}
		return fmt.Errorf("the Kafka cluster at %s sends its clients on to %s, which cannot be reached from here: %w; "+
			"mend the brokers' advertised.listeners, or use the listener that is meant for this network",
			strings.Join(cfg.Brokers, ","), strings.Join(advertised, ","), err)
	}
	return checkVersion(cfg, log, cluster.Version)
}

func brokersOnly() *kmsg.MetadataRequest {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{} // nil would ask for all
	return req
}

func anyAnswers(ctx context.Context, brokers []*kgo.Broker) (*kmsg.MetadataResponse, error) {
	err := errNoBrokers
	for _, broker := range brokers {
		var resp *kmsg.MetadataResponse
		for again := true; again; again = isLoginRetry(err) { // The dialer spaces these out.
			resp, err = brokersOnly().RequestWith(ctx, broker)
		}
		if err == nil {
			return resp, nil
		}
	}
	return nil, err
}

// debugLog shows the client's own log at the debug level. Whatever matters also comes back as an error.
type debugLog struct{ log *slog.Logger }

func (l debugLog) Level() kgo.LogLevel {
	if l.log.Enabled(context.Background(), slog.LevelDebug) {
		return kgo.LogLevelInfo
	}
	return kgo.LogLevelNone
}

func (l debugLog) Log(_ kgo.LogLevel, msg string, attrs ...any) { l.log.Debug("kafka: "+msg, attrs...) }

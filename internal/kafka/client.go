// Package kafka opens Kafka clients, and explains their errors.
package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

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
	}
	if cfg.SASL != nil {
		base = append(base, kgo.SASL(mechanism(cfg)))
	}
	// A client of its own keeps a consumer from joining its group, or fetching, before the check has passed.
	if err := probe(ctx, cfg, base); err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(append(base, opts...)...)
	if err != nil {
		return nil, fmt.Errorf("setting up a Kafka client: %w", err)
	}
	return client, nil
}

func dialer(secure *tls.Config) func(ctx context.Context, network, address string) (net.Conn, error) {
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
func probe(ctx context.Context, cfg config.Kafka, opts []kgo.Opt) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	// A broker that hangs up at once may be a dead one behind a load balancer, so the others are tried too.
	client, err := kgo.NewClient(append(slices.Clip(opts), kgo.AlwaysRetryEOF())...)
	if err != nil {
		return fmt.Errorf("setting up a Kafka client: %w", err)
	}
	defer client.Close()

	cluster, err := anyAnswers(ctx, client.SeedBrokers())
	if err != nil {
		return explain(cfg, err)
	}
	if _, err := client.Request(ctx, brokersOnly()); err != nil { // The client learns of brokers only this way.
		return explain(cfg, err)
	}
	if _, err := anyAnswers(ctx, client.DiscoveredBrokers()); err != nil {
		var advertised []string
		for _, b := range cluster.Brokers {
			advertised = append(advertised, net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port))))
		}
		return fmt.Errorf("the Kafka cluster at %s sends its clients on to %s, which cannot be reached from here: %w; "+
			"mend the brokers' advertised.listeners, or use the listener that is meant for this network",
			strings.Join(cfg.Brokers, ","), strings.Join(advertised, ","), err)
	}
	return nil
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
		if resp, err = brokersOnly().RequestWith(ctx, broker); err == nil {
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

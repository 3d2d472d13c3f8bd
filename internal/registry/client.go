// Package registry speaks to a schema registry through Confluent's API, and frames Avro in Confluent's wire format:
// a zero byte, the schema's id in four big-endian bytes, and the datum.
package registry

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/walpost/walpost/internal/certs"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/retry"
)

const (
	requestTimeout = 30 * time.Second
	// rounds is how often each URL is tried before a fault is left to the caller, who has more to undo.
	rounds      = 4
	maxResponse = 32 << 20
)

// Client is one converter's view of its registry. It is safe for concurrent use.
type Client struct {
	cfg *config.Registry
	log *slog.Logger
	// nodes has a client for each URL, and preferred is the one that answered last.
	nodes     []*sr.Client
	preferred atomic.Int64
}

// New returns a client. It makes no request, and holds no connection between requests.
func New(cfg *config.Registry, log *slog.Logger) (*Client, error) {
	c := &Client{cfg: cfg, log: log}
	for _, address := range cfg.URLs {
		node, err := newNode(cfg, address)
		if err != nil {
			return nil, err
		}
		c.nodes = append(c.nodes, node)
	}
	if len(c.nodes) == 0 {
		return nil, errors.New("no schema registry is set: set schema.registry.url")
	}
	return c, nil
}

func newNode(cfg *config.Registry, address string) (*sr.Client, error) {
	parsed, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	// Requests are rare, and a connection left idle since the last may have been dropped unannounced.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	if cfg.TLS != nil {
		transport.TLSClientConfig = certs.ForHost(cfg.TLS, parsed.Hostname())
	}
	options := []sr.ClientOpt{sr.URLs(address), sr.UserAgent("walpost"), sr.PreReq(authorize(cfg)), sr.HTTPClient(&http.Client{
		Timeout:   requestTimeout,
		Transport: boundedTransport{transport},
		// A redirect would turn a POST into a GET, or take the credentials elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})}
	return sr.NewClient(options...)
}

// authorize takes the credentials afresh for each request.
func authorize(cfg *config.Registry) func(*http.Request) error {
	return func(request *http.Request) error {
		if now := cfg.Renewed(); now.Token != "" {
			request.Header.Set("Authorization", "Bearer "+string(now.Token))
		} else if now.User != "" {
			request.SetBasicAuth(now.User, string(now.Password))
		}
		return nil
	}
}

// accounts has, by accountKey, the credentials that a registry has accepted in this process.
var accounts sync.Map

type accountKey struct{ url, user, password, token string }

func (c *Client) account() accountKey {
	return accountKey{c.cfg.URLs[0], c.cfg.User, string(c.cfg.Password), string(c.cfg.Token)}
}

// Ping returns an error if the registry cannot be reached or does not take the credentials.
func (c *Client) Ping(ctx context.Context) error {
	err := c.call(ctx, "connecting", func(node *sr.Client) error {
		_, err := node.SupportedTypes(ctx)
		return err
	})
	// An old registry lacks this resource, and a careful one may not show it to us.
	if status := statusOf(err); status == http.StatusNotFound || status == http.StatusForbidden {
		return nil
	}
	return err
}

// call makes a request, and after a passing fault makes it again at the next URL.
func (c *Client) call(ctx context.Context, doing string, request func(*sr.Client) error) error {
	var backoff retry.Backoff
	first := int(c.preferred.Load())
	for attempt := 1; ; attempt++ {
		node := (first + attempt - 1) % len(c.nodes)
		err := request(c.nodes[node])
		if err == nil {
			c.preferred.Store(int64(node))
			accounts.Store(c.account(), true)
			return nil
		}
		failure := c.explain(err, c.cfg.URLs[node], doing)
		if !failure.transient || attempt == rounds*len(c.nodes) || attempt%len(c.nodes) == 0 && !backoff.Wait(ctx) {
			return failure
		}
		c.log.Debug("retrying", "error", failure)
	}
}

// boundedTransport limits the size of responses, which sr reads whole.
type boundedTransport struct{ http.RoundTripper }

func (t boundedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxResponse)
	}
	return response, err
}

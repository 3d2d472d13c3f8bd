package kafka

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/walpost/walpost/internal/awsiam"
	"github.com/walpost/walpost/internal/config"
)

// mechanism takes the credentials afresh for each login.
func (a *account) mechanism(cfg config.Kafka) sasl.Mechanism {
	secret := func(context.Context) (scram.Auth, error) {
		login := cfg.SASL.Renewed()
		return scram.Auth{User: login.User, Pass: string(login.Password), IsToken: login.IsToken}, nil
	}
	switch cfg.SASL.Mechanism {
	case config.ScramSHA256:
		return scram.Sha256(secret)
	case config.ScramSHA512:
		return scram.Sha512(secret)
	case config.OAuthBearer:
		return bearer(cfg.SASL.OAuth.Extensions, func(ctx context.Context) (string, error) {
			o := cfg.SASL.Renewed().OAuth
			o.TLS = cfg.SASL.OAuth.TLS // Trusted certificates are read at start.
			return a.token(ctx, o)
		})
	case config.MSKIAM:
		// MSK's IAM listener takes both mechanisms, and AWS's library for Go makes tokens for this one.
		return bearer(nil, func(ctx context.Context) (string, error) {
			return awsiam.MSKToken(ctx, cfg.SASL.AWS, cfg.Brokers[0])
		})
	default:
		return plain.Plain(func(context.Context) (plain.Auth, error) {
			login := cfg.SASL.Renewed()
			return plain.Auth{User: login.User, Pass: string(login.Password)}, nil
		})
	}
}

// tokenError is a failure to get a token, which is no fault of the broker's.
type tokenError struct {
	error
	// refused is set if the endpoint has refused the client.
	refused bool
}

func bearer(extensions map[string]string, get func(context.Context) (string, error)) sasl.Mechanism {
	return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
		token, err := get(ctx)
		if _, known := errors.AsType[tokenError](err); err != nil && !known {
			err = tokenError{error: err}
		}
		return oauth.Auth{Token: token, Extensions: extensions}, err
	})
}

func (a *account) token(ctx context.Context, o config.OAuth) (string, error) {
	switch {
	case o.Endpoint != "":
		return a.tokens.get(ctx, o)
	case o.Token != "":
		return string(o.Token), nil
	case o.File == "":
		return unsignedToken(o.Claims)
	}
	token, err := os.ReadFile(o.File) // each time, since whoever writes it also renews it
	if err != nil {
		return "", fmt.Errorf("reading the OAuth token: %w", err)
	}
	return strings.TrimSpace(string(token)), nil
}

func unsignedToken(claims map[string]string) (string, error) {
	now := time.Now()
	all := map[string]any{"iat": now.Unix(), "exp": now.Add(time.Hour).Unix()}
	for name, value := range claims {
		all[name] = value
	}
	payload, err := json.Marshal(all)
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(payload) + ".", err
}

// tokenCache fetches tokens from an endpoint with a client's credentials.
type tokenCache struct {
	mu     sync.Mutex
	cached string
	// trust is how the endpoint was checked. A client with other TLS settings fetches a token of its own.
	trust *tls.Config
	// renew is half way through the token's life, since a broker ends a session when its token does.
	renew time.Time
}

// drop has the next login fetch a new token.
func (c *tokenCache) drop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.renew = time.Time{}
}

func (c *tokenCache) get(ctx context.Context, o config.OAuth) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if o.TLS == c.trust && time.Now().Before(c.renew) {
		return c.cached, nil
	}
	grant := clientcredentials.Config{ClientID: o.ClientID, ClientSecret: string(o.ClientSecret), TokenURL: o.Endpoint, Scopes: strings.Fields(o.Scope)}
	if o.Audience != "" {
		grant.EndpointParams = url.Values{"audience": {o.Audience}}
	}
	client := &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: o.TLS, DisableKeepAlives: true},
		Timeout:   dialTimeout,
		// A redirect could take the secret to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := refusal.Response.StatusCode // The body is left out: it may repeat the request.
		return "", tokenError{
			fmt.Errorf("the token endpoint %s answers %s; check its URL, and the client's id, secret and scope", o.Endpoint, refusal.Response.Status),
			status < http.StatusInternalServerError && status != http.StatusTooManyRequests,
		}
	} else if err != nil {
		return "", fmt.Errorf("fetching an OAuth token: %w; check sasl.oauthbearer.token.endpoint.url, and for a private authority the option ssl.truststore.location in sasl.jaas.config", err)
	}
	c.cached, c.trust, c.renew = token.AccessToken, o.TLS, time.Now().Add(time.Until(token.Expiry)/2)
	return c.cached, nil
}

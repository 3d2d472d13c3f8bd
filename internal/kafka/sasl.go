package kafka

import (
	"context"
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

func mechanism(cfg config.Kafka) sasl.Mechanism {
	login := cfg.SASL
	secret := scram.Auth{User: login.User, Pass: string(login.Password), IsToken: login.IsToken}
	switch login.Mechanism {
	case config.ScramSHA256:
		return secret.AsSha256Mechanism()
	case config.ScramSHA512:
		return secret.AsSha512Mechanism()
	case config.OAuthBearer:
		return bearer(login.OAuth.Extensions, tokenSource(login.OAuth))
	case config.MSKIAM:
		// MSK's IAM listener takes both mechanisms, and AWS's library for Go makes tokens for this one.
		return bearer(nil, func(ctx context.Context) (string, error) { return awsiam.MSKToken(ctx, login.AWS, cfg.Brokers[0]) })
	default:
		return plain.Auth{User: login.User, Pass: string(login.Password)}.AsMechanism()
	}
}

// tokenError is a failure to get a token, which is no fault of the broker's.
type tokenError struct {
	error
	// lasting is set if the endpoint has refused the client.
	lasting bool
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

func tokenSource(o config.OAuth) func(context.Context) (string, error) {
	if o.Endpoint != "" {
		return (&endpoint{OAuth: o}).token
	}
	return func(context.Context) (string, error) {
		switch {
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

// endpoint fetches tokens with a client's credentials.
type endpoint struct {
	config.OAuth

	mu     sync.Mutex
	cached string
	// renew is half way through the token's life, since a broker ends a session when its token does.
	renew time.Time
}

func (e *endpoint) token(ctx context.Context) (string, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Now().Before(e.renew) {
		return e.cached, nil
	}
	grant := clientcredentials.Config{ClientID: e.ClientID, ClientSecret: string(e.ClientSecret), TokenURL: e.Endpoint, Scopes: strings.Fields(e.Scope)}
	if e.Audience != "" {
		grant.EndpointParams = url.Values{"audience": {e.Audience}}
	}
	client := &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: e.TLS, DisableKeepAlives: true},
		Timeout:   dialTimeout,
		// A redirect could take the secret to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := refusal.Response.StatusCode // The body is left out: it may repeat the request.
		return "", tokenError{
			fmt.Errorf("the token endpoint %s answers %s; check its URL, and the client's id, secret and scope", e.Endpoint, refusal.Response.Status),
			status < http.StatusInternalServerError && status != http.StatusTooManyRequests,
		}
	} else if err != nil {
		return "", fmt.Errorf("fetching an OAuth token: %w; check sasl.oauthbearer.token.endpoint.url, and for a private authority the option ssl.truststore.location in sasl.jaas.config", err)
	}
	e.cached, e.renew = token.AccessToken, time.Now().Add(time.Until(token.Expiry)/2)
	return e.cached, nil
}

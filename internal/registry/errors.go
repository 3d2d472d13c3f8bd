package registry

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/walpost/walpost/internal/certs"
	"github.com/walpost/walpost/internal/config"
)

// maxQuoted is how much of a registry's answer an error repeats. Some hold the whole schema, or a proxy's web page.
const maxQuoted = 400

// requestError is a failed request. It wraps nothing, so that nobody takes its cause for PostgreSQL's or Kafka's.
type requestError struct {
	message   string
	status    int // zero if no answer came
	transient bool
}

func (e *requestError) Error() string { return e.message }

func (e *requestError) Temporary() bool { return e.transient }

// Transient reports whether err comes from a registry that is unreachable or unwell, and may be well later.
func Transient(err error) bool {
	failure, ok := errors.AsType[*requestError](err)
	return ok && failure.transient
}

// statusOf returns the HTTP status behind err. Confluent's finer error codes are no guide: Apicurio leaves them zero.
func statusOf(err error) int {
	if failure, ok := errors.AsType[*requestError](err); ok {
		return failure.status
	}
	return 0
}

func (c *Client) explain(err error, address, doing string) *requestError {
	failure := &requestError{}
	var cause, cure string
	if response, ok := errors.AsType[*sr.ResponseError](err); ok {
		failure.status = response.StatusCode
		failure.transient, cure = judgeStatus(response.StatusCode)
		if response.StatusCode == http.StatusUnauthorized { // Credentials that have worked may work again.
			_, failure.transient = accounts.Load(c.account())
		}
		cause = fmt.Sprintf("status %d: %s", response.StatusCode, response.Error())
	} else if cure = handshakeCures.Explain(err); cure != "" {
		cause = "the TLS handshake failed"
	} else {
		failure.transient, cure = judgeFault(err)
		if request, ok := errors.AsType[*url.Error](err); ok {
			err = request.Err
		}
		cause = err.Error()
	}
	failure.message = fmt.Sprintf("schema registry %s: %s: %s", address, doing, c.quote(cause))
	if cure != "" {
		failure.message += "; " + cure
	}
	return failure
}

const (
	cureAddress = "check that schema.registry.url is the root of Confluent's API, which in Apicurio is /apis/ccompat/v7 or v6"
	cureRunning = "check that it is running, and schema.registry.url"
)

var handshakeCures = certs.Properties{
	Roots:         "schema.registry.ssl.truststore.location",
	SkipHostCheck: "schema.registry.ssl.endpoint.identification.algorithm to nothing",
	Identity:      "schema.registry.ssl.keystore.location",
}

func judgeStatus(status int) (transient bool, cure string) {
	switch {
	case status == http.StatusUnauthorized:
		return false, "check basic.auth.credentials.source and basic.auth.user.info, or bearer.auth.token"
	case status == http.StatusForbidden:
		return false, "let this account read the subjects and, unless auto.register.schemas is false, write them"
	case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return true, ""
	case status < http.StatusBadRequest, status == http.StatusMethodNotAllowed:
		return false, cureAddress
	}
	return false, ""
}

func judgeFault(err error) (transient bool, cure string) {
	_, unanswered := errors.AsType[*url.Error](err)
	_, broken := errors.AsType[*net.OpError](err)
	var slow interface{ Timeout() bool }
	switch {
	case errors.Is(err, http.ErrSchemeMismatch):
		return false, "write http:// in schema.registry.url"
	case unanswered, broken, errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, context.Canceled),
		errors.As(err, &slow) && slow.Timeout():
		return true, cureRunning
	}
	return false, cureAddress
}

// quote makes one short line of what a server said, without the credentials if it has echoed them.
func (c *Client) quote(text string) string {
	var secrets []string
	for _, cfg := range []*config.Registry{c.cfg.Renewed(), c.cfg} {
		secrets = append(secrets, string(cfg.Token))
		if password := string(cfg.Password); password != "" {
			secrets = append(secrets, base64.StdEncoding.EncodeToString([]byte(cfg.User+":"+password)), password)
		}
	}
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, c.cfg.Password.String())
		}
	}
	if len(text) > maxQuoted {
		text = text[:maxQuoted] + "…"
	}
	return strings.Join(strings.Fields(strings.ToValidUTF8(text, "")), " ")
}

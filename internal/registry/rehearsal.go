package registry

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/walpost/walpost/envelope"
)

type rehearsalKey struct{}

// Rehearse returns a context under which [Client.Header] registers nothing, but fails where registering would.
// The headers that it then returns are of no use.
func Rehearse(ctx context.Context) context.Context {
	return context.WithValue(ctx, rehearsalKey{}, true)
}

func rehearsing(ctx context.Context) bool { return ctx.Value(rehearsalKey{}) != nil }

// wouldRegister asks whether the subject's compatibility rule takes a schema.
func (c *Client) wouldRegister(ctx context.Context, subject, text string, ours *envelope.AvroSchema) (int, error) {
	const anyID, latest = 1, -1
	if id, err := c.find(ctx, subject, text); err == nil || Transient(err) {
		return id, err
	}
	var verdict sr.CheckCompatibilityResult
	err := c.call(ctx, "testing a schema against subject "+subject, func(node *sr.Client) (err error) {
		verdict, err = node.CheckCompatibility(ctx, subject, latest, sr.Schema{Schema: text})
		return err
	})
	switch status := statusOf(err); {
	case err == nil && !verdict.Is:
		return 0, c.refusal(ctx, subject, ours, errors.New(c.quote("it is not compatible "+strings.Join(verdict.Messages, " "))))
	case Transient(err), status == http.StatusUnauthorized:
		return 0, err
	}
	return anyID, nil // The subject is new, or this account may register but not test.
}

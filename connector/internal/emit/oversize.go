package emit

import (
	"context"
	"errors"
	"fmt"

	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/connector/internal/publish"
)

// oversizeError is a record that is larger than its topic allows.
type oversizeError struct {
	what  string
	size  int
	topic *publish.Topic
}

func (e oversizeError) Error() string {
	return fmt.Sprintf("%s takes %d bytes, and the %s of topic %s allows %d",
		e.what, e.size, e.topic.LimitSetting, e.topic.Name, e.topic.Limit)
}

// enlarge has the topic's limit raised if cause is an [oversizeError]. It returns nil if the cause remains.
func (e *Emitter) enlarge(ctx context.Context, cause error) error {
	if oversize, ok := errors.AsType[oversizeError](cause); ok {
		return e.topics.Enlarge(ctx, oversize.topic, oversize.size)
	}
	return nil
}

// unfit deals with a change that cannot be published as it is. It returns nil if the stream may go on without it.
func (e *Emitter) unfit(ctx context.Context, t *Table, event *plan.Event, reselected []int, cause error) error {
	if err := e.enlarge(ctx, cause); err != nil {
		return err
	}
	// A bad signal never stops the stream, and a row that is too large is one.
	if e.cfg.Events.SkipFailed || e.cfg.Signals.IsTable(t.Schema, t.Name) {
		return e.withhold(ctx, t, event, reselected, cause)
	}
	return cause
}

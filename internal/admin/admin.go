// Package admin is the work of the commands that look after a connector or sink from outside.
// Whatever changes something is first planned, as a [Change], so that the user can be asked.
package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/walpost/walpost/internal/retry"
)

// Change is something that a command has found it can do, and has not yet done.
type Change struct {
	// Steps say what will happen, and Notes what to know beforehand.
	Steps []string `json:"steps"`
	Notes []string `json:"notes,omitempty"`
	// Apply does it. It refuses if the connector or sink has been started meanwhile.
	Apply func(context.Context) error `json:"-"`
}

func (c *Change) step(format string, args ...any) {
	c.Steps = append(c.Steps, fmt.Sprintf(format, args...))
}

func (c *Change) note(format string, args ...any) {
	c.Notes = append(c.Notes, fmt.Sprintf(format, args...))
}

var (
	// ErrBadOffset means that an offset is malformed, or is one that cannot be gone on from.
	ErrBadOffset = errors.New("the offset cannot be used")
	// ErrRunning means that a change was refused because the connector or sink runs.
	ErrRunning = errors.New("it is running")
)

// refuse returns an error with a message of its own that counts as kind.
func refuse(kind error, format string, args ...any) error { return retry.Reword(kind, format, args...) }

// stopping is how long a command waits for a connector or sink that may be just stopping.
const stopping = 3 * time.Second

func pause(ctx context.Context) error { return retry.Sleep(ctx, 100*time.Millisecond) }

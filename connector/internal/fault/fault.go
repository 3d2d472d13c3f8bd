// Package fault tells the errors that may pass by themselves from those that a person must mend.
package fault

import (
	"errors"

	"github.com/walpost/walpost/connector/internal/publish"
	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/registry"
)

// ErrNotYet means that the server cannot go on from our position now, but may once it has caught up or is promoted.
var ErrNotYet = errors.New("waiting for the server")

// Transient reports whether connecting afresh may get past err.
func Transient(err error) bool {
	return errors.Is(err, publish.ErrInterrupted) || errors.Is(err, wal.ErrSilent) || errors.Is(err, wal.ErrExportLost) ||
		errors.Is(err, wal.ErrMoved) || errors.Is(err, ErrNotYet) ||
		postgres.Transient(err) || kafka.Transient(err) || registry.Transient(err)
}

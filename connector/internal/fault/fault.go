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

// Transient reports whether connecting afresh may get past err.
func Transient(err error) bool {
	return errors.Is(err, publish.ErrInterrupted) || errors.Is(err, wal.ErrSilent) || errors.Is(err, wal.ErrExportLost) ||
		postgres.Transient(err) || kafka.Transient(err) || registry.Transient(err)
}

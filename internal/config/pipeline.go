// Package config reads the files that users already have, checks them against one table of properties,
// and gives the rest of walpost typed settings.
package config

import (
	"log/slog"
	"strings"
)

// Pipeline is all that one file describes.
type Pipeline struct {
	// Source is nil if the file has only sinks.
	Source *Source
	Sinks  []*Sink
	Remarks
}

// Remarks is what the user should hear of a configuration that has no mistakes.
type Remarks struct {
	// Ignored holds the keys that have no effect.
	Ignored  []string
	Warnings []Remark
}

// Log writes the remarks out.
func (r Remarks) Log(log *slog.Logger) {
	if len(r.Ignored) > 0 {
		log.Info("ignoring properties that have no effect here", "properties", strings.Join(r.Ignored, ","))
	}
	for _, warning := range r.Warnings {
		log.Warn(warning.String())
	}
}

// Secret is a value that prints as asterisks. Convert it to a string to use it.
type Secret string

const hidden = "********"

// String hides the value from fmt.
func (Secret) String() string { return hidden }

// GoString hides the value from fmt's %#v.
func (Secret) GoString() string { return hidden }

// MarshalText hides the value from encoders, even inside a struct.
func (Secret) MarshalText() ([]byte, error) { return []byte(hidden), nil }

// LogValue hides the value from slog.
func (s Secret) LogValue() slog.Value { return slog.StringValue(s.String()) }

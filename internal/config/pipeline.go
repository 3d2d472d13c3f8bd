// Package config reads the files that users already have, checks them against one table of properties,
// and gives the rest of walpost typed settings.
package config

import "log/slog"

// Pipeline is all that one file describes.
type Pipeline struct {
	// Source is nil if the file has only sinks.
	Source *Source
	Sinks  []*Sink
}

// Secret is a value that prints as asterisks. Convert it to a string to use it.
type Secret string

// String hides the value from fmt.
func (Secret) String() string { return "********" }

// LogValue hides the value from slog.
func (s Secret) LogValue() slog.Value { return slog.StringValue(s.String()) }

package config

import "errors"

// ErrFilterNeedsSignals refuses SQL that comes through the request channel, which nobody chose to open.
var ErrFilterNeedsSignals = errors.New("a filter is SQL, which the connector takes only if signals are enabled. " +
	"Name a table in signal.data.collection, or add kafka to signal.enabled.channels, and restart the connector")

// Enabled reports whether the user has set up a channel for signals.
func (s *Signals) Enabled() bool { return s.FromTable && s.Table != "" || s.Topic != "" }

package config

import (
	"cmp"
	"slices"
	"strings"
)

// IsTableTopic reports whether a topic is named like that of a captured table other than the signal table.
func (s *Source) IsTableTopic(topic string) bool {
	t := &s.Topics
	delimiter := cmp.Or(t.delimiter, ".")
	others := append(t.Fixed(), s.Signals.Topic, s.Events.DeadLetters, t.Table(s.Signals.Schema, s.Signals.Table))
	table, ours := strings.CutPrefix(topic, t.Prefix+delimiter)
	return ours && strings.Contains(table, delimiter) && !slices.Contains(others, topic)
}

package config

import (
	"fmt"
	"slices"
	"strings"
)

// Destinations is where the transforms may send the records of a topic, as far as its name tells.
type Destinations struct {
	// Topics has one name unless a predicate looks at more than the topic.
	Topics []string
	// ByValue is set if a column's value may choose yet other topics, as in an outbox.
	ByValue bool
	// Flattened is set if a transform may take a table's envelopes or keys apart.
	Flattened bool
}

// Only returns the topic that gets all of the records, if there is one.
func (d Destinations) Only() (topic string, ok bool) {
	if d.ByValue || len(d.Topics) != 1 {
		return "", false
	}
	return d.Topics[0], true
}

// maxDestinations bounds what a chain of routers with predicates can make of one topic.
const maxDestinations = 64

// Destinations follows a topic through the chain of transforms. It takes no account of the records that are dropped.
func (s *Source) Destinations(topic string) (Destinations, error) {
	d := Destinations{Topics: []string{topic}}
	ofTable := !slices.Contains(s.Topics.Fixed(), topic)
	for i := range s.Transforms {
		t := &s.Transforms[i]
		var next []string
		for _, name := range d.Topics {
			may, must, err := t.When.onTopic(name)
			if !must {
				next = append(next, name)
			}
			if may && err == nil {
				next, err = d.follow(next, t, name, ofTable)
			}
			if err != nil {
				return d, fmt.Errorf("%s: %w", t, err)
			}
		}
		slices.Sort(next)
		if d.Topics = slices.Compact(next); len(d.Topics) > maxDestinations {
			d.Topics, d.ByValue = nil, true
		}
	}
	return d, nil
}

// follow appends where one transform sends a topic's records.
func (d *Destinations) follow(next []string, t *Transform, topic string, ofTable bool) ([]string, error) {
	d.Flattened = d.Flattened || ofTable && t.flattens()
	var route *Rewrite
	switch op := t.Operation.(type) {
	case RegexRouter:
		route = op.Topic
	case LogicalRouter:
		route = op.Topic
	case ExtractNewRecordState:
		d.ByValue = d.ByValue || ofTable && op.RouteBy != ""
	case EventRouter:
		if ofTable {
			d.ByValue = true
			return next, nil
		}
	}
	if route == nil {
		return append(next, topic), nil
	}
	routed, _, err := route.Apply(topic)
	if _, logical := t.Operation.(LogicalRouter); logical && routed == "" {
		routed = topic
	}
	return append(next, routed), err
}

// flattens reports whether the transform takes an envelope or its key apart.
func (t *Transform) flattens() bool {
	switch t.Operation.(type) {
	case ExtractNewRecordState, EventRouter, ExtractField, HoistField, Flatten, ValueToKey:
		return true
	}
	return false
}

// onTopic reports whether a predicate may hold for a record of a topic, and whether it must.
func (p *Predicate) onTopic(topic string) (may, must bool, err error) {
	if p == nil || p.Topic == nil {
		return true, p == nil, nil
	}
	matches, err := p.Topic.Match(topic)
	return matches != p.Negate, matches != p.Negate, err
}

// Reroutes reports whether any transform may change a record's topic.
func (s *Source) Reroutes() bool {
	return slices.ContainsFunc(s.Transforms, func(t Transform) bool {
		switch op := t.Operation.(type) {
		case RegexRouter, LogicalRouter, EventRouter:
			return true
		case ExtractNewRecordState:
			return op.RouteBy != ""
		}
		return false
	})
}

// CheckRouted refuses a name that a transform has made, and that is no topic for records of the user's.
// A row's value may choose it, and must not get to write the connector's offsets or its signals.
func (s *Source) CheckRouted(topic string) error {
	switch {
	case topic == "" || topic == "." || topic == ".." || len(topic) > maxTopicName || !topicName.MatchString(topic):
		return fmt.Errorf("%.80q is not the name of a topic, which has up to %d letters, digits, dots, hyphens and underscores", topic, maxTopicName)
	case strings.HasPrefix(topic, "__walpost"), topic == s.Signals.Topic, slices.Contains(s.Topics.ConnectOffsets, topic),
		slices.Contains([]string{"__consumer_offsets", "__transaction_state", "__share_group_state"}, topic):
		return fmt.Errorf("topic %s is kept for offsets, signals or other state", topic)
	}
	return nil
}

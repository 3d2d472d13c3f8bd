package transform

import (
	"slices"

	"github.com/walpost/walpost/connector/internal/tree"
	"github.com/walpost/walpost/internal/config"
)

// routeLogically is ToLogicalTopicRouter. It reports whether the topic matched.
func (r *Record) routeLogically(op config.LogicalRouter) bool {
	topic, matched := r.rewrite(op.Topic, r.Topic)
	if !matched || topic == "" {
		return false
	}
	name := func(suffix string) string { return op.SchemaNames.Schema(topic + suffix) }
	if r.IsNull(r.Key) {
		r.Key = nil
	} else if r.open(r.Key, "key") {
		r.Key.Schema.Name = name(".Key")
		r.identify(op)
	}
	if isEnvelope(r.Value) && !r.IsNull(r.Value) {
		r.Value.Schema.Name, r.Value.Fields = name(".Envelope"), slices.Clone(r.Value.Fields)
		for i, field := range r.Value.Fields {
			if field.Name == "before" || field.Name == "after" {
				r.Value.Fields[i].Schema.Name = name(".Value")
			}
		}
	}
	r.Topic = topic
	return true
}

// identify adds to the key the field that tells which topic the record came from.
func (r *Record) identify(op config.LogicalRouter) {
	if op.KeyField == "" {
		return
	}
	identifier, optional := r.Topic, r.Key.Schema.Optional
	if op.Identifier != nil {
		identifier, _ = r.rewrite(op.Identifier, r.Topic)
	}
	r.rebuild(r.Key, append(slices.Clone(r.Key.Fields), tree.Constant(op.KeyField, identifier)))
	r.Key.Schema.Optional = optional
}

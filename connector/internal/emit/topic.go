package emit

import (
	"context"
	"slices"
	"strings"

	"github.com/walpost/walpost/connector/internal/publish"
	"github.com/walpost/walpost/offsets"
)

// findTopic sets a table's Topic, and creates that if it is sure to be needed.
func (e *Emitter) findTopic(ctx context.Context, t *Table) error {
	name, keyless, unique := t.plan.Topic, len(t.Key) == 0, t.KeyUnique
	t.described = true
	shared := false
	if x := t.plan.Transformed; x != nil {
		destinations, err := e.cfg.Destinations(name)
		if err != nil {
			return err
		}
		var only bool
		// A name that is none fails with the first record, which says more.
		if name, only = destinations.Only(); !only || x.Silent || name != t.plan.Topic && e.cfg.CheckRouted(name) != nil {
			t.Topic, t.scattered, t.described = &publish.Topic{Name: t.plan.Topic}, true, false
			return nil
		}
		if shared, err = e.isShared(name); err != nil {
			return err
		}
		keyless, unique = x.Keyless, x.Unique && !shared && e.isNamedAfter(name, t)
		t.described = x.Intact && !shared
	}
	var err error
	if keyless {
		t.Topic, err = e.topics.Keyless(ctx, name)
	} else {
		t.Topic, err = e.topics.Table(ctx, name, unique && !t.plan.KeysMerge)
	}
	if err == nil && t.plan.KeysMerge && t.Topic.Compacted && !e.warned["keys "+name] {
		e.warned["keys "+name] = true
		e.log.Warn("different keys of a table can have the same bytes, and would replace one another "+
			"in its compacted topic; set the topic's cleanup.policy to delete", "table", t.name, "topic", name)
	}
	if err == nil && shared && t.Topic.Compacted && !e.warned["topic "+name] {
		e.warned["topic "+name] = true
		e.log.Warn("the transforms send several tables to a compacted topic, in which rows with the same key replace one another; "+
			"unless their keys differ, set its cleanup.policy to delete", "topic", name, "from", strings.Join(e.routing.sources[name], ","))
	}
	return err
}

// describes reports whether shapes and floors are true of a table's topic. Another table may come to share that at any time.
func (e *Emitter) describes(t *Table) bool {
	return t.described && len(e.routing.sources[t.Topic.Name]) <= 1
}

// isShared reports whether the transforms may send the records of more than one table, or other records too, to a topic.
func (e *Emitter) isShared(topic string) (bool, error) {
	if !e.cfg.Reroutes() {
		return false, nil
	}
	r, topics := &e.routing, &e.cfg.Topics
	if r.followed == nil {
		r.followed, r.sources, r.tables = map[string]bool{"": true}, map[string][]string{}, map[*offsets.Table]bool{}
	}
	all := topics.Fixed()
	for table := range e.state.All() {
		if !r.tables[table] {
			r.tables[table] = true
			all = append(all, topics.Table(table.Schema, table.Name))
		}
	}
	for _, from := range slices.DeleteFunc(all, func(from string) bool { return r.followed[from] }) {
		destinations, err := e.cfg.Destinations(from)
		if err != nil {
			return false, err
		}
		r.followed[from] = true
		for _, to := range destinations.Topics {
			r.sources[to] = append(r.sources[to], from)
		}
	}
	return len(r.sources[topic]) > 1, nil
}

// isNamedAfter reports whether a topic has a table's name in its own, and the schema's unless that is public.
// A router that loses either may be there to merge shards or tenants, of which more can come.
func (e *Emitter) isNamedAfter(topic string, t *Table) bool {
	has := func(name string) bool {
		topics := &e.cfg.Topics
		return strings.Contains(topic, strings.TrimPrefix(topics.Table("", name), topics.Table("", "")))
	}
	return topic == t.plan.Topic || has(t.Name) && (t.Schema == "public" || has(t.Schema))
}

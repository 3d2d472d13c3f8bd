package offsets

import (
	"maps"
	"slices"
	"time"

	"github.com/walpost/walpost/envelope"
)

// TopicState is what a connector remembers of a topic that it writes to. With this it can tell whether the topic
// still holds what was committed.
type TopicState struct {
	Name string `json:"name"`
	// ID is Kafka's ID of the topic, in base64. A topic that was created again has another ID.
	// It is empty if the topic is missing, or if the brokers are too old to have IDs.
	ID string `json:"id,omitempty"`
	// Ends has an offset for each partition, up to which records were committed. It lags by a few seconds, so that
	// a commit need not store it. A missing topic has none.
	Ends []int64 `json:"ends,omitempty"`
	// Starts has an offset for each partition, from which on a compacted topic has every row of its table.
	Starts []int64 `json:"starts,omitempty"`
	// Compacted is set if the topic is meant to hold the latest record of every key.
	Compacted bool `json:"compacted,omitempty"`
	// NeedsCompaction is set while such a topic is not compacted, since a broker created it and walpost may not alter it.
	NeedsCompaction bool `json:"needsCompaction,omitempty"`
	// Partitions is how many partitions the topic had when last seen.
	Partitions int32 `json:"partitions,omitempty"`
	// KeyPartitions is how many partitions the keys are hashed over. Zero means all that the topic has.
	KeyPartitions int32 `json:"keyPartitions,omitempty"`
	// Loss says how the topic lost records, until they are on their way again.
	Loss Loss `json:"loss,omitempty"`
	// BackedUp is set on the offsets topic once it has a copy of the control topic's table schemas and floors.
	BackedUp bool `json:"backedUp,omitempty"`
}

// Loss is the way in which a topic lost records. Its text completes a sentence that begins with the topic.
type Loss string

// The kinds of loss. LossExpired is a trim of a topic whose policy includes delete.
const (
	LossDeleted     Loss = "was deleted"
	LossSetBack     Loss = "was set back"
	LossTrimmed     Loss = "was trimmed"
	LossExpired     Loss = "lost records to retention"
	LossRepartition Loss = "has keys that moved between partitions"
)

// IsTrim reports whether the topic lost only its oldest records.
func (l Loss) IsTrim() bool { return l == LossTrimmed || l == LossExpired }

// Clone returns a copy that shares no memory with t.
func (t TopicState) Clone() TopicState {
	t.Ends, t.Starts = slices.Clone(t.Ends), slices.Clone(t.Starts)
	return t
}

// The kinds of record that are stored under a name.
const (
	kindTopic   = "topic"
	kindRequest = "request"
)

// named is the part of a [State] that is stored as one record for each topic and each request.
type named struct {
	topics map[string]TopicState
	// requests has what [named.Handled] returns, by ID.
	requests map[string]time.Time
	// pending has the records that are yet to be stored. A nil value is a tombstone.
	pending map[namedKey]*namedValue
}

type namedKey struct{ kind, name string }

// namedValue is part of a record's value in format 1.
type namedValue struct {
	Topic     *TopicState `json:"topic,omitempty"`
	Requested time.Time   `json:"requested,omitzero"`
}

// Topics returns the state of each topic, by name.
func (n *named) Topics() map[string]TopicState { return maps.Clone(n.topics) }

// SetTopic stores a topic's state.
func (n *named) SetTopic(topic TopicState) { n.put(kindTopic, topic.Name, &namedValue{Topic: &topic}) }

// RemoveTopic removes a topic's state.
func (n *named) RemoveTopic(name string) { n.put(kindTopic, name, nil) }

// Handled returns the time up to which the requests with this ID have been acted on. It is zero for a new ID.
func (n *named) Handled(id string) time.Time { return n.requests[id] }

// SetHandled notes that the requests with this ID that were sent up to a time have been acted on.
func (n *named) SetHandled(id string, until time.Time) {
	if until.After(n.requests[id]) {
		n.put(kindRequest, id, &namedValue{Requested: until.UTC()})
	}
}

// PruneHandled removes the notes that end before a time.
func (n *named) PruneHandled(before time.Time) {
	for id, until := range n.requests {
		if until.Before(before) {
			n.put(kindRequest, id, nil)
		}
	}
}

// TouchAll has the whole state stored again.
func (s *State) TouchAll() {
	for table := range s.All() {
		s.Touch(table)
	}
	s.TouchSignals()
	for _, topic := range s.topics {
		s.SetTopic(topic)
	}
	for id, until := range s.requests {
		s.put(kindRequest, id, &namedValue{Requested: until})
	}
}

func (n *named) put(kind, name string, value *namedValue) {
	if n.pending == nil {
		n.pending = map[namedKey]*namedValue{}
	}
	n.pending[namedKey{kind, name}] = value
	if value == nil {
		value = &namedValue{}
	}
	n.applyNamed(kind, name, *value)
}

// applyNamed takes in a record. It skips the kinds that it does not know.
func (n *named) applyNamed(kind, name string, value namedValue) {
	if n.topics == nil {
		n.topics, n.requests = map[string]TopicState{}, map[string]time.Time{}
	}
	switch {
	case kind == kindTopic && value.Topic == nil:
		delete(n.topics, name)
	case kind == kindTopic:
		n.topics[name] = *value.Topic
	case kind == kindRequest && value.Requested.IsZero():
		delete(n.requests, name)
	case kind == kindRequest:
		n.requests[name] = value.Requested
	}
}

// Ceiling returns a version that rises with the position, and whose first part no published event exceeds.
func (o *Offset) Ceiling() envelope.Version {
	return envelope.Version{Commit: o.Base + uint64(max(o.Previous, o.Position.Commit)), Change: uint64(o.Horizon)}
}

// RaiseAbove makes all later versions higher than v, if v is higher than every version published so far.
// It reports whether the base has changed. The stream must stand between two transactions.
func (o *Offset) RaiseAbove(v envelope.Version) bool {
	latest := o.ChangeVersion(o.Horizon)
	if latest.Compare(v) >= 0 {
		return false
	}
	o.Base += v.Commit - latest.Commit + 1
	return true
}

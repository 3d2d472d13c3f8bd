package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/kafka"
)

// restorer notices that the workers' topic has lost records, and writes the connectors again from the view, which is
// then the only copy of their configurations.
type restorer struct {
	store *store
	// id is the ID of the topic that the view was read from, and end is how far that topic is known to reach.
	id  kadm.TopicID
	end int64
	// loss is set from when a loss is noticed until the topic is whole again.
	loss loss
}

// loss says what became of the topic.
type loss string

const (
	deleted loss = "it was deleted"
	setBack loss = "it was restored from an older copy"
	trimmed loss = "its oldest records were deleted"
)

// run returns nil once the topic has all the connectors that the view has.
func (r *restorer) run(ctx context.Context) error {
	var err error
	if r.loss == "" {
		if r.loss, err = r.findLoss(ctx); r.loss == "" {
			return err
		}
	}
	s := r.store
	if err := s.acquire(ctx); err != nil {
		return err
	}
	defer s.release()
	if err := r.restore(ctx); err != nil {
		return fmt.Errorf("restoring topic %s, since %s: %w", s.cfg.Topic(), r.loss, err)
	}
	s.log.Warn("restored the workers' topic from memory", "topic", s.cfg.Topic(), "cause", r.loss)
	*r = restorer{store: s}
	return nil
}

func (r *restorer) findLoss(ctx context.Context) (loss, error) {
	s, topic := r.store, r.store.cfg.Topic()
	oldest := int64(-1)
	s.read(func(v *view) {
		r.end = max(r.end, s.next)
		for _, offset := range v.offsets {
			if oldest < 0 || offset < oldest {
				oldest = offset
			}
		}
	})
	admin := kadm.NewClient(s.client)
	topics, err := admin.ListTopics(ctx, topic)
	if err == nil {
		err = topics.Error()
	}
	switch id := topics[topic].ID; {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		// A broker that is starting may say so of a topic that exists. Only a new ID proves a loss, at the next run.
		return "", cmp.Or(s.ensureTopic(ctx), err)
	case err != nil:
		return "", err
	case r.id == kadm.TopicID{}:
		r.id = id
	case r.id != id:
		return deleted, nil
	}
	ends, err := kafka.EndOffsets(ctx, s.client, topic)
	if err != nil {
		return "", err
	} else if ends[0] < r.end {
		return setBack, nil
	}
	starts, err := admin.ListStartOffsets(ctx, topic)
	if start, ok := starts.Lookup(topic, 0); ok && oldest >= 0 && start.Offset > oldest {
		return trimmed, nil
	}
	return "", err
}

// restore writes what the topic lacks, and has the store follow the topic from there.
func (r *restorer) restore(ctx context.Context) error {
	s := r.store
	s.client.PurgeTopicsFromClient(s.cfg.Topic())
	if err := s.ensureTopic(ctx); err != nil {
		return err
	}
	producer, err := s.fence(ctx)
	if err != nil {
		return err
	}
	defer producer.close()
	stored, _, err := s.load(ctx)
	if err != nil {
		return err
	}
	var records []*kgo.Record
	s.read(func(known *view) { records = restoration(known, stored, r.loss) })
	if len(records) > 0 {
		if err := producer.commit(ctx, records...); err != nil {
			return err
		}
	}
	stored, end, err := s.load(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.view, s.next = stored, end
	close(s.moved)
	s.moved = make(chan struct{})
	s.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{s.cfg.Topic(): {0: kgo.NewOffset().At(end)}})
	return nil
}

// load reads the whole topic into a new view, and returns the offset that the view is complete up to.
func (s *store) load(ctx context.Context) (*view, int64, error) {
	loaded := newView()
	ends, err := kafka.ReadToEnd(ctx, s.cfg.Kafka, s.log, s.cfg.Topic(), []int32{0}, func(record *kgo.Record) error {
		if err := loaded.apply(record, record.Timestamp); errors.Is(err, errNewerFormat) {
			return err
		}
		return nil
	})
	if err != nil {
		return nil, 0, err
	}
	return loaded, ends[0], nil
}

// restoration returns the records that give the topic, whose content is stored, the connectors of the known view.
// There are none if another worker has restored the topic already, since users may have changed connectors since.
func restoration(known, stored *view, cause loss) []*kgo.Record {
	if stored.restored > known.restored {
		return nil
	}
	wanted := maps.Clone(known.wishes)
	if cause == setBack { // The older copy may have connectors that were deleted later.
		for name := range stored.wishes {
			wanted[name] = known.wishes[name]
		}
	}
	var records []*kgo.Record
	for name, spec := range wanted {
		// A connector in a topic that was emptied has been posted since, to a worker that started afterwards.
		if found := stored.wishes[name]; found == nil || cause == setBack && !reflect.DeepEqual(found, spec) {
			records = append(records, connectorRecord(name, spec))
		}
	}
	if len(records) == 0 {
		return nil
	}
	return append(records, encode(key{Kind: restoredKind}, &value{Restored: known.restored + 1}))
}

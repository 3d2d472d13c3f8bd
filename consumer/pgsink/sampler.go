package pgsink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/monitor"
)

var (
	claimingPositions = monitor.Wait{Stage: monitor.StageTarget, What: "claiming the positions of its partitions"}
	joining           = monitor.Wait{Stage: monitor.StageKafka, What: "the consumer group does not settle"}
	fetching          = monitor.Wait{Stage: monitor.StageKafka, What: "records are waiting, and none comes"}
	assembling        = monitor.Wait{Stage: monitor.StageKafka, What: "records are waiting for the rest of their transaction, or for its END"}
)

// sampler compares the sink's positions with the ends of its partitions. That gives the lag, lets canaries arrive,
// and shows a sink that is idle although it has work. It has a client of its own, which outlasts the sessions.
type sampler struct {
	*watch
	client *kgo.Client
	// open has the first offset of each transaction that was open at the last sample.
	open map[partition]int64
	// hollow has, for some partitions, a range of offsets that is known to hold no record.
	hollow map[partition][2]int64
}

// sample is the watch's state at one moment, and what the brokers said after it.
type sample struct {
	held     map[partition]int64
	stopped  map[partition]bool
	canaries map[string]time.Time
	oldest   time.Time

	inSession, assigned, claiming, moved bool

	// state is empty while that is not clear.
	state  monitor.State
	detail string

	// ends has the partitions in which there is something to apply.
	ends map[partition]int64
	lag  map[string]int64
	// wait is what keeps records from coming, if anything does.
	wait monitor.Wait
}

func (s *sampler) run(ctx context.Context) {
	defer func() {
		if s.client != nil {
			s.client.Close()
		}
	}()
	s.hollow = map[partition][2]int64{}
	every := s.task.SampleEvery()
	for pause := every; ; pause = min(2*pause, every) {
		select {
		case <-s.wake:
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		sampling, cancel := context.WithTimeout(ctx, max(2*every, 10*time.Second))
		if !s.sample(sampling) {
			pause = min(pause, every/10) // The group is about to settle.
		}
		cancel()
	}
}

// sample reports false if the sink's state is about to change.
func (s *sampler) sample(ctx context.Context) (settled bool) {
	now := s.look()
	if !now.inSession && len(now.held) == 0 {
		return true
	}
	var err error
	if s.client == nil {
		s.client, err = kafka.Connect(ctx, s.cfg.Kafka, s.log)
	}
	if err == nil && now.inSession && !now.assigned {
		err = s.explainIdleness(ctx, now)
	}
	if err == nil && len(now.held) > 0 {
		err = s.measure(ctx, now)
	}
	switch {
	case err != nil:
		now.wait = monitor.Wait{Stage: monitor.StageKafka, What: err.Error()}
	case now.claiming:
		now.wait, now.state = claimingPositions, ""
	}
	s.publish(now, err == nil)
	return err != nil || !now.inSession || now.state != ""
}

func (s *sampler) look() *sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := &sample{stopped: s.stopped, canaries: maps.Clone(s.fresh.latest), claiming: s.claiming, moved: s.moved, inSession: s.source != nil}
	if s.moved = false; now.inSession {
		// A copy that keeps failing mostly has no partitions, but the lag is its own until others have taken them.
		if assigned := s.source.Assigned(); len(assigned) > 0 {
			now.assigned, now.state, s.held = true, monitor.Streaming, make(map[partition]int64, len(assigned))
			for _, position := range assigned {
				s.held[partitionOf(position)] = s.source.session.positions.claimOn(partitionOf(position)).next
			}
		}
		if now.assigned {
			s.showRebuilds(now)
		}
		for _, o := range s.source.out {
			now.oldest, now.moved = cmp.Or(now.oldest, o.written), now.moved || o.bytes > 0 // Kafka has done its part.
		}
	}
	now.held = maps.Clone(s.held)
	return now
}

// showRebuilds keeps the sink from counting as ready while its target may lack changes. The caller holds the mutex.
func (s *sampler) showRebuilds(now *sample) {
	switch {
	case s.assignments != s.source.session.positions.assignments():
		now.state = "" // The session has yet to look at its new partitions.
	case len(s.rebuilds) > 0:
		now.state, now.detail = monitor.Rebuilding, describeRebuilds(s.rebuilds)
	}
	for _, r := range s.rebuilds {
		if r.advice != "" && r.asks == 0 {
			now.wait = monitor.Wait{Stage: monitor.StageTable, What: r.cause + ". " + r.advice}
		}
	}
}

// measure fills in the ends and the lag.
func (s *sampler) measure(ctx context.Context, now *sample) error {
	now.ends, now.lag = map[partition]int64{}, map[string]int64{}
	for id := range now.held {
		now.lag[id.topic] = 0
	}
	admin, topics := kadm.NewClient(s.client), slices.Collect(maps.Keys(now.lag))
	stable, stableErr := admin.ListCommittedOffsets(ctx, topics...)
	ends, err := admin.ListEndOffsets(ctx, topics...)
	var starts kadm.ListedOffsets
	if err = cmp.Or(err, stableErr); err == nil && slices.Contains(slices.Collect(maps.Values(now.held)), -1) {
		starts, err = admin.ListStartOffsets(ctx, topics...)
	}
	if err != nil {
		return fmt.Errorf("listing the ends of the topics: %w", err)
	}

	open, idle := map[partition]int64{}, !now.moved && now.assigned
	for id, next := range now.held {
		end, found := ends.Lookup(id.topic, id.number)
		if !found || errors.Is(end.Err, kerr.UnknownTopicOrPartition) {
			delete(now.lag, id.topic)
			continue
		} else if end.Err != nil {
			return fmt.Errorf("topic %s, partition %d: %w", id.topic, id.number, end.Err)
		}
		if start, found := starts.Lookup(id.topic, id.number); found && next < 0 {
			next = start.Offset
		}
		if s.hollow[id] == [2]int64{next, end.Offset} {
			continue
		}
		if next < end.Offset && idle && !now.stopped[id] {
			if hollow, _ := kafka.Hollow(ctx, s.client, id.topic, id.number, next, end.Offset); hollow { // In doubt it is lag.
				s.hollow[id] = [2]int64{next, end.Offset}
				continue
			}
			idle, now.wait = false, cmp.Or(now.wait, s.starving())
		}
		if next < end.Offset {
			now.ends[id] = end.Offset
			now.lag[id.topic] += end.Offset - max(next, 0)
		}
		if first, found := stable.Lookup(id.topic, id.number); found && first.Err == nil && first.Offset < end.Offset && next >= first.Offset {
			open[id] = first.Offset
		}
	}
	s.noteOpen(now, open)
	return nil
}

func (s *sampler) starving() monitor.Wait {
	if s.cfg.TransactionTopic != "" {
		return assembling
	}
	return fetching
}

// noteOpen finds a partition that an open transaction has held up since the last sample, even if the others flow.
func (s *sampler) noteOpen(now *sample, open map[partition]int64) {
	for id, first := range open {
		if before, was := s.open[id]; was && before == first {
			now.wait = monitor.Wait{Stage: monitor.StageKafka, What: fmt.Sprintf(
				"a transaction is open in topic %s, partition %d; kafka-transactions.sh describe-producers shows whose it is", id.topic, id.number)}
		}
	}
	s.open = open
}

// explainIdleness finds out why this copy has no partitions.
func (s *sampler) explainIdleness(ctx context.Context, now *sample) error {
	admin := kadm.NewClient(s.client)
	groups, err := admin.DescribeGroups(ctx, s.cfg.Group)
	group := groups[s.cfg.Group]
	if err = cmp.Or(err, group.Err); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return fmt.Errorf("describing group %s: %w", s.cfg.Group, err)
	}
	if group.State == "Stable" && len(group.Members) > 1 && len(group.AssignedPartitions()) > 0 {
		now.state, now.detail, now.held = monitor.Standby, "other copies have all the partitions", nil
		return nil
	}
	topics, err := admin.ListTopics(ctx)
	if err != nil {
		return fmt.Errorf("listing the topics: %w", err)
	}
	for topic := range topics {
		if reads, _ := s.cfg.Reads(topic); reads { // The source reports that error.
			now.wait = joining
			return nil
		}
	}
	now.state, now.detail, now.held = monitor.Streaming, "waiting for a topic to read", nil
	return nil
}

// publish hands a sample to the monitor. If it is not whole, the last figures stand and the canaries wait.
func (s *sampler) publish(now *sample, whole bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.wait.Stage != "" && s.source != nil {
		s.task.Input.Continue(now.wait)
	} else {
		s.task.Input.End()
	}
	if !whole {
		return
	}
	// A rebuild may have begun while the sample was taken.
	if s.source != nil && now.state != "" && (now.state != monitor.Streaming || !now.assigned || len(s.rebuilds) == 0) {
		if s.task.Enter(now.state, now.detail); len(now.ends) == 0 {
			s.task.Progress()
		}
	}
	for topic := range now.lag {
		s.task.UseTopic(topic)
	}
	if len(now.held) == 0 {
		s.held = nil
		s.fresh.forget()
	} else {
		s.fresh.await(now.canaries, now.ends, now.oldest)
		s.fresh.pass(func(id partition, end int64) bool { return s.passed(id, end) || s.hollow[id][1] >= end })
	}
	s.task.SetLag(now.lag)
	s.task.SetFreshness(maps.Clone(s.fresh.asOf))
}

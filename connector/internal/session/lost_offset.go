package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/request"
	"github.com/walpost/walpost/internal/retry"
	"github.com/walpost/walpost/offsets"
)

// offsetWasSetBack looks for proof that this connector once committed a later offset than the one that Kafka has now.
// That tells a Kafka that was restored from a slot that somebody moved. It returns the proof, or nothing.
func (s *session) offsetWasSetBack(ctx context.Context) (string, error) {
	proof, err := s.findLaterOffset(ctx)
	s.memory.topics.setBack = proof != ""
	return proof, err
}

func (s *session) findLaterOffset(ctx context.Context) (string, error) {
	topic := s.publisher.Topics.Ledger.State(offsets.Topic(s.cfg.Topics.Prefix))
	if topic.Loss == offsets.LossDeleted || topic.Loss == offsets.LossSetBack {
		return fmt.Sprintf("topic %s %s", topic.Name, topic.Loss), nil
	}
	stored := s.state.Ceiling().Commit
	canary, err := s.latestCanary(ctx)
	if err != nil {
		return "", err
	}
	if canary.Commit > stored {
		return "the control topic has a canary from a later position", nil
	}
	proof, err := s.findLaterRequest(ctx, stored)
	if proof != "" || err != nil || !s.stopsOwnSinks() {
		return proof, err
	}
	// A sink must first get its partitions, for which the group may wait until a member from the copy has timed out.
	const limit = time.Minute
	s.log.Warn("the slot is ahead of the offset; waiting for a sink to tell whether Kafka was set back", "limit", limit)
	for deadline := time.Now().Add(limit); proof == "" && err == nil && time.Now().Before(deadline); {
		if err = retry.Sleep(ctx, time.Second); err == nil {
			proof, err = s.findLaterRequest(ctx, stored)
		}
	}
	return proof, err
}

// stopsOwnSinks reports whether a slot that is ahead would end this process before its sinks could send a request.
func (s *session) stopsOwnSinks() bool {
	return s.cfg.BesideSinks && s.memory.topics.loaded == offsets.Running && !s.snapshotsAtGaps() &&
		s.cfg.Slot.Mismatch != config.TrustSlot && s.cfg.Slot.Mismatch != config.TrustGreaterLSN
}

// findLaterRequest looks for a sink that holds a version of one of the connector's tables which is beyond the offset.
func (s *session) findLaterRequest(ctx context.Context, stored uint64) (proof string, _ error) {
	topics := s.state.Topics()
	for table := range s.state.All() {
		topics[s.cfg.Topics.Table(table.Schema, table.Name)] = offsets.TopicState{}
	}
	err := s.readRequests(ctx, func(record *kgo.Record) error {
		r, err := request.Parse(record.Value)
		if err != nil || r.Above == nil || r.Above.Commit <= stored || !s.isDue(r, record.Timestamp) {
			return nil //nolint:nilerr // The loop refuses a bad request.
		}
		for _, name := range r.Topics {
			if _, ours := topics[name]; ours {
				proof = "a sink holds later versions from topic " + name
			}
		}
		return nil
	})
	if isAbsent(err) {
		return "", nil
	}
	return proof, err
}

// latestCanary returns the highest version that the control topic shows this connector to have reached.
func (s *session) latestCanary(ctx context.Context) (highest envelope.Version, _ error) {
	err := s.readControl(ctx, func(_ *kgo.Record, c envelope.Control) {
		if c.Canary != nil && c.Canary.Connector == s.cfg.Name && c.Canary.Version.Compare(highest) > 0 {
			highest = c.Canary.Version
		}
	})
	return highest, err
}

// keepVersionsRising raises the base if it was lost with the offset, and versions would otherwise fall.
// If the control topic is gone too, only a sink knows the old versions, and asks for higher ones.
func (s *session) keepVersionsRising(ctx context.Context) error {
	memory := &s.memory.topics
	if memory.loaded != "" && !memory.setBack || !s.between() {
		return nil
	}
	reached := memory.ceiling
	if control, err := s.publisher.Topics.Control(ctx); err != nil {
		return err
	} else if !control.Created {
		canary, err := s.latestCanary(ctx)
		if err != nil {
			return err
		}
		reached.Commit = max(reached.Commit, canary.Commit)
	}
	if reached.Commit > s.state.Base+uint64(max(s.logEnd, s.state.Previous)) {
		const margin = 1 << 36 // for the log that was written after the last canary
		s.raiseVersions(envelope.Version{Commit: reached.Commit + margin}, "the offset was lost")
	}
	return nil
}

// isAbsent reports whether a topic could not be read because it is missing or forbidden.
func isAbsent(err error) bool {
	return errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.TopicAuthorizationFailed)
}

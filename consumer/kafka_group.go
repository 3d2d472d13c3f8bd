package consumer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/panics"
)

const commitTimeout = 5 * time.Second

func (k *Kafka) groupOptions() []kgo.Opt {
	if k.cfg.Group == "" {
		return nil
	}
	balancer := kgo.CooperativeStickyBalancer()
	if k.assembler != nil {
		balancer = soleReader{balancer}
	}
	return []kgo.Opt{
		kgo.ConsumerGroup(k.cfg.Group), kgo.Balancers(balancer), kgo.HeartbeatInterval(time.Second),
		kgo.AutoCommitMarks(), kgo.AutoCommitInterval(time.Second), kgo.BlockRebalanceOnPoll(),
		kgo.AdjustFetchOffsetsFn(func(ctx context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			err := panics.Guard(func() error { return k.assign(ctx, offsets) })()
			if err != nil && ctx.Err() == nil && !kafka.Transient(err) {
				k.fail(err)
			}
			return offsets, err
		}),
		kgo.OnPartitionsRevoked(func(ctx context.Context, client *kgo.Client, revoked map[string][]int32) {
			if len(revoked) > 0 {
				k.giveUp(revoked)
				ctx, cancel := context.WithTimeout(ctx, commitTimeout)
				defer cancel()
				if err := client.CommitMarkedOffsets(ctx); err != nil {
					k.cfg.Logger.Debug("could not commit to the group", "error", err)
				}
			}
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) { k.giveUp(lost) }),
	}
}

func (k *Kafka) fail(err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.failed == nil {
		k.failed = err
	}
}

// assign decides where newly assigned partitions start, and writes that into offsets.
func (k *Kafka) assign(ctx context.Context, offsets map[string]map[int32]kgo.Offset) error {
	var positions []envelope.Position
	for topic, partitions := range offsets {
		for number, offset := range partitions {
			if topic == k.cfg.TransactionTopic && number > 0 {
				continue // It is empty.
			}
			positions = append(positions, partitionID{topic, number}.at(max(-1, offset.EpochOffset().Offset)))
		}
	}
	if len(positions) == 0 {
		return nil
	}
	if k.cfg.Resume != nil {
		if err := k.cfg.Resume(ctx, positions); err != nil {
			return err
		}
	}
	topics := slices.Collect(maps.Keys(offsets))
	starts, startsErr := listed(k.admin.ListStartOffsets(ctx, topics...))
	ends, endsErr := listed(k.admin.ListCommittedOffsets(ctx, topics...))
	if err := errors.Join(startsErr, endsErr); err != nil {
		return err
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	for _, position := range positions {
		id := idOf(position)
		p := &partition{id: id, next: position.Offset, reported: -1}
		if p.next < 0 {
			if p.next = starts[id]; k.cfg.FromEnd && int(id.number) < k.topics.initial[id.topic] {
				p.next = ends[id]
			}
			if id.topic == k.cfg.TransactionTopic {
				k.assembler.history = ends[id]
			}
		}
		p.first = p.next
		from := p.next
		if k.cfg.Resume != nil && from > starts[id] && from <= ends[id] {
			from-- // Even a partition that stays quiet needs a witness.
		}
		k.partitions[id], offsets[id.topic][id.number] = p, kgo.NewOffset().At(from)
	}
	if k.assembler != nil {
		k.assembler.refence = true
	}
	return nil
}

func listed(offsets kadm.ListedOffsets, err error) (map[partitionID]int64, error) {
	if err == nil {
		err = offsets.Error()
	}
	if err != nil {
		return nil, fmt.Errorf("listing offsets: %w", err)
	}
	byID := map[partitionID]int64{}
	offsets.Each(func(o kadm.ListedOffset) { byID[partitionID{o.Topic, o.Partition}] = o.Offset })
	return byID, nil
}

// errInterrupted is a passing fault, as the wrapped error tells those who retry.
var errInterrupted = fmt.Errorf("the group took the partitions away in the middle of a transaction: %w", io.ErrUnexpectedEOF)

// giveUp lets the batches that are out finish, so that the next owner of the partitions starts after them.
// The client calls it only between two calls of Read.
func (k *Kafka) giveUp(partitions map[string][]int32) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for k.uncommitted > 0 && !k.abandoned && len(partitions) > 0 {
		k.settled.Wait()
	}
	for topic, numbers := range partitions {
		for _, number := range numbers {
			delete(k.partitions, partitionID{topic, number})
		}
	}
	k.continuity.forget(func(id partitionID) bool { return k.partitions[id] == nil })
	k.client.ResumeFetchPartitions(partitions)
	if _, lost := partitions[k.cfg.TransactionTopic]; lost && k.assembler.reset() && k.failed == nil {
		k.failed = errInterrupted
	}
}

// abandon says that the batches that are out may never be committed.
func (k *Kafka) abandon() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.abandoned = true
	k.settled.Broadcast()
}

// Commit implements [Source]. The group learns of it within a second, and before any partition changes hands.
func (k *Kafka) Commit(_ context.Context, batch *Batch) error {
	if k.cfg.Group != "" && len(batch.Next) > 0 {
		offsets := map[string]map[int32]kgo.EpochOffset{}
		for _, next := range batch.Next {
			if offsets[next.Topic] == nil {
				offsets[next.Topic] = map[int32]kgo.EpochOffset{}
			}
			offsets[next.Topic][next.Partition] = kgo.EpochOffset{Epoch: -1, Offset: next.Offset}
		}
		k.client.MarkCommitOffsets(offsets)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.uncommitted--
	k.settled.Broadcast()
	return nil
}

// fetchError returns the first error among fetches that will not pass, and logs the others.
func (k *Kafka) fetchError(fetches kgo.Fetches) error {
	for _, f := range fetches.Errors() {
		_, session := errors.AsType[*kgo.ErrGroupSession](f.Err)
		switch {
		case errors.Is(f.Err, context.DeadlineExceeded), errors.Is(f.Err, context.Canceled):
		case lostPosition(f.Err):
			return fmt.Errorf("%w: topic %s, partition %d, no longer has the next record to read: retention has "+
				"removed it, or the topic was made again or set back: %w", ErrPositionLost, f.Topic, f.Partition, f.Err)
		case errors.Is(f.Err, kerr.InconsistentGroupProtocol):
			return fmt.Errorf("group %s has members of another kind; stop them, or use another group: %w", k.cfg.Group, f.Err)
		case kafka.Transient(f.Err), errors.Is(f.Err, kerr.UnknownMemberID), errors.Is(f.Err, kerr.IllegalGeneration),
			errors.Is(f.Err, kerr.RebalanceInProgress):
			k.cfg.Logger.Warn("retrying", "error", f.Err)
		case session || f.Topic == "":
			return fmt.Errorf("group %s: %w", k.cfg.Group, f.Err)
		default:
			return fmt.Errorf("reading topic %s: %w", f.Topic, f.Err)
		}
	}
	return nil
}

// soleReader gives every partition to one member: the one that has most of them now.
type soleReader struct{ kgo.GroupBalancer }

func (soleReader) ProtocolName() string { return "walpost-sole-reader" }

func (s soleReader) MemberBalancer(members []kmsg.JoinGroupResponseMember) (kgo.GroupMemberBalancer, map[string]struct{}, error) {
	b, err := kgo.NewConsumerBalancer(s, members)
	if err != nil {
		return nil, nil, err
	}
	return b, b.MemberTopics(), nil
}

func (soleReader) Balance(b *kgo.ConsumerBalancer, topics map[string]int32) kgo.IntoSyncAssignment {
	reader, has := b.MemberAt(0)
	b.EachMember(func(member *kmsg.JoinGroupResponseMember, meta *kmsg.ConsumerMemberMetadata) {
		if len(meta.OwnedPartitions) > len(has.OwnedPartitions) {
			reader, has = member, meta
		}
	})
	plan := b.NewPlan()
	for _, topic := range has.Topics {
		for number := range topics[topic] {
			plan.AddPartition(reader, topic, number)
		}
	}
	plan.AdjustCooperative(b)
	return plan
}

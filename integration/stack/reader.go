package stack

import (
	"context"
	"errors"
	"os/exec"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Reader reads the committed records of topics from their beginning. The topics need not exist yet.
// Records of one partition come in order; those of different partitions in any.
type Reader struct {
	client  *kgo.Client
	topics  []string
	pending []*kgo.Record
	next    map[topicPartition]int64 // the offset after the last one fetched, transaction markers included
}

type topicPartition struct {
	topic     string
	partition int32
}

// Reader returns a reader that is closed when t ends.
func (k *Kafka) Reader(t T, topics ...string) *Reader {
	t.Helper()
	r := k.reader(t, topics)
	t.Cleanup(r.client.Close)
	return r
}

func (k *Kafka) reader(t T, topics []string) *Reader {
	t.Helper()
	client := k.dial(t, kgo.ConsumeTopics(topics...), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(500*time.Millisecond),
		kgo.MetadataMaxAge(time.Second))
	return &Reader{client: client, topics: topics, next: map[topicPartition]int64{}}
}

// Read waits for the first n records of a topic.
func (k *Kafka) Read(t T, topic string, n int) []*kgo.Record {
	t.Helper()
	r := k.reader(t, []string{topic})
	defer r.client.Close()
	return r.Next(t, n)
}

// ReadAll returns all that the topics hold now; see [Reader.Rest].
func (k *Kafka) ReadAll(t T, topics ...string) []*kgo.Record {
	t.Helper()
	r := k.reader(t, topics)
	defer r.client.Close()
	return r.Rest(t)
}

// Kcat reads topics to their ends with librdkafka's defaults, and returns the records as `kcat -J` prints them.
func (k *Kafka) Kcat(t T, topics ...string) (lines string) {
	t.Helper()
	program := systemProgram(t, "kcat", "kcat")
	for _, topic := range topics {
		lines += RunCommand(t, "kcat", exec.Command(program, "-b", k.Addr, "-C", "-t", topic, "-e", "-J"))
	}
	return lines
}

// Next waits for the next n records.
func (r *Reader) Next(t T, n int) []*kgo.Record {
	t.Helper()
	ctx, cancel := step(t)
	defer cancel()
	for len(r.pending) < n {
		if err := r.poll(ctx); err != nil {
			t.Fatalf("reading %v: got %d of %d records: %v", r.topics, len(r.pending), n, err)
		}
	}
	return r.take(n)
}

// Until returns the next records, up to and including the first for which last returns true.
func (r *Reader) Until(t T, last func(*kgo.Record) bool) []*kgo.Record {
	t.Helper()
	ctx, cancel := step(t)
	defer cancel()
	for i := 0; ; i++ {
		for i == len(r.pending) {
			if err := r.poll(ctx); err != nil {
				t.Fatalf("reading %v: the awaited record is not among %d: %v", r.topics, i, err)
			}
		}
		if last(r.pending[i]) {
			return r.take(i + 1)
		}
	}
}

// Rest returns the records up to the true end of the topics, which must exist. It waits for transactions that are
// open now to end, since committed records may lie behind them.
func (r *Reader) Rest(t T) []*kgo.Record {
	t.Helper()
	var records []*kgo.Record
	r.Each(t, func(record *kgo.Record) { records = append(records, record) })
	return records
}

// Each is like [Reader.Rest], but hands the records over as they come instead of keeping them.
func (r *Reader) Each(t T, visit func(*kgo.Record)) {
	t.Helper()
	drain := func() {
		for _, record := range r.take(len(r.pending)) {
			visit(record)
		}
	}
	drain()
	ctx, cancel := step(t)
	defer cancel()
	admin := kadm.NewClient(r.client)
	starts, ends := r.offsets(ctx, t, admin.ListStartOffsets), r.offsets(ctx, t, admin.ListEndOffsets)
	for p, end := range ends {
		for max(r.next[p], starts[p]) < end {
			if err := r.poll(ctx); err != nil {
				t.Fatalf("reading %s/%d: reached offset %d of %d: %v", p.topic, p.partition, r.next[p], end, err)
			}
			drain()
		}
	}
}

func (r *Reader) offsets(
	ctx context.Context, t T, list func(context.Context, ...string) (kadm.ListedOffsets, error),
) map[topicPartition]int64 {
	t.Helper()
	var listed kadm.ListedOffsets
	Eventually(t, func() (err error) {
		if listed, err = list(ctx, r.topics...); err != nil {
			return err
		}
		if err = listed.Error(); kerr.IsRetriable(err) && !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return err // A partition is changing its leader.
		}
		return nil
	})
	offsets := map[topicPartition]int64{}
	listed.Each(func(o kadm.ListedOffset) {
		Check(t, "listing the offsets of "+o.Topic, o.Err)
		offsets[topicPartition{o.Topic, o.Partition}] = o.Offset
	})
	return offsets
}

// poll fails only when ctx ends: the client retries what a missing topic or a restarting broker causes.
func (r *Reader) poll(ctx context.Context) error {
	for record := range r.client.PollFetches(ctx).RecordsAll() {
		r.next[topicPartition{record.Topic, record.Partition}] = record.Offset + 1
		if !record.Attrs.IsControl() {
			r.pending = append(r.pending, record)
		}
	}
	return ctx.Err()
}

func (r *Reader) take(n int) []*kgo.Record {
	records := r.pending[:n:n]
	r.pending = r.pending[n:]
	return records
}

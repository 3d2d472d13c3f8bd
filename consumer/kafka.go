package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/retry"
)

// KafkaConfig says what a [Kafka] source reads. It needs Brokers or Connect, and Topics or Match.
type KafkaConfig struct {
	// Brokers are the bootstrap servers of a cluster without TLS or SASL.
	Brokers []string
	// Connect opens a client for any other cluster. It must pass opts on to [kgo.NewClient], after its own.
	Connect func(ctx context.Context, opts ...kgo.Opt) (*kgo.Client, error)

	// Topics are read, and so is every topic that Match accepts, as soon as it exists.
	Topics []string
	Match  func(topic string) (bool, error)

	// Group is the consumer group, whose members share the partitions. Without one the source
	// reads them all, and commits nothing.
	Group string
	// FromEnd starts a partition that has no position at its end, instead of its beginning.
	// That holds only for those that exist when the source is opened.
	FromEnd bool

	// TransactionTopic, usually <topic.prefix>.transaction, makes the source put events back into their
	// transactions, in the order of commit and across tables. One member of the group then reads, and the
	// others stand by. The connector needs provide.transaction.metadata=true.
	TransactionTopic string

	// Resume is for positions that are stored with the data. It is given the group's positions in the
	// partitions that have just been assigned, and sets their offsets; -1 stands for none.
	// It runs beside the processor, but only once every earlier batch of those partitions is committed.
	// With Resume, a topic that is made again ends the source with [ErrPositionLost].
	Resume func(ctx context.Context, positions []envelope.Position) error
	// Reject is given each record that cannot be decoded, and returns nil to pass over it.
	// Without it, Read returns the events before such a record and then fails.
	Reject func(ctx context.Context, record *envelope.Record, cause error) error

	// Decoder is needed for Avro, and for a placeholder other than Debezium's default.
	Decoder *envelope.Decoder
	// Logger hears of faults that the source rides out. It is [slog.Default] if nil.
	Logger *slog.Logger
}

// Kafka is a source that reads committed records from a cluster. It waits out brokers that are down.
type Kafka struct {
	cfg     KafkaConfig
	client  *kgo.Client
	admin   *kadm.Client
	control control
	topics  discovery
	sizer   fetchSizer
	orphans orphans
	news    Batch             // from the control topics, for the next batch
	headers []envelope.Header // is cut up for records, so that they do not each allocate

	continuity *continuity

	// mu guards what follows against the group's callbacks.
	mu         sync.Mutex
	partitions map[partitionID]*partition
	assembler  *assembler // nil without a transaction topic
	failed     error
	// uncommitted counts the batches that are out. A partition is given up only when there are none.
	uncommitted int
	abandoned   bool
	settled     *sync.Cond
}

// OpenKafka connects to the cluster. The source must be closed.
func OpenKafka(ctx context.Context, cfg KafkaConfig) (*Kafka, error) {
	if len(cfg.Topics) == 0 && cfg.Match == nil || len(cfg.Brokers) == 0 && cfg.Connect == nil {
		return nil, errors.New("a Kafka source needs Brokers or Connect, and Topics or Match")
	}
	cfg.Logger, cfg.Decoder = cmp.Or(cfg.Logger, slog.Default()), cmp.Or(cfg.Decoder, new(envelope.Decoder))
	if cfg.Connect == nil {
		cfg.Connect = func(ctx context.Context, opts ...kgo.Opt) (*kgo.Client, error) {
			return kafka.Connect(ctx, config.Kafka{Brokers: cfg.Brokers}, cfg.Logger, opts...)
		}
	}
	k := &Kafka{
		cfg: cfg, partitions: map[partitionID]*partition{}, topics: newDiscovery(), continuity: newContinuity(),
		control: control{next: map[string]int64{}, continuity: newContinuity(), complete: map[string]bool{}},
		orphans: orphans{canaries: map[string]time.Time{}},
	}
	k.settled = sync.NewCond(&k.mu)
	wait := 500 * time.Millisecond
	if cfg.TransactionTopic != "" {
		k.assembler = newAssembler(cfg.TransactionTopic, k.partitions, k.reads)
		wait = 100 * time.Millisecond // A paused partition is fetched again only after the fetch under way.
	}
	// Transaction markers are kept, so that positions pass them: lag then reaches zero, and ends can be waited for.
	opts := []kgo.Opt{
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.FetchMaxBytes(firstFetch), kgo.FetchMaxPartitionBytes(firstFetch), kgo.FetchMaxWait(wait),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
	}
	var err error
	controlOpts := append(slices.Clip(opts), kgo.WithHooks(k.control.continuity))
	if k.control.client, err = cfg.Connect(ctx, controlOpts...); err != nil {
		return nil, err
	}
	opts = slices.Concat(opts, k.groupOptions(), []kgo.Opt{kgo.WithHooks(&k.sizer, k.continuity)})
	if k.client, err = cfg.Connect(ctx, opts...); err != nil {
		k.control.client.Close()
		return nil, err
	}
	k.admin = kadm.NewClient(k.client)
	if err := k.discover(ctx); err != nil {
		k.Close()
		return nil, err
	}
	return k, nil
}

// Close leaves the group, after committing what is done. No Read may be under way.
func (k *Kafka) Close() {
	k.abandon()
	if k.cfg.Group != "" {
		ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
		defer cancel()
		k.client.AllowRebalance()
		_ = k.client.LeaveGroupContext(ctx) // The broker drops a silent member by itself.
	}
	k.client.Close()
	k.control.client.Close()
}

// Assigned returns the partitions that this source reads now, each with the offset that a batch has last given
// for it in Next, or -1. It may be called from any goroutine.
func (k *Kafka) Assigned() []envelope.Position {
	k.mu.Lock()
	defer k.mu.Unlock()
	positions := make([]envelope.Position, 0, len(k.partitions))
	for id, p := range k.partitions {
		positions = append(positions, id.at(p.reported))
	}
	return positions
}

// Read implements [Source]. While nothing arrives it returns an empty batch about once a second.
// After an error, which includes the end of ctx, the source can only be closed.
func (k *Kafka) Read(ctx context.Context) (*Batch, error) {
	defer context.AfterFunc(ctx, k.abandon)()
	defer k.client.AllowRebalance()
	batch, err := k.read(ctx)

	k.mu.Lock()
	defer k.mu.Unlock()
	if k.failed = cmp.Or(k.failed, err); batch == nil {
		return nil, k.failed
	}
	k.uncommitted++
	for _, next := range batch.Next {
		if w, ok := k.continuity.witness(idOf(next)); ok {
			batch.Witnesses = append(batch.Witnesses, w)
		}
	}
	return batch, nil
}

// read may return both a batch and the error that cut it short.
func (k *Kafka) read(ctx context.Context) (*Batch, error) {
	k.mu.Lock()
	failed, ready := k.failed, k.assembler != nil && k.assembler.ready
	k.mu.Unlock()
	if failed != nil {
		return nil, failed
	}
	records, err := k.poll(ctx, ready)
	if err == nil && time.Now().After(k.topics.due) {
		err = k.persist(ctx, k.discover)
	}
	if err == nil {
		err = k.persist(ctx, k.readControl)
	}
	if err == nil && k.control.incomplete() != "" && slices.ContainsFunc(records, k.hasNews) {
		err = k.awaitControl(ctx)
	}
	if err != nil {
		return nil, err
	}
	batch := &Batch{}
	if k.assembler == nil {
		batch.Events = make([]envelope.Event, 0, len(records))
	}
	for _, record := range records {
		if err = k.take(ctx, record, batch); err != nil {
			break
		}
	}
	batch.Tables, batch.Floors, batch.Canaries = k.news.Tables, k.news.Floors, k.news.Canaries
	batch.Servers, batch.Prefixes, k.news = k.news.Servers, k.news.Prefixes, Batch{}
	if k.assembler != nil {
		err = cmp.Or(err, k.releaseOrphans(ctx, batch.Canaries), k.assemble(ctx, batch, len(records) == 0))
		if err != nil {
			return nil, err
		}
		return batch, nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, p := range k.partitions {
		if p.next != p.reported {
			batch.Next, p.reported = append(batch.Next, p.id.at(p.next)), p.next
		}
	}
	return batch, err
}

// poll gathers records up to the size of a batch, for as long as the brokers have more at hand.
func (k *Kafka) poll(ctx context.Context, hurry bool) (records []*kgo.Record, _ error) {
	const idle, nextFetch, step = time.Second, 20 * time.Millisecond, 1024
	wait := idle
	if hurry {
		wait = time.Millisecond
	}
	for size, behind := 0, true; behind && size < batchBytes && len(records) < batchEvents; wait = nextFetch {
		limit := 16 // until it shows how large the records are
		if len(records) > 0 {
			limit = min(step, 1+(batchBytes-size)/(1+size/len(records)))
		}
		waiting, cancel := context.WithTimeout(ctx, wait)
		fetches := k.client.PollRecords(waiting, limit)
		cancel()
		if err := cmp.Or(ctx.Err(), k.fetchError(fetches)); err != nil {
			return nil, err
		}
		if err := k.checkContinuity(ctx, fetches); err != nil {
			return nil, err
		}
		k.sizer.adjust(k.client)
		behind = fetches.NumRecords() == limit
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			for _, record := range p.Records {
				records, size = append(records, record), size+len(record.Key)+len(record.Value)
			}
			behind = behind || len(p.Records) > 0 && p.Records[len(p.Records)-1].Offset+1 < p.LastStableOffset
		})
	}
	return records, nil
}

// persist repeats a request for as long as it meets faults that may pass.
func (k *Kafka) persist(ctx context.Context, request func(context.Context) error) error {
	var backoff retry.Backoff
	for {
		err := request(ctx)
		if err == nil || ctx.Err() != nil || !passing(err) {
			return err
		}
		k.cfg.Logger.Warn("retrying", "error", err)
		backoff.Wait(ctx)
	}
}

// registryFault is an error of an [envelope.Transcoder] that is not the record's.
type registryFault interface {
	error
	Temporary() bool
}

func passing(err error) bool {
	if decoding, ok := errors.AsType[*decodeError](err); ok {
		fault, ok := errors.AsType[registryFault](decoding.cause)
		return ok && fault.Temporary()
	}
	return kafka.Transient(err)
}

type decodeError struct {
	at    envelope.Position
	cause error
}

func (e *decodeError) Error() string { return fmt.Sprintf("%s: %v", e.at, e.cause) }
func (e *decodeError) Unwrap() error { return e.cause }

func (k *Kafka) readControl(ctx context.Context) error {
	waiting := func(topic string) {
		k.cfg.Logger.Warn("waiting for a broker, or for the connector's open transaction to end", "topic", topic)
	}
	known := len(k.news.Tables)
	err := k.control.catchUp(ctx, waiting, func(record *kgo.Record) error {
		servers := len(k.news.Servers)
		err := readControl(record.Topic, record.Value, k.cfg.Decoder, k.reads, &k.news)
		if len(k.news.Servers) > servers {
			k.control.complete[record.Topic] = true
		}
		return err
	})
	for _, table := range k.news.Tables[known:] {
		if k.topics.partitions[table.Topic] == 0 {
			k.topics.due = time.Time{}
		}
	}
	return err
}

// awaitControl waits until no control topic lacks records. An event that is decoded without its table's schema,
// or with an older one, may get wrong values.
func (k *Kafka) awaitControl(ctx context.Context) error {
	const longestPause, warnEvery = time.Second, 10 * time.Second
	backoff, warnAt := retry.Backoff{Max: longestPause}, time.Now().Add(longestPause)
	for k.control.incomplete() != "" {
		if time.Now().After(warnAt) {
			warnAt = time.Now().Add(warnEvery)
			k.cfg.Logger.Warn("waiting for the connector to fill its control topic again; "+
				"the connector must be running, and this principal needs Read on the topic",
				"topic", k.control.incomplete())
		}
		backoff.Wait(ctx)
		if err := cmp.Or(ctx.Err(), k.persist(ctx, k.discover), k.persist(ctx, k.readControl)); err != nil {
			return err
		}
	}
	return nil
}

// hasNews reports whether a record is one to decode, and not a marker or a witness.
func (k *Kafka) hasNews(record *kgo.Record) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	p := k.partitions[partitionID{record.Topic, record.Partition}]
	return p != nil && record.Offset >= p.first && !record.Attrs.IsControl()
}

// take decodes a record into the batch, or into its partition's queue, and moves the partition's position past it.
func (k *Kafka) take(ctx context.Context, record *kgo.Record, batch *Batch) error {
	k.mu.Lock()
	p := k.partitions[partitionID{record.Topic, record.Partition}]
	k.mu.Unlock()
	if p == nil {
		return nil
	}
	if record.Offset < p.first { // The next batch is to report the witness.
		k.mu.Lock()
		defer k.mu.Unlock()
		p.reported = -1
		return nil
	}
	if !record.Attrs.IsControl() && !p.lastDelete.covers(record.Key, record.Value) {
		events := &batch.Events
		if k.assembler != nil {
			events = &p.queue
		}
		*events = append(*events, envelope.Event{Record: k.recordOf(record)})
		last := len(*events) - 1
		event := &(*events)[last]
		isEvent, err := k.decode(ctx, event)
		if p.lastDelete.note(event); isEvent {
			p.queued += sizeOf(event)
		} else {
			*events = (*events)[:last]
		}
		if err != nil {
			return err
		}
	}
	p.next = record.Offset + 1
	return nil
}

func (k *Kafka) decode(ctx context.Context, e *envelope.Event) (isEvent bool, err error) {
	if err = k.decodeOnce(ctx, e); err != nil && passing(err) {
		err = k.persist(ctx, func(ctx context.Context) error { return k.decodeOnce(ctx, e) })
	}
	if err == nil && e.Origin.Connector != k.topics.lastConnector && k.topics.meet(e.Origin.Connector) {
		// Its topic is not named after it, so its control topic may be unread.
		if err := cmp.Or(k.persist(ctx, k.discover), k.persist(ctx, k.readControl), k.awaitControl(ctx)); err != nil {
			return false, err
		}
		return k.decode(ctx, e)
	}
	if err == nil || errors.Is(err, envelope.ErrNoEvent) {
		return err == nil, nil
	}
	e.Op = 0
	if _, outside := errors.AsType[registryFault](err); outside || k.cfg.Reject == nil || ctx.Err() != nil {
		return false, err
	}
	return false, k.cfg.Reject(ctx, &e.Record, errors.Unwrap(err))
}

func (k *Kafka) decodeOnce(ctx context.Context, e *envelope.Event) (err error) {
	if e.Record.Topic != k.cfg.TransactionTopic {
		err = k.cfg.Decoder.Decode(ctx, e)
	} else if boundary, boundaryErr := k.cfg.Decoder.Boundary(ctx, &e.Record); boundaryErr == nil {
		k.assembler.add(boundary, e.Record.Offset)
		return envelope.ErrNoEvent
	} else {
		err = boundaryErr
	}
	if err != nil {
		return &decodeError{e.Record.Position, err}
	}
	return nil
}

func (k *Kafka) recordOf(r *kgo.Record) envelope.Record {
	record := envelope.Record{Position: partitionID{r.Topic, r.Partition}.at(r.Offset), Key: r.Key, Value: r.Value, Time: r.Timestamp}
	if n := len(r.Headers); n > 0 {
		if len(k.headers) < n {
			k.headers = make([]envelope.Header, max(n, 512))
		}
		record.Headers, k.headers = k.headers[:n:n], k.headers[n:]
		for i, header := range r.Headers {
			record.Headers[i] = envelope.Header(header)
		}
	}
	return record
}

// sizeOf is roughly the memory that an event holds on to.
func sizeOf(e *envelope.Event) int { return len(e.Record.Key) + len(e.Record.Value) + 1024 }

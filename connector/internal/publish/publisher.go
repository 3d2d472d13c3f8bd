package publish

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/cluster"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/failpoint"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/offsets"
)

// ErrInterrupted means that a transaction failed, or that its outcome is unknown. The producer is then of no more
// use: only fencing it and reading the offsets topic tells where to go on from.
var ErrInterrupted = errors.New("a Kafka transaction was interrupted")

const (
	// transactionTimeout is how long the transaction of a copy that died can hold back read_committed consumers,
	// if no other copy fences it first.
	transactionTimeout = time.Minute
	slowCommit         = 10 * time.Second
)

// Publisher is a transactional producer. One goroutine calls [Publisher.Run], and one other all the rest.
type Publisher struct {
	Topics *Topics

	client  *kgo.Client
	log     *slog.Logger
	id      string
	control string

	// sent belongs to Run from a send on work until the next on idle.
	sent       Batch
	idle, work chan struct{}
	refusal    atomic.Pointer[error]
	unanswered unanswered
	steps      steps
	// askAgain is when to ask the coordinator again whether a commit has settled, after it would not say.
	askAgain time.Time
}

// Connect reaches the cluster, but disturbs no other producer yet.
func Connect(ctx context.Context, cfg *config.Source, log *slog.Logger) (*Publisher, error) {
	p := &Publisher{
		Topics: &Topics{cfg: cfg, log: log, known: map[string]*Topic{}},
		log:    log, id: "walpost." + cfg.Topics.Prefix + "." + cfg.Name, control: envelope.ControlTopic(cfg.Topics.Prefix),
		idle: make(chan struct{}, 1), work: make(chan struct{}, 1),
	}
	p.Topics.Ledger = newLedger(nil, nil, offsets.Topic(cfg.Topics.Prefix))
	p.steps.budget = p.Topics.stepBudget
	var err error
	p.client, err = kafka.Connect(ctx, cfg.Kafka, log,
		kgo.TransactionalID(p.id), kgo.TransactionTimeout(transactionTimeout), kgo.ConcurrentTransactionsBackoff(usualSettling),
		kgo.WithHooks(&p.unanswered),
		kgo.RecordPartitioner(p.Topics.partitioner()), kgo.ProducerBatchMaxBytesFn(p.Topics.batchLimit),
		// A batch bounds what is buffered. Waiting for all of it makes the fewest and largest requests.
		kgo.ManualFlushing(), kgo.MaxBufferedRecords(1<<30),
		// A topic that was just created takes a moment to reach every broker.
		kgo.MetadataMinAge(100*time.Millisecond), kgo.UnknownTopicRetries(30))
	if err != nil {
		return nil, err
	}
	p.Topics.producer, p.Topics.client = p.client, p.client
	if !reflect.DeepEqual(cfg.Admin, cfg.Kafka) {
		if p.Topics.client, err = kafka.Connect(ctx, cfg.Admin, log); err != nil {
			p.client.Close()
			return nil, err
		}
	}
	p.Topics.creator = cluster.NewCreator(p.Topics.client)
	p.idle <- struct{}{}
	return p, nil
}

// Close leaves an open transaction to the next producer's fence, or to its timeout.
func (p *Publisher) Close() {
	if p.client.Close(); p.Topics.client != p.client {
		p.Topics.client.Close()
	}
}

// Fence ends the open transaction of any earlier producer of this connector, and bars that producer for good.
func (p *Publisher) Fence(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	if _, _, err := p.client.ProducerID(ctx); err != nil {
		return p.explain(fmt.Errorf("taking over transactional id %s: %w", p.id, err))
	}
	return nil
}

// Idle gives a token when all that was sent is committed. The token allows one [Publisher.Send].
func (p *Publisher) Idle() <-chan struct{} { return p.idle }

// Send takes the contents of batch, and leaves it empty.
func (p *Publisher) Send(batch *Batch) {
	p.sent, *batch = *batch, p.sent
	p.work <- struct{}{}
}

// Drain waits until all that was sent is committed.
func (p *Publisher) Drain(ctx context.Context) error {
	select {
	case token := <-p.idle:
		p.idle <- token
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Run commits what is sent, and calls confirm after each commit. It returns nil when ctx ends.
func (p *Publisher) Run(ctx context.Context, confirm func(offsets.LSN)) error {
	for {
		select {
		case <-p.work:
		case <-ctx.Done():
			return nil
		}
		if err := p.commit(ctx, &p.sent); ctx.Err() != nil {
			return nil
		} else if err != nil {
			return p.explain(err)
		}
		failpoint.Committed.Reach()
		confirm(p.sent.Confirm)
		for _, f := range p.sent.committed {
			f()
		}
		p.sent.reset()
		p.settle(ctx)
		p.idle <- struct{}{}
	}
}

func (p *Publisher) commit(ctx context.Context, batch *Batch) error {
	ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	defer time.AfterFunc(slowCommit, func() { p.log.Warn("waiting for Kafka to take a transaction", "waited", slowCommit) }).Stop()

	if err := p.client.BeginTransaction(); err != nil {
		return fmt.Errorf("beginning it: %w", err)
	}
	failpoint.TransactionBegun.Reach()
	if err := p.produce(ctx, batch.records); err != nil {
		return err
	}
	failpoint.RecordsWritten.Reach()
	if err := p.complete(ctx, batch); err != nil {
		return err
	}
	if err := p.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return fmt.Errorf("committing it: %w", err)
	}
	if p.unanswered.Load() > 0 {
		return errors.New("it is committed, but an earlier request for that got no answer, and may yet arrive")
	}
	return nil
}

// produce returns once Kafka has every record.
func (p *Publisher) produce(ctx context.Context, records []kgo.Record) error {
	for len(records) > 0 {
		n := p.steps.next(records)
		if err := p.produceStep(ctx, records[:n]); err != nil {
			return err
		}
		records = records[n:]
	}
	return nil
}

// produceStep checks each record's result. The client would gladly commit without a record that was refused.
func (p *Publisher) produceStep(ctx context.Context, records []kgo.Record) error {
	check := func(record *kgo.Record, err error) {
		if err != nil {
			p.refusal.CompareAndSwap(nil, new(fmt.Errorf("writing to topic %s: %w", record.Topic, err)))
		}
	}
	unending := context.WithoutCancel(ctx) // The client would watch any other context for each record.
	for i := range records {
		p.client.Produce(unending, &records[i], check)
	}
	err := p.client.Flush(ctx)
	if refusal := p.refusal.Load(); refusal != nil {
		return *refusal
	} else if err != nil {
		return fmt.Errorf("writing its records: %w", err)
	}
	return nil
}

// complete adds to a transaction whose records are written what depends on those: the floors, and the copies of
// the control records.
func (p *Publisher) complete(ctx context.Context, batch *Batch) error {
	hasControl, err := p.Topics.Ledger.advance(batch.records, p.control)
	if err != nil {
		return err
	}
	var records []kgo.Record
	if hasControl {
		records = p.appendBackups(records, batch.records)
	}
	if len(batch.floors) > 0 {
		floors, err := p.floorRecords(ctx, batch.floors)
		if err != nil {
			return err
		}
		records = append(p.appendBackups(records, floors), floors...)
	}
	if len(records) == 0 {
		return nil
	}
	if err := p.produce(ctx, records); err != nil {
		return err
	}
	_, err = p.Topics.Ledger.advance(records, p.control)
	return err
}

// explain tells the faults that a person must mend from those after which we contend again.
func (p *Publisher) explain(err error) error {
	switch {
	case errors.Is(err, kerr.TransactionalIDAuthorizationFailed):
		return fmt.Errorf("%w. Allow this principal Write and Describe on transactional id %s", err, p.id)
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return fmt.Errorf("%w. Allow this principal Write and Describe on that topic", err)
	case errors.Is(err, kerr.ClusterAuthorizationFailed):
		return fmt.Errorf("%w. Allow this principal IdempotentWrite on the cluster", err)
	case errors.Is(err, kerr.InvalidTransactionTimeout):
		return fmt.Errorf("%w. The brokers' transaction.max.timeout.ms must be at least %d", err, transactionTimeout.Milliseconds())
	case errors.Is(err, kerr.CoordinatorNotAvailable):
		return fmt.Errorf("%w: %w. A cluster of fewer than three brokers needs a lower transaction.state.log.replication.factor and "+
			"transaction.state.log.min.isr", ErrInterrupted, err)
	default:
		// That includes a topic whose limit or policy was changed under us, which the next attempt reads and names.
		return fmt.Errorf("%w: %w", ErrInterrupted, err)
	}
}

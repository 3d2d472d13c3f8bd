package worker

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/retry"
)

// changeTimeout is how long the transaction of a worker that died can hold back the topic's readers.
const changeTimeout = 10 * time.Second

// errCommit marks a commit that failed, and may have taken effect all the same: its answer was lost, or it raced with
// another worker's fence. The next fence settles it either way.
var errCommit = errors.New("cannot commit")

// change is one request's change to a connector, through all its tries.
type change struct {
	store  *store
	name   string
	decide func(*wish) (*wish, error)
	// doubtful has the wish of each try that ended with errCommit.
	doubtful []*wish
}

// change stores what decide makes of a connector's latest wish, and returns that. Nil stands for no connector, both ways.
// Decide may be called more than once, and its error ends the change.
//
// The workers have no leader. Instead they share one transactional id: each takes it over before it reads, so of two
// that have read the same wish only the later can commit, and the other begins again.
func (s *store) change(ctx context.Context, name string, decide func(*wish) (*wish, error)) (*wish, error) {
	// A caller that hangs up must not leave a transaction open.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	if err := s.acquire(ctx); err != nil {
		return nil, err
	}
	defer s.release()
	c := &change{store: s, name: name, decide: decide}
	next, err := c.try(ctx)
	for backoff := (retry.Backoff{Max: 2 * time.Second}); (errors.Is(err, errCommit) || isFenced(err)) && backoff.Wait(ctx); {
		next, err = c.try(ctx)
	}
	switch _, refused := errors.AsType[*refusal](err); {
	case err == nil:
		return next, s.catchUp(ctx)
	case c.doubtful != nil && !refused:
		return nil, fmt.Errorf("the change may or may not have been made: %w", err)
	}
	return nil, err
}

func (c *change) try(ctx context.Context) (*wish, error) {
	s := c.store
	producer, err := s.fence(ctx)
	if err != nil {
		return nil, err
	}
	defer producer.close()
	if err := s.catchUp(ctx); err != nil {
		return nil, err
	}
	now := s.wish(c.name)
	if slices.ContainsFunc(c.doubtful, func(written *wish) bool { return reflect.DeepEqual(written, now) }) {
		return now, nil
	}
	next, err := c.decide(now)
	if err != nil {
		return nil, err
	}
	err = producer.commit(ctx, connectorRecord(c.name, next))
	if errors.Is(err, errCommit) {
		c.doubtful = append(c.doubtful, next)
	}
	if err != nil {
		return nil, err
	}
	return next, nil
}

// acquire waits until no other goroutine of this worker changes the topic's connectors.
func (s *store) acquire(ctx context.Context) error {
	select {
	case s.changing <- struct{}{}:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for earlier changes: %w", ctx.Err())
	}
}

func (s *store) release() { <-s.changing }

// producer holds the workers' transactional id until another worker fences it.
type producer struct {
	client *kgo.Client
	topic  string
	close  func()
}

// fence takes over the workers' transactional id. The producer is closed when ctx ends, at the latest.
func (s *store) fence(ctx context.Context) (*producer, error) {
	client, err := s.connect(ctx, kgo.TransactionalID("walpost-worker."+s.cfg.Group), kgo.TransactionTimeout(changeTimeout))
	if err != nil {
		return nil, err
	}
	p := &producer{client: client, topic: s.cfg.Topic(), close: sync.OnceFunc(client.Close)}
	context.AfterFunc(ctx, p.close) // Nothing else makes the client give up a record that it has sent.
	if _, _, err := client.ProducerID(ctx); err != nil {
		p.close()
		return nil, fmt.Errorf("taking over the workers' transactional id: %w", err)
	}
	return p, nil
}

// commit writes records in one transaction.
func (p *producer) commit(ctx context.Context, records ...*kgo.Record) error {
	err := p.client.BeginTransaction()
	if err == nil {
		err = p.client.ProduceSync(ctx, records...).FirstErr()
	}
	if err != nil {
		return fmt.Errorf("writing to topic %s: %w", p.topic, err)
	}
	if err := p.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return fmt.Errorf("%w to topic %s: %w", errCommit, p.topic, err)
	}
	return nil
}

// isFenced reports whether err is one of the ways in which a broker tells of another worker's fence.
func isFenced(err error) bool {
	return slices.ContainsFunc([]error{
		kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidTxnState, kerr.TransactionAbortable,
		kerr.InvalidProducerIDMapping, kerr.ConcurrentTransactions, kerr.UnknownServerError,
	}, func(sign error) bool { return errors.Is(err, sign) })
}

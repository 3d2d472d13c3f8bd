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
	select {
	case s.changing <- struct{}{}:
		defer func() { <-s.changing }()
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for earlier changes: %w", ctx.Err())
	}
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
	client, err := s.connect(ctx, kgo.TransactionalID("walpost-worker."+s.cfg.Group), kgo.TransactionTimeout(changeTimeout))
	if err != nil {
		return nil, err
	}
	hangUp := sync.OnceFunc(client.Close)
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)() // Nothing else makes it give up a record that it has sent.
	if _, _, err := client.ProducerID(ctx); err != nil {
		return nil, fmt.Errorf("taking over the workers' transactional id: %w", err)
	}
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
	var stored *value
	if next != nil {
		stored = &value{Connector: next}
	}
	if err = client.BeginTransaction(); err == nil {
		err = client.ProduceSync(ctx, encode(key{Kind: connectorKind, Connector: c.name}, stored)).FirstErr()
	}
	if err != nil {
		return nil, fmt.Errorf("writing to topic %s: %w", s.cfg.Topic(), err)
	}
	if err := client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		c.doubtful = append(c.doubtful, next)
		return nil, fmt.Errorf("%w to topic %s: %w", errCommit, s.cfg.Topic(), err)
	}
	return next, nil
}

// isFenced reports whether err is one of the ways in which a broker tells of another worker's fence.
func isFenced(err error) bool {
	return slices.ContainsFunc([]error{
		kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidTxnState, kerr.TransactionAbortable,
		kerr.InvalidProducerIDMapping, kerr.ConcurrentTransactions, kerr.UnknownServerError,
	}, func(sign error) bool { return errors.Is(err, sign) })
}

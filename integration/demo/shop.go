package main

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/integration/stack"
)

// shop is the application: it takes, ships and cancels orders, and counts the row changes that it commits.
type shop struct {
	db      *stack.Database
	changes atomic.Int64
	closing chan struct{}
	serving sync.WaitGroup
}

// open starts to trade, with a pause after each transaction, until close.
func (sh *shop) open(s *stack.Script, pause time.Duration) {
	conn := sh.db.Conn(s)
	sh.closing = make(chan struct{})
	s.Cleanup(sh.serving.Wait)
	ctx := s.Context()
	sh.serving.Go(func() {
		for {
			stack.Check(s, "running the shop", sh.trade(ctx, conn))
			select {
			case <-sh.closing:
				return
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
		}
	})
}

func (sh *shop) close() {
	close(sh.closing)
	sh.serving.Wait()
}

// trade commits one transaction. It leaves the customers alone, so that only a backfill can send them again.
func (sh *shop) trade(ctx context.Context, conn *pgx.Conn) error {
	const recent = "(SELECT max(id) FROM orders) - $1"
	var batch pgx.Batch
	switch chance := rand.IntN(10); {
	case chance < 6:
		product := 1 + rand.IntN(40)
		batch.Queue("INSERT INTO orders (customer_id, product_id, status, placed_at) VALUES ($1, $2, 'paid', now())",
			1+rand.IntN(2000), product)
		batch.Queue("UPDATE products SET stock = stock - 1 WHERE id = $1", product)
	case chance < 9:
		batch.Queue("UPDATE orders SET status = 'shipped' WHERE id = "+recent, rand.IntN(500))
	default:
		batch.Queue("DELETE FROM orders WHERE id = "+recent, rand.IntN(500))
	}
	results := conn.SendBatch(ctx, &batch)
	var changed int64
	for range batch.Len() {
		tag, _ := results.Exec() // Close returns the error
		changed += tag.RowsAffected()
	}
	if err := results.Close(); err != nil {
		return err
	}
	sh.changes.Add(changed)
	return nil
}

// change runs a statement as the application would.
func (sh *shop) change(s *stack.Script, sql string) {
	tag, err := sh.db.Conn(s).Exec(s.Context(), sql)
	stack.Check(s, sql, err)
	sh.changes.Add(tag.RowsAffected())
}

// awaitChanges waits until the open shop has made n more changes.
func (sh *shop) awaitChanges(s *stack.Script, n int64) {
	goal := sh.changes.Load() + n
	stack.Await(s, "the shop's changes", func() bool { return sh.changes.Load() >= goal })
}

package audit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walpost/walpost/integration/stack"
)

const writerCount = 3

// Workload is what concurrent writers do to the [Accounts] table: transactions of inserts, updates, deletes and
// changes of key that overlap in time, some with savepoints and some rolled back.
type Workload struct {
	// Keys is the highest id that is written.
	Keys int
	// Large adds values that are stored out of line, which most updates then leave unchanged.
	Large bool
}

// Writers are a running [Workload].
type Writers struct {
	rig     *Rig
	commits atomic.Int64
	stop    context.CancelFunc
	wg      sync.WaitGroup
}

// Write starts the writers. They outlast a restart of the server.
func (r *Rig) Write(load Workload) *Writers {
	ctx, stop := context.WithCancel(r.Context())
	w := &Writers{rig: r, stop: stop}
	for writer := range writerCount {
		random := rand.New(rand.NewPCG(1, uint64(writer)))
		w.wg.Go(func() {
			for ctx.Err() == nil {
				err := w.session(ctx, func() string { return load.transaction(writer, random) })
				if answer, ok := errors.AsType[*pgconn.PgError](err); ok && answer.Severity == "ERROR" {
					r.Errorf("a writer failed: %v", err)
					return
				}
				time.Sleep(20 * time.Millisecond) // the server is away
			}
		})
	}
	r.Cleanup(w.Stop)
	return w
}

func (w *Writers) session(ctx context.Context, transaction func() string) error {
	whole := context.WithoutCancel(ctx) // a transaction is not cut off, so none commits after Stop
	conn, err := pgx.Connect(whole, w.rig.DB.URL()+"?deadlock_timeout=20ms")
	if err != nil {
		return err
	}
	defer conn.Close(whole)
	for ctx.Err() == nil {
		_, err := conn.Exec(whole, transaction())
		if answer, ok := errors.AsType[*pgconn.PgError](err); ok && answer.Code == "40P01" { // a deadlock
			_, err = conn.Exec(whole, "ROLLBACK")
		}
		if err != nil {
			return err
		}
		w.commits.Add(1)
		time.Sleep(10 * time.Millisecond) // leaves the cores to the servers
	}
	return nil
}

func (load Workload) transaction(writer int, random *rand.Rand) string {
	anyKey := func() int {
		if random.IntN(3) == 0 {
			return 1 + random.IntN(min(load.Keys, 12)) // a few keys are hot
		}
		return 1 + random.IntN(load.Keys)
	}
	// One writer alone creates and removes a key. Racing inserts are logged out of order, which no LSN guard survives.
	ownKey := func() int { return anyKey()/writerCount*writerCount + writer + 1 }
	body := func() string {
		if load.Large && random.IntN(2) == 0 {
			return fmt.Sprintf("repeat(md5('%d'), 80)", random.Int())
		}
		return "NULL"
	}
	const stamp = "nextval('audit.stamps')"
	statements := []string{"BEGIN"}
	for range 1 + random.IntN(5) {
		var sql string
		switch random.IntN(10) {
		case 0, 1:
			sql = fmt.Sprintf("INSERT INTO accounts VALUES (%d, %s, 'new', %s) ON CONFLICT DO NOTHING", ownKey(), stamp, body())
		case 2:
			sql = fmt.Sprintf("DELETE FROM accounts WHERE id = %d", ownKey())
		case 3:
			sql = fmt.Sprintf("UPDATE accounts SET id = %d, stamp = %s WHERE id = %d AND NOT EXISTS (SELECT FROM accounts WHERE id = %[1]d)",
				ownKey(), stamp, ownKey())
		case 4:
			sql = fmt.Sprintf("UPDATE accounts SET stamp = %s, body = %s WHERE id = %d", stamp, body(), anyKey())
		case 5:
			sql = fmt.Sprintf("SAVEPOINT s; UPDATE accounts SET stamp = %s WHERE id = %d; %s s",
				stamp, anyKey(), []string{"RELEASE", "ROLLBACK TO"}[random.IntN(2)])
		case 6:
			sql = "SELECT pg_sleep(0.01)" // others begin later and commit sooner
		default:
			sql = fmt.Sprintf("UPDATE accounts SET stamp = %s WHERE id = %d", stamp, anyKey())
		}
		statements = append(statements, sql)
	}
	if random.IntN(10) == 0 {
		return strings.Join(append(statements, "ROLLBACK"), ";")
	}
	return strings.Join(append(statements, "COMMIT"), ";")
}

// Advance waits for n more transactions.
func (w *Writers) Advance(n int) {
	w.rig.Helper()
	goal := w.commits.Load() + int64(n)
	stack.Await(w.rig, "progress of the writers", func() bool { return w.commits.Load() >= goal })
}

// Stop returns when the last transaction has ended.
func (w *Writers) Stop() {
	w.stop()
	w.wg.Wait()
}

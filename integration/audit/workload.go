package audit

import (
	"cmp"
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
	// TwoPhase has some transactions prepared first, and then committed or rolled back.
	TwoPhase bool
	// Seed decides what each writer does.
	Seed uint64
	// Pause is each writer's rest between transactions, which leaves the cores to the servers. Zero means 10 ms.
	Pause time.Duration
}

// Writers are a running [Workload].
type Writers struct {
	rig     *Rig
	seed    uint64
	count   uint64
	commits atomic.Int64
	ctx     context.Context
	stop    context.CancelFunc
	wg      sync.WaitGroup
}

// Transaction does one transaction of a writer. It may fail on a deadlock, a lock timeout or a lost connection.
type Transaction func(ctx context.Context, conn *pgx.Conn, random *rand.Rand) error

// Write starts the writers. They outlast a restart of the server.
func (r *Rig) Write(load Workload) *Writers {
	w := &Writers{rig: r, seed: cmp.Or(load.Seed, 1)}
	w.ctx, w.stop = context.WithCancel(r.Context())
	r.Cleanup(w.Stop)
	for writer := range writerCount {
		w.Add(cmp.Or(load.Pause, 10*time.Millisecond), load.writer(writer, fmt.Sprintf("'%s %d'", r.DB.Name, writer)))
	}
	return w
}

// Add starts a further writer, which rests for about pause after each transaction.
func (w *Writers) Add(pause time.Duration, transaction Transaction) {
	random := rand.New(rand.NewPCG(w.seed, w.count))
	w.count++
	w.wg.Go(func() {
		for w.ctx.Err() == nil {
			err := w.session(pause, random, transaction)
			if answer, ok := errors.AsType[*pgconn.PgError](err); ok && answer.Severity == "ERROR" {
				w.rig.Errorf("a writer failed: %v", err)
				return
			}
			time.Sleep(20 * time.Millisecond) // the server is away
		}
	})
}

func (w *Writers) session(pause time.Duration, random *rand.Rand, transaction Transaction) error {
	whole := context.WithoutCancel(w.ctx) // a transaction is not cut off, so none commits after Stop
	conn, err := pgx.Connect(whole, w.rig.DB.URL()+"?deadlock_timeout=20ms&lock_timeout=30s")
	if err != nil {
		return err
	}
	defer conn.Close(whole)
	for w.ctx.Err() == nil {
		const deadlock, lockTimeout = "40P01", "55P03"
		err := transaction(whole, conn, random)
		if answer, ok := errors.AsType[*pgconn.PgError](err); ok && (answer.Code == deadlock || answer.Code == lockTimeout) {
			_, err = conn.Exec(whole, "ROLLBACK")
		}
		if err != nil {
			return err
		}
		w.commits.Add(1)
		select {
		case <-time.After(pause/2 + time.Duration(random.Int64N(int64(pause)))):
		case <-w.ctx.Done():
		}
	}
	return nil
}

// writer returns the work of one writer, whose prepared transactions have the name gid.
func (load Workload) writer(number int, gid string) Transaction {
	inDoubt := false
	return func(ctx context.Context, conn *pgx.Conn, random *rand.Rand) error {
		exec := func(sql string) error { return conn.PgConn().Exec(ctx, sql).Close() }
		if inDoubt { // The server crashed, and may have kept the transaction with its locks.
			const unknown = "42704"
			err := exec("COMMIT PREPARED " + gid)
			if answer, ok := errors.AsType[*pgconn.PgError](err); err != nil && (!ok || answer.Code != unknown) {
				return err
			}
			inDoubt = false
		}
		statements, end := load.statements(number, random), "COMMIT"
		if random.IntN(10) == 0 {
			end = "ROLLBACK"
		}
		if !load.TwoPhase || random.IntN(5) > 0 {
			return exec(statements + ";" + end)
		}
		inDoubt = true
		if err := exec(statements + ";PREPARE TRANSACTION " + gid); err != nil {
			return err
		}
		time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond) // others commit in between
		err := exec(end + " PREPARED " + gid)
		inDoubt = err != nil
		return err
	}
}

// statements returns a transaction without its end.
func (load Workload) statements(writer int, random *rand.Rand) string {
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
	return strings.Join(statements, ";")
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

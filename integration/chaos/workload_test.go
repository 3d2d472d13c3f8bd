//go:build chaos

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/integration/audit"
)

const (
	accounts  = 500
	balances  = 12
	pulseRows = 8 // which are on every partition
)

// schema has accounts for the writers of package audit, bulk for COPY and TRUNCATE, shapes for DDL, and balances,
// which always sum to nothing.
var schema = audit.Accounts(accounts) + audit.Journaled("bulk", 100) + audit.Journaled("shapes", 10) + audit.Journaled("balances", balances) +
	fmt.Sprintf(`
		ALTER TABLE balances ADD amount int NOT NULL DEFAULT 0;
		CREATE TABLE audit.truncates ();
		CREATE TABLE signals (id text PRIMARY KEY DEFAULT gen_random_uuid(), type text, data text);
		CREATE TABLE pulse (id int PRIMARY KEY, n bigint);
		INSERT INTO pulse SELECT generate_series(1, %d), 0`, pulseRows)

func (s *system) addWriters() {
	s.writers.Add(300*time.Millisecond, transfer)
	s.writers.Add(8*time.Second, long)
	s.writers.Add(15*time.Second, alter)
	s.writers.Add(20*time.Second, func(ctx context.Context, conn *pgx.Conn, random *rand.Rand) error {
		kinds := []string{"incremental", "incremental", "blocking"}
		return execute(ctx, conn, snapshotSignal(kinds[random.IntN(len(kinds))]))
	})
	s.writers.Add(10*time.Second, func(ctx context.Context, conn *pgx.Conn, random *rand.Rand) error {
		switch n := random.IntN(20); {
		case n == 0:
			return s.load(ctx, conn, 10_000) // more than fits in one Kafka transaction
		case n < 8:
			return s.load(ctx, conn, 1+random.IntN(300))
		case n < 15:
			return execute(ctx, conn, fmt.Sprintf(
				"UPDATE bulk SET stamp = nextval('audit.stamps') WHERE id %% 37 = %d; DELETE FROM bulk WHERE id %% 41 = %[1]d", random.IntN(37)))
		default:
			return s.truncate(ctx, conn)
		}
	})
}

func execute(ctx context.Context, conn *pgx.Conn, sql string) error {
	return conn.PgConn().Exec(ctx, sql).Close()
}

func transfer(ctx context.Context, conn *pgx.Conn, random *rand.Rand) error {
	const move = "UPDATE balances SET amount = amount + %d, stamp = nextval('audit.stamps') WHERE id = %d;"
	amount := 1 + random.IntN(99)
	return execute(ctx, conn, fmt.Sprintf(move+move, amount, 1+random.IntN(balances), -amount, 1+random.IntN(balances)))
}

// long writes before many others do, and commits after them.
func long(ctx context.Context, conn *pgx.Conn, random *rand.Rand) error {
	const touch = "UPDATE accounts SET stamp = nextval('audit.stamps') WHERE id = %d;"
	return execute(ctx, conn, fmt.Sprintf(touch+"SELECT pg_sleep(%f);"+touch, 1+random.IntN(accounts), 3*random.Float64(), 1+random.IntN(accounts)))
}

// soon keeps DDL from holding up the other writers while a frozen snapshot has its table locked.
const soon = "SET LOCAL lock_timeout = '300ms';"

// alter changes a table between two writes of one transaction, or rewrites one.
func alter(ctx context.Context, conn *pgx.Conn, random *rand.Rand) error {
	const write = "UPDATE shapes SET stamp = nextval('audit.stamps')"
	if random.IntN(4) == 0 {
		return execute(ctx, conn, soon+"CLUSTER accounts USING accounts_pkey")
	}
	var columns int
	var narrow *string
	if err := conn.QueryRow(ctx, `SELECT count(*), min(attname) FILTER (WHERE atttypid = 'int2'::regtype)
		FROM pg_attribute WHERE attrelid = 'shapes'::regclass AND attnum > 0`).Scan(&columns, &narrow); err != nil {
		return err
	}
	change, column, value := "ADD %s smallint", fmt.Sprint("c", columns), random.IntN(1<<15)
	if narrow != nil {
		change, column, value = "ALTER %s TYPE bigint", *narrow, random.IntN(1<<50)
	}
	return execute(ctx, conn, fmt.Sprintf(soon+write+"; ALTER TABLE shapes "+change+";"+write+", %[1]s = %d", column, value))
}

func snapshotSignal(kind string) string {
	return fmt.Sprintf(`INSERT INTO signals (type, data) VALUES ('execute-snapshot', '{"type": %q, "data-collections": ["public.accounts"]}')`, kind)
}

// load adds n rows by one COPY, so that many of them share an LSN.
func (s *system) load(ctx context.Context, conn *pgx.Conn, n int) error {
	var rows strings.Builder
	last := 1000 + int(s.bulkRows.Add(int64(n)))
	for id := last - n; id < last; id++ {
		fmt.Fprintf(&rows, "%d\t%d\t%0500d\n", id, -id, id)
	}
	_, err := conn.PgConn().CopyFrom(ctx, strings.NewReader(rows.String()), "COPY bulk (id, stamp, note) FROM STDIN")
	return err
}

// truncate has rows before it that must go, and one after it that must stay.
func (s *system) truncate(ctx context.Context, conn *pgx.Conn) error {
	const insert = "INSERT INTO bulk VALUES (%d, nextval('audit.stamps'));"
	id := 1000 + s.bulkRows.Add(1) - 1
	return execute(ctx, conn, fmt.Sprintf(soon+"LOCK bulk;"+insert+"TRUNCATE bulk; INSERT INTO audit.truncates DEFAULT VALUES;"+insert, id, id))
}

//go:build chaos

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/integration/audit"
)

// stockSchema has two tables that only the operator writes, so that their copies can be judged after each mistake
// while the other writers go on. The rows up to 100 never change.
const stockSchema = `;
	CREATE TABLE stock (id int PRIMARY KEY, stamp bigint);
	CREATE TABLE spare (id int PRIMARY KEY, stamp bigint);
	INSERT INTO stock SELECT generate_series(1, 200), 0;
	INSERT INTO spare SELECT generate_series(1, 200), 0`

// stockTargetSchema has the target note each delete of a row that the source never changes. The operator's backups
// leave schema witness out, so that a restore does not erase the notes.
const stockTargetSchema = `
	CREATE TABLE stock (id int PRIMARY KEY, stamp bigint);
	CREATE SCHEMA witness;
	CREATE TABLE witness.destroyed (id int);
	CREATE FUNCTION witness.note() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		INSERT INTO witness.destroyed SELECT OLD.id WHERE TG_OP = 'DELETE' OR to_jsonb(NEW) -> '__deleted' = 'true';
		RETURN NULL;
	END $$;
	CREATE TRIGGER note AFTER UPDATE OR DELETE ON stock FOR EACH ROW WHEN (OLD.id <= 100) EXECUTE FUNCTION witness.note()`

// changeStock inserts, updates and deletes some rows of both tables.
func (s *system) changeStock(random *rand.Rand) {
	for _, table := range []string{"stock", "spare"} {
		sql := fmt.Sprintf(`
			INSERT INTO %[1]s SELECT i, nextval('audit.stamps') FROM generate_series(101 + %[2]d, 300, 7) i
			ON CONFLICT (id) DO UPDATE SET stamp = EXCLUDED.stamp;
			DELETE FROM %[1]s WHERE id > 100 AND id %% 5 = %[3]d`, table, random.IntN(7), random.IntN(5))
		s.persist("changing "+table, func(ctx context.Context) error { return s.source.exec(ctx, sql) })
	}
}

// awaitStock waits until the topics and the targets of the operator's tables are right, and checks that the recovery
// has deleted no row that was right all along.
func (s *system) awaitStock() {
	for _, v := range s.everyService() {
		v.awaitProgress()
	}
	s.awaitCopies("stock", "spare")
	for _, name := range s.sinks {
		var destroyed int64
		s.persist("asking the witness", func(ctx context.Context) (err error) {
			destroyed, err = s.services[name].db.number(ctx, "SELECT count(*) FROM witness.destroyed")
			return err
		})
		if destroyed > 0 {
			s.Fatalf("the %s deleted %d rows of stock that the source has had all along", name, destroyed)
		}
	}
}

// awaitCopies waits until each table, which nobody may write meanwhile, equals its topic and its targets.
func (s *system) awaitCopies(tables ...string) {
	for _, table := range tables {
		s.awaitReplay(table)
		for _, name := range s.sinks {
			s.persist(fmt.Sprintf("table %s of the %s", table, name), func(ctx context.Context) error {
				query := "SELECT r::text FROM (" + liveRows(table) + ") r"
				got, err := s.services[name].db.texts(ctx, query)
				if err != nil {
					return err
				}
				return s.compare(ctx, query, got)
			})
		}
	}
}

// awaitReplay waits until a table's topic replays to the table for a consumer that knows no floors and no versions.
func (s *system) awaitReplay(table string) {
	s.persist("the replay of "+table, func(ctx context.Context) error {
		events, err := s.rig.TryEvents(ctx, table)
		if err != nil {
			return err
		}
		replayed := audit.Map(audit.Replay(events), func(row string) string {
			return fmt.Sprint(audit.Row(row).Int("id"), " ", audit.Row(row).Int("stamp"))
		})
		return s.compare(ctx, "SELECT id || ' ' || stamp FROM "+table, replayed)
	})
}

// compare returns an error unless a query on the source gives the rows got, in any order.
func (s *system) compare(ctx context.Context, query string, got []string) error {
	want, err := s.source.texts(ctx, query)
	slices.Sort(want)
	slices.Sort(got)
	if err == nil && !slices.Equal(got, want) {
		err = fmt.Errorf("it differs (-source +copy):\n%.2000s", cmp.Diff(want, got))
	}
	return err
}

// texts returns the only column of a query.
func (s *session) texts(ctx context.Context, sql string) (texts []string, err error) {
	err = s.with(ctx, func(conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, sql)
		texts, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	})
	return texts, err
}

// judgeCopies stops the workload, and checks that every topic and every target ends equal to the source.
func (s *system) judgeCopies() {
	s.record.ended = time.Now()
	s.writers.Stop()
	s.together(func() {
		s.awaitStock()
		s.awaitCopies(journaled...)
	})
	s.t.Logf("\n%s\nseed %d", s.record.table(), *seed)
}

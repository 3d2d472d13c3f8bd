//go:build chaos

package chaos

import (
	"fmt"
	"slices"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// targetSchema has the target note every stamp that a sink gives an account.
const targetSchema = `
	CREATE TABLE accounts (id int PRIMARY KEY, stamp bigint, note text, body text);
	CREATE TABLE written (seq bigserial, id int, stamp bigint);
	CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		INSERT INTO public.written (id, stamp) VALUES (NEW.id, NEW.stamp);
		RETURN NULL;
	END $$;
	CREATE TRIGGER note AFTER INSERT OR UPDATE ON accounts FOR EACH ROW EXECUTE FUNCTION note()`

// wholeSchema has the target note what the balances sum to at each commit.
const wholeSchema = `
	CREATE TABLE balances (id int PRIMARY KEY, stamp bigint, note text, body text, amount int);
	CREATE TABLE sums (sum bigint);
	CREATE FUNCTION total() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		INSERT INTO public.sums SELECT sum(amount) FROM public.balances;
		RETURN NULL;
	END $$;
	CREATE CONSTRAINT TRIGGER total AFTER INSERT OR UPDATE ON balances INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION total()`

var journaled = []string{"accounts", "balances", "bulk", "shapes"}

// judge stops the workload, lets the pipeline catch up, and checks all that it has done.
func (s *system) judge() {
	r := s.rig
	s.record.ended = time.Now()
	s.writers.Stop()
	s.together(s.connectors.awaitProgress)
	backfills := stack.Column[string](r, r.DB, "SELECT id FROM signals WHERE type = 'execute-snapshot' AND data LIKE '%incremental%'")
	s.together(func() {
		for _, id := range backfills {
			s.await("the end of backfill "+id, func() bool { return s.topics.completions(id) > 0 })
		}
	})

	s.together(func() { s.awaitReplay("bulk") }) // The deletes of a truncate follow its floor.
	events := map[string][]audit.Event{}
	for _, table := range journaled {
		events[table] = s.ledger.Of(table).Check()
	}
	ends := r.CheckTransactions(append(journaled, "pulse", "signals", "fence", "stock", "spare")...)
	truncates := slices.DeleteFunc(r.Floors(), func(floor audit.Floor) bool { return floor.Cause != "truncate" })
	r.Equal("the number of truncates", len(truncates), stack.Value[int](r, r.DB, "SELECT count(*) FROM audit.truncates"))
	for _, id := range backfills {
		r.Equal("how often backfill "+id+" was completed", s.topics.completions(id), 1)
	}

	for _, name := range s.sinks {
		s.services[name].judgeSink(events)
	}
	s.together() // A copy may have ended meanwhile.

	commits, checks := s.topics.counts()
	s.t.Logf("\n%s\nchecked: %d changes in %d transactions, %d truncates, %d backfills, %d Kafka transactions, the slot %d times; seed %d",
		s.record.table(), stack.Value[int](r, r.DB, "SELECT count(*) FROM audit.journal WHERE op <> 't'"), len(ends), len(truncates), len(backfills),
		commits, checks, *seed)
}

func (v *service) judgeSink(events map[string][]audit.Event) {
	r, target := v.rig, v.db.db
	v.together(func() {
		for _, table := range journaled {
			v.awaitConsumed(events[table])
		}
	})
	v.checkOrder()
	tables := journaled
	if v.name == whole {
		r.Equal("what the balances have summed to", target.Rows(r, "SELECT DISTINCT sum FROM sums"), []string{"0"})
	} else {
		tables = slices.DeleteFunc(slices.Clone(tables), func(table string) bool { return table == "balances" })
		r.Equal("the history of the balances", slices.Sorted(slices.Values(target.Rows(r, "SELECT __partition, __offset, stamp FROM balances"))),
			slices.Sorted(slices.Values(audit.Map(events["balances"], func(e audit.Event) string {
				return fmt.Sprintf("%d|%d|%d", e.Record.Partition, e.Record.Offset, e.After.Int("stamp"))
			}))))
	}
	for _, table := range tables {
		query := liveRows(table)
		want := r.DB.Rows(r, query)
		// A floor is applied with some batch after the last of the events below it.
		for batches := 0; !slices.Equal(target.Rows(r, query), want); batches++ {
			if batches == 20 {
				r.Fatalf("table %s of the %s differs (-source +target):\n%.2000s", table, v.name, cmp.Diff(want, target.Rows(r, query)))
			}
			v.together(v.awaitProgress)
		}
	}
}

// liveRows returns a query that gives the same rows in a source's table and in a right copy.
func liveRows(table string) string {
	return `SELECT id, stamp, md5((j - '{__deleted,__version_commit,__version_change}'::text[])::text)
		FROM ` + table + ` t, to_jsonb(t) j WHERE j -> '__deleted' IS DISTINCT FROM 'true' ORDER BY id`
}

// awaitConsumed waits until the sink's positions are past the events of a topic.
func (v *service) awaitConsumed(events []audit.Event) {
	last := map[int32]int64{}
	for _, e := range events {
		last[e.Record.Partition] = e.Record.Offset
	}
	for partition, offset := range last {
		topic := events[0].Record.Topic
		v.await(fmt.Sprintf("the %s at the end of %s/%d", v.name, topic, partition), func() bool {
			next, err := v.db.number(v.ctx, "SELECT next_offset FROM walpost.positions WHERE (topic, partition) = ($1, $2)", topic, partition)
			return err == nil && next > offset
		})
	}
}

// checkOrder verifies that each account in the target has only had states that it had in the source, and never
// an earlier one after a later.
func (v *service) checkOrder() {
	type state struct{ ID, Stamp, Seq int64 }
	read := func(db *stack.Database, sql string) []state {
		rows, _ := db.Conn(v.t).Query(v.t.Context(), sql)
		states, err := pgx.CollectRows(rows, pgx.RowToStructByPos[state])
		stack.Check(v.t, sql, err)
		return states
	}
	places, latest := map[[2]int64]int64{}, map[int64]state{}
	for _, c := range read(v.rig.DB, "SELECT id, stamp, seq FROM audit.journal WHERE tab = 'accounts'") {
		places[[2]int64{c.ID, c.Stamp}] = c.Seq
	}
	for _, w := range read(v.db.db, "SELECT id, stamp, seq FROM written WHERE stamp IS NOT NULL ORDER BY seq") {
		switch w.Seq = places[[2]int64{w.ID, w.Stamp}]; {
		case w.Seq == 0:
			v.t.Fatalf("the %s gave account %d stamp %d, which it never had", v.name, w.ID, w.Stamp)
		case w.Seq < latest[w.ID].Seq:
			v.t.Fatalf("the %s took account %d back from stamp %d to stamp %d", v.name, w.ID, latest[w.ID].Stamp, w.Stamp)
		}
		latest[w.ID] = w
	}
}

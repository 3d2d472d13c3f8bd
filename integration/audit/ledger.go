package audit

import (
	"crypto/md5"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/integration/stack"
)

// Accounts is the schema of a [Ledger], with rows 1 to n, whose notes begin with "row ID.".
//
// Every write of a row gives it a stamp that no other has, and a trigger notes that in a journal outside the captured
// schema. The journal commits with the change and is written under the row's lock, so it is PostgreSQL's own account
// of what happened to each key, in order.
func Accounts(n int) string {
	return `
		CREATE SCHEMA audit;
		CREATE SEQUENCE audit.stamps;
		CREATE TABLE audit.journal (seq bigserial PRIMARY KEY, tab name, id int, op text, stamp bigint, digest text);
		CREATE FUNCTION audit.note() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			IF TG_OP = 'TRUNCATE' THEN
				EXECUTE format('INSERT INTO audit.journal (tab, id, op, stamp) SELECT %L, id, ''t'', 0 FROM %1$I', TG_TABLE_NAME);
			ELSIF OLD.id = NEW.id THEN
				INSERT INTO audit.journal (tab, id, op, stamp, digest) VALUES (TG_TABLE_NAME, NEW.id, 'u', NEW.stamp, md5(NEW.body));
			ELSE
				INSERT INTO audit.journal (tab, id, op, stamp, digest)
				SELECT TG_TABLE_NAME, * FROM (VALUES (OLD.id, 'd', 0, NULL), (NEW.id, 'c', NEW.stamp, md5(NEW.body))) v (id) WHERE id IS NOT NULL;
			END IF;
			RETURN NULL;
		END $$;` + Journaled("accounts", n)
}

// Journaled is the schema of a further table like [Accounts], which must come first.
func Journaled(table string, n int) string {
	return fmt.Sprintf(`
		CREATE TABLE %[1]s (id int PRIMARY KEY, stamp bigint NOT NULL, note text, body text);
		ALTER TABLE %[1]s ALTER body SET STORAGE EXTERNAL;
		INSERT INTO %[1]s SELECT i, nextval('audit.stamps'), rpad('row ' || i || '.', 100) FROM generate_series(1, %[2]d) i;
		INSERT INTO audit.journal (tab, id, op, stamp) SELECT '%[1]s', id, 'c', stamp FROM %[1]s;
		ANALYZE %[1]s;
		CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON %[1]s FOR EACH ROW EXECUTE FUNCTION audit.note();
		CREATE TRIGGER note_all BEFORE TRUNCATE ON %[1]s EXECUTE FUNCTION audit.note();`, table, n)
}

// AccountColumns are the columns of the accounts table.
const AccountColumns = "id, stamp, note, body"

// Ledger compares the topic of the [Accounts] table with its journal.
type Ledger struct {
	rig   *Rig
	table string
	// Changes after this place in the journal must be in the topic. Earlier ones may be in a snapshot instead.
	owed int64
}

// Ledger waits for the slot, and returns a ledger that expects every later change to be streamed.
func (r *Rig) Ledger() *Ledger {
	r.Helper()
	r.AwaitSlot()
	return &Ledger{r, "accounts", stack.Value[int64](r, r.DB, "SELECT last_value FROM audit.journal_seq_seq")}
}

// Of returns the ledger of a [Journaled] table, which expects the changes that l does.
func (l *Ledger) Of(table string) *Ledger { return &Ledger{l.rig, table, l.owed} }

// change is an entry of the journal. The stamp of a delete or a truncate is zero.
type change struct {
	Op    string
	Stamp int
	Owed  bool
	// Digest is the MD5 of the row's body, or empty if that is NULL.
	Digest string
}

// Check verifies all that [Ledger.CheckHistory] does, that versions order each key, and that the textbook guard on
// source.lsn arrives at the table too. It returns the events.
func (l *Ledger) Check() []Event {
	r := l.rig
	r.Helper()
	events := l.CheckHistory()
	for id, history := range byKey(events) {
		if err := checkVersions(history); err != nil {
			r.Fatalf("%s, key %d: %v", l.table, id, err)
		}
	}
	r.Equal("the rows that the guard on source.lsn leaves", Replay(guarded(l.sinceTruncate(events))), r.Rows("SELECT * FROM "+l.table))
	return events
}

// CheckHistory verifies, once the writers have stopped, that every change is in the topic once, in order, and on
// Java's partition; that each row read by a snapshot is the one that belongs at its place among those changes; and
// that the topic replays to the table. It returns the events.
func (l *Ledger) CheckHistory() []Event {
	r := l.rig
	r.Helper()
	events := r.Settled(l.table)
	partitions, _ := r.TopicSettings(r.Topic(l.table))
	for _, e := range events {
		if want := javaPartition(e.Record.Key, partitions); e.Record.Partition != want {
			r.Fatalf("%v is on partition %d, and Java puts it on %d", e, e.Record.Partition, want)
		}
	}
	histories, journal := byKey(events), l.journal()
	for id, changes := range journal {
		if err := checkHistory(histories[id], changes); err != nil {
			r.Fatalf("%s, key %d: %v", l.table, id, err)
		}
		delete(histories, id)
	}
	for id, history := range histories {
		r.Fatalf("%s, key %d was never committed, but has events %v", l.table, id, history)
	}
	r.Equal("the replay of "+l.table, Replay(l.sinceTruncate(events)), r.Rows("SELECT * FROM "+l.table))
	return events
}

// sinceTruncate drops the events that lie below the floor of a truncate.
func (l *Ledger) sinceTruncate(events []Event) []Event {
	r := l.rig
	r.Helper()
	if !stack.Value[bool](r, r.DB, "SELECT EXISTS (SELECT FROM audit.journal WHERE tab = $1 AND op = 't')", l.table) {
		return events
	}
	for _, floor := range slices.Backward(r.Floors()) {
		if floor.Topic == r.Topic(l.table) && floor.Cause == "truncate" {
			return slices.DeleteFunc(slices.Clone(events), floor.Voids)
		}
	}
	return events
}

func (l *Ledger) journal() map[int][]change {
	r := l.rig
	r.Helper()
	var (
		journal = map[int][]change{}
		id      int
		c       change
	)
	rows, _ := r.DB.Conn(r).Query(r.Context(),
		"SELECT id, op, stamp, seq > $1, coalesce(digest, '') FROM audit.journal WHERE tab = $2 ORDER BY seq", l.owed, l.table)
	_, err := pgx.ForEachRow(rows, []any{&id, &c.Op, &c.Stamp, &c.Owed, &c.Digest}, func() error {
		journal[id] = append(journal[id], c)
		return nil
	})
	stack.Check(r, "reading the journal", err)
	return journal
}

func byKey(events []Event) map[int][]Event {
	histories := map[int][]Event{}
	for _, e := range events {
		id := e.ID()
		histories[id] = append(histories[id], e)
	}
	return histories
}

// checkHistory works backwards, since it is the end of the journal that the stream must match.
func checkHistory(events []Event, journal []change) error {
	left := len(journal)
	// A floor stands for a truncate, so a truncate need not have an event.
	skipTruncates := func() {
		for left > 0 && journal[left-1].Op == "t" {
			left--
		}
	}
	for i, e := range slices.Backward(events) {
		if e.Op != Tombstone && !e.Missed() {
			skipTruncates()
		}
		if err := checkEvent(events, i, journal[:left]); err != nil {
			const around = 4
			return fmt.Errorf("%w\njournal there: %v\ntopic there: %s", err, journal[max(0, left-around):min(len(journal), left+around)],
				Map(events[max(0, i-around):min(len(events), i+around)], func(e Event) string {
					return fmt.Sprintf("\n  %s stamp %d, sequence %s, %s", e.Op, e.After.Int("stamp"), e.Source.Sequence, e.place())
				}))
		}
		if e.Op != "r" && e.Op != Tombstone {
			left--
		}
	}
	skipTruncates()
	if left > 0 && journal[left-1].Owed {
		return fmt.Errorf("%s of stamp %d was not streamed", journal[left-1].Op, journal[left-1].Stamp)
	}
	return nil
}

// checkEvent compares events[i] with the last entry of journal.
func checkEvent(events []Event, i int, journal []change) error {
	e := events[i]
	if e.Op == Tombstone {
		if i == 0 || events[i-1].Op != "d" {
			return fmt.Errorf("event %d is a tombstone without its delete", i)
		}
		return nil
	}
	if len(journal) == 0 {
		return fmt.Errorf("event %d is one too many", i)
	}
	op := e.Op
	if e.Missed() {
		op = "t" // No other row vanishes from a journaled table without an event.
	}
	switch due, stamp := journal[len(journal)-1], e.After.Int("stamp"); {
	case e.Op == "r" && stamp != due.Stamp:
		return fmt.Errorf("event %d read stamp %d where the row had %d", i, stamp, due.Stamp)
	case e.Op != "r" && (op != due.Op || stamp != due.Stamp):
		return fmt.Errorf("event %d is %s of stamp %d, want %s of %d", i, op, stamp, due.Op, due.Stamp)
	case e.Op == "d" && (i+1 == len(events) || events[i+1].Op != Tombstone):
		return fmt.Errorf("event %d is a delete without its tombstone", i)
	case !hasBody(e, due.Digest):
		return fmt.Errorf("event %d has another body than the row had at stamp %d", i, stamp)
	}
	return nil
}

// hasBody also accepts a placeholder, and a value that is marked as having been read later.
func hasBody(e Event, digest string) bool {
	body := e.After.Text("body")
	return body == "" && digest == "" || fmt.Sprintf("%x", md5.Sum([]byte(body))) == digest ||
		body == "__debezium_unavailable_value" || e.Record != nil && e.Header("__walpost.reselected") != ""
}

// checkVersions allows equal versions only between two reads of one row.
func checkVersions(events []Event) error {
	var previous Event
	for _, e := range events {
		if e.Op == Tombstone {
			if got := e.Header("__walpost.version"); got != previous.Source.Sequence {
				return fmt.Errorf("a tombstone has version %s after a delete at %s", got, previous.Source.Sequence)
			}
			continue
		}
		order := slices.Compare(previous.version(), e.version())
		if len(e.version()) != 2 || order > 0 || order == 0 && (e.Op != "r" || previous.Op != "r") {
			return fmt.Errorf("%s at %s follows %s at %s", e.Op, e.Source.Sequence, previous.Op, previous.Source.Sequence)
		}
		previous = e
	}
	return nil
}

// guarded keeps the events that pass `WHERE copy.src_lsn < EXCLUDED.src_lsn`.
func guarded(events []Event) []Event {
	stored := map[Row]uint64{}
	return slices.DeleteFunc(slices.Clone(events), func(e Event) bool {
		if stored[e.Key] >= e.Source.LSN {
			return true
		}
		stored[e.Key] = e.Source.LSN
		return false
	})
}

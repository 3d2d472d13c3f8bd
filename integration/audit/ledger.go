package audit

import (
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
	return fmt.Sprintf(`
		CREATE SCHEMA audit;
		CREATE SEQUENCE audit.stamps;
		CREATE TABLE audit.journal (seq bigserial PRIMARY KEY, id int, op text, stamp bigint);
		CREATE TABLE accounts (id int PRIMARY KEY, stamp bigint NOT NULL, note text, body text);
		ALTER TABLE accounts ALTER body SET STORAGE EXTERNAL;
		INSERT INTO accounts SELECT i, nextval('audit.stamps'), rpad('row ' || i || '.', 100) FROM generate_series(1, %d) i;
		INSERT INTO audit.journal (id, op, stamp) SELECT id, 'c', stamp FROM accounts;
		ANALYZE accounts;
		CREATE FUNCTION audit.note() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			IF OLD.id = NEW.id THEN
				INSERT INTO audit.journal (id, op, stamp) VALUES (NEW.id, 'u', NEW.stamp);
			ELSE
				INSERT INTO audit.journal (id, op, stamp)
				SELECT * FROM (VALUES (OLD.id, 'd', 0), (NEW.id, 'c', NEW.stamp)) v (id) WHERE id IS NOT NULL;
			END IF;
			RETURN NULL;
		END $$;
		CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON accounts FOR EACH ROW EXECUTE FUNCTION audit.note();`, n)
}

// AccountColumns are the columns of the accounts table.
const AccountColumns = "id, stamp, note, body"

// Ledger compares the topic of the [Accounts] table with its journal.
type Ledger struct {
	rig *Rig
	// Changes after this place in the journal must be in the topic. Earlier ones may be in a snapshot instead.
	owed int64
}

// Ledger waits for the slot, and returns a ledger that expects every later change to be streamed.
func (r *Rig) Ledger() *Ledger {
	r.Helper()
	r.AwaitSlot()
	return &Ledger{r, stack.Value[int64](r, r.DB, "SELECT last_value FROM audit.journal_seq_seq")}
}

// change is an entry of the journal. A delete's stamp is zero.
type change struct {
	Op    string
	Stamp int
	Owed  bool
}

// Check verifies all that [Ledger.CheckHistory] does, that versions order each key, and that the textbook guard on
// source.lsn arrives at the table too. It returns the events.
func (l *Ledger) Check() []Event {
	r := l.rig
	r.Helper()
	events := l.CheckHistory()
	for id, history := range byKey(events) {
		if err := checkVersions(history); err != nil {
			r.Fatalf("key %d: %v", id, err)
		}
	}
	r.Equal("the rows that the guard on source.lsn leaves", Replay(guarded(events)), r.Rows("SELECT * FROM accounts"))
	return events
}

// CheckHistory verifies, once the writers have stopped, that every change is in the topic once, in order, and on
// Java's partition; that each row read by a snapshot is the one that belongs at its place among those changes; and
// that the topic replays to the table. It returns the events.
func (l *Ledger) CheckHistory() []Event {
	r := l.rig
	r.Helper()
	events := r.Mirrors("accounts")
	partitions, _ := r.TopicSettings(r.Topic("accounts"))
	for _, e := range events {
		if want := javaPartition(e.Record.Key, partitions); e.Record.Partition != want {
			r.Fatalf("%v is on partition %d, and Java puts it on %d", e, e.Record.Partition, want)
		}
	}
	histories, journal := byKey(events), l.journal()
	for id, changes := range journal {
		if err := checkHistory(histories[id], changes); err != nil {
			r.Fatalf("key %d: %v\njournal: %v\ntopic: %s", id, err, changes, Map(histories[id], func(e Event) string {
				return fmt.Sprintf("\n  %s stamp %d, sequence %s, offset %d", e.Op, e.After.Int("stamp"), e.Source.Sequence, e.Record.Offset)
			}))
		}
		delete(histories, id)
	}
	for id, history := range histories {
		r.Fatalf("key %d was never committed, but has events %v", id, history)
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
	rows, _ := r.DB.Conn(r).Query(r.Context(), "SELECT id, op, stamp, seq > $1 FROM audit.journal ORDER BY seq", l.owed)
	_, err := pgx.ForEachRow(rows, []any{&id, &c.Op, &c.Stamp, &c.Owed}, func() error {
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
	for i, e := range slices.Backward(events) {
		if e.Op == Tombstone {
			if i == 0 || events[i-1].Op != "d" {
				return fmt.Errorf("event %d is a tombstone without its delete", i)
			}
			continue
		}
		if len(journal) == 0 {
			return fmt.Errorf("event %d is one too many", i)
		}
		due, stamp := journal[len(journal)-1], e.After.Int("stamp")
		switch {
		case e.Op == "r" && stamp != due.Stamp:
			return fmt.Errorf("event %d read stamp %d where the row had %d", i, stamp, due.Stamp)
		case e.Op == "r":
		case e.Op != due.Op || stamp != due.Stamp:
			return fmt.Errorf("event %d is %s of stamp %d, want %s of %d", i, e.Op, stamp, due.Op, due.Stamp)
		case e.Op == "d" && (i+1 == len(events) || events[i+1].Op != Tombstone):
			return fmt.Errorf("event %d is a delete without its tombstone", i)
		default:
			journal = journal[:len(journal)-1]
		}
	}
	if last := len(journal) - 1; last >= 0 && journal[last].Owed {
		return fmt.Errorf("%s of stamp %d was not streamed", journal[last].Op, journal[last].Stamp)
	}
	return nil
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

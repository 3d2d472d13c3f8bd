//go:build gaps

package gaps

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

const (
	publishOrders = "CREATE PUBLICATION pub FOR TABLE orders, fence;"
	// unpublished changes orders, whose only row is 1, in three ways.
	unpublished = "INSERT INTO orders VALUES (2, 'unseen'), (3, 'unseen'); DELETE FROM orders WHERE id = 1;"
)

var usePub = properties{"publication.name": "pub"}

// onVersion returns a rig on a private server of an older version, or on the shared server for 0.
func onVersion(t *testing.T, version int, schema string, all ...properties) *audit.Rig {
	t.Helper()
	if version == 0 {
		return audit.New(t, schema, all...)
	}
	t.Parallel()
	return audit.On(t, stack.StartPostgres(t, stack.PostgresConfig{Version: version}).NewDatabase(t), schema, all...)
}

func TestChangesMadeWithoutThePublicationAreAGapThatEachAdviceCloses(t *testing.T) {
	t.Parallel()
	const (
		dropped = "DROP PUBLICATION pub;" + unpublished + publishOrders
		renamed = "ALTER PUBLICATION pub RENAME TO away;" + unpublished + "ALTER PUBLICATION away RENAME TO pub"
	)
	dropSlotAndReset := func(r *audit.Rig) {
		runSlotStatements(r, lastLine(r))
		reset(r)
	}
	for name, c := range map[string]struct {
		version   int
		mode, sql string
		running   bool
		advice    func(*audit.Rig)
	}{
		"dropped while stopped, no_data": {0, "no_data", dropped, false, whenNeeded},
		"renamed while running":          {0, "initial", renamed, true, dropSlotAndReset},
		"dropped on PostgreSQL 15":       {15, "initial", dropped, true, whenNeeded},
		"renamed on PostgreSQL 15":       {15, "always", renamed, true, dropSlotAndReset},
		"dropped for good while it runs": {0, "initial", "DROP PUBLICATION pub;" + unpublished, true, whenNeeded},
	} {
		t.Run(name, func(t *testing.T) {
			r := onVersion(t, c.version, orders+publishOrders, usePub, properties{"snapshot.mode": c.mode})
			r.Role("ALTER ROLE %[1]s SUPERUSER; ALTER ROLE %[1]s SET client_min_messages = error")
			sink := r.NewSink()
			r.Start()
			r.Exec("INSERT INTO orders VALUES (1, 'sent')")
			r.Flush()
			if !c.running {
				r.Stop()
			}
			r.Exec(c.sql)
			if !c.running {
				r.Launch()
			}
			r.Fails("without a gap", "publication", "when_needed")
			r.Exits(r.Command("check"), 1, "without a gap")

			c.advice(r)
			r.Start()
			sink.Launch("sink")
			sink.AwaitEqual("orders", "id, status")
			versionsRise(r, "orders")
		})
	}
}

func TestWhenNeededClosesAGapInThePublicationUnaided(t *testing.T) {
	r := audit.New(t, orders+"INSERT INTO orders VALUES (1, 'sent');"+publishOrders, usePub,
		properties{"snapshot.mode": "when_needed"})
	sink := r.NewSink()
	r.Start()
	sink.Launch("sink")
	r.Exec("ALTER PUBLICATION pub RENAME TO away;" + unpublished + "ALTER PUBLICATION away RENAME TO pub")
	sink.AwaitEqual("orders", "id, status")
}

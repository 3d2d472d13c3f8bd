//go:build gaps

package gaps

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestChangingASettingBackClosesItsGapWithoutASnapshot(t *testing.T) {
	r := audit.New(t, orders+"INSERT INTO orders VALUES (1, 'old')")
	r.Start()
	r.Stop()
	r.Exec("INSERT INTO orders VALUES (2, 'meanwhile')")
	advices := map[string]string{"slot.name": "Change slot.name back", "publication.name": "change it back"}
	for property, advice := range advices {
		r.Properties[property] = r.DB.Name + "_other"
		r.Launch()
		r.Fails("without a gap", advice)
		r.Properties[property] = r.DB.Name
	}
	r.Start()
	r.Expect("orders", `r {"id":1,"status":"old"}`, `c {"id":2,"status":"meanwhile"}`)
}

func TestReturningFromACloneToTheRightServerClosesTheGapWithoutASnapshot(t *testing.T) {
	r := audit.NewPrivate(t, nil, orders)
	r.Start()
	r.Stop()
	toClone := backUp(r)
	r.Start()
	r.Exec("INSERT INTO orders VALUES (1, 'sent')")
	r.Flush()
	r.Stop()
	toOriginal := backUp(r)
	toClone()
	lengthenLog(r)
	r.Launch()
	r.Fails("is a clone", "Check that database.hostname")

	toOriginal()
	r.Start()
	r.Exec("INSERT INTO orders VALUES (2, 'sent')")
	r.Expect("orders", `c {"id":1,"status":"sent"}`, `c {"id":2,"status":"sent"}`)
	r.Exits(r.Command("status"), 0)
}

func TestAdviceForALostSlotRestoresTablesThatSnapshotsLeaveOut(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		settings properties
		advice   string
	}{
		"no_data": {noData, "start once with snapshot.mode=when_needed"},
		"other table": {
			properties{"snapshot.include.collection.list": "public.fence"}, "Remove snapshot.include.collection.list",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := audit.New(t, orders, c.settings)
			r.Start()
			r.Exec("INSERT INTO orders VALUES (1, 'sent')")
			r.Flush()
			r.Stop()
			r.DropSlot()
			r.Exec(unpublished)
			r.Launch()
			r.Fails("without a gap", c.advice)

			whenNeeded(r)
			delete(r.Properties, "snapshot.include.collection.list")
			r.Start()
			awaitMirror(r, "orders")
		})
	}
}

func TestWhenNeededDoesNotReplaceAPublicationThatKeptRowsOut(t *testing.T) {
	const filtered = "CREATE PUBLICATION pub FOR TABLE orders WHERE (id < 3), fence;"
	r := audit.New(t, orders+"INSERT INTO orders VALUES (1, 'sent');"+filtered, usePub,
		properties{"snapshot.mode": "when_needed"})
	sink := r.NewSink()
	r.Start()
	r.Exec("DROP PUBLICATION pub;" + unpublished)
	r.Fails("without a gap", "create the publication again", "public.orders")
	r.Equal("the publications", stack.Value[int](t, r.DB, "SELECT count(*) FROM pg_publication"), 0)

	r.Exec(filtered + "DELETE FROM orders WHERE id = 3")
	r.Start()
	sink.Launch("sink")
	sink.AwaitEqual("orders", "id, status")
}

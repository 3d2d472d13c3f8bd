//go:build gaps

package gaps

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

const items = "CREATE TABLE items (id int PRIMARY KEY);"

// neighbours returns two filtered connectors of one publication. The first captures orders, and the second items.
func neighbours(t *testing.T) (first, second *audit.Rig) {
	t.Helper()
	first = audit.New(t, orders+items, noData,
		properties{"publication.autocreate.mode": "filtered", "table.include.list": "public.orders,public.fence"})
	second = new(*first)
	name := first.DB.Name + "_b"
	second.Properties = stack.Merge(first.Properties,
		properties{"slot.name": name, "topic.prefix": name, "table.include.list": "public.items"})
	return first, second
}

func published(r *audit.Rig) []string {
	return r.DB.Rows(r, "SELECT tablename FROM pg_publication_tables ORDER BY 1")
}

func TestSecondConnectorTakesNoTableFromAStoppedOne(t *testing.T) {
	first, second := neighbours(t)
	first.Start()
	first.Stop()
	second.Start()
	first.Exec("INSERT INTO orders VALUES (1, 'kept')")
	first.Start()
	first.Equal("the publication", published(first), []string{"fence", "items", "orders"})
	first.Expect("orders", `c {"id":1,"status":"kept"}`)
}

func TestSecondConnectorTakesNoTableFromOneThatHasNoSlotYet(t *testing.T) {
	first, second := neighbours(t)
	creating := first.Valve().HoldAt("LOGICAL pgoutput EXPORT_SNAPSHOT")
	first.Launch()
	creating.Await()
	second.Start()
	first.Equal("the publication", published(first), []string{"fence", "items", "orders"})
	creating.Release()
	first.AwaitLine("msg=streaming")
}

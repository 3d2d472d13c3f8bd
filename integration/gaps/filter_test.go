//go:build gaps

package gaps

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
)

func TestPatternThatPlainlyMissesWhatItIsToHideIsRefusedAlsoAtARestart(t *testing.T) {
	r := audit.New(t, orders)
	r.Start()
	r.Stop()
	for _, property := range []string{"column.exclude.list", "column.mask.with.4.chars"} {
		r.Properties[property] = "orders.status"
		r.Launch()
		r.Fails(property, "public.orders.status would be published")
		delete(r.Properties, property)
	}
	r.Properties["column.exclude.list"] = "public.orders.future"
	r.Start()
}

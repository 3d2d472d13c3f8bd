//go:build gaps

package gaps

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

const prices = `
	CREATE TABLE prices (id int PRIMARY KEY, net int, gross int GENERATED ALWAYS AS (net * 2) STORED);
	INSERT INTO prices VALUES (1, 10);`

func TestStoredGeneratedColumnReachesTheReplica(t *testing.T) {
	r := audit.New(t, prices+"ALTER TABLE prices REPLICA IDENTITY FULL")
	sink := r.NewSink()
	r.Start()
	sink.Launch("sink")
	r.Exec("INSERT INTO prices VALUES (2, 20), (3, 30); " +
		"UPDATE prices SET net = 21 WHERE id = 2; DELETE FROM prices WHERE id = 3")
	sink.AwaitEqual("prices", "id, net, gross")
}

func TestOlderPublicationGainsGeneratedColumnsAndOnlyTheirTablesAreReadAgain(t *testing.T) {
	r := audit.New(t, prices+orders+"INSERT INTO orders VALUES (1, 'once')")
	r.Binary = stack.Released(t)
	r.Start()
	r.Stop()
	r.Binary = ""
	r.Start()
	awaitMirror(r, "prices")
	r.Stop()
	r.Start()
	readsNothing(r)
	r.Expect("orders", `r {"id":1,"status":"once"}`)
}

func TestGeneratedColumnThatCannotBePublishedIsNamed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		version       int
		schema, cause string
	}{
		"another's publication": {0, prices + publishAll, "publish_generated_columns = stored"},
		"virtual": {
			0, "CREATE TABLE prices (id int PRIMARY KEY, gross int GENERATED ALWAYS AS (id * 2) VIRTUAL)", "virtual",
		},
		"PostgreSQL 15": {15, prices, "since version 18"},
	} {
		t.Run(name, func(t *testing.T) {
			r := onVersion(t, c.version, c.schema, usePub)
			r.Start()
			r.Flush()
			r.Exits(r.Command("check"), 1, "public.prices.gross", c.cause)
			r.Exits(r.Command("status"), 0, "public.prices.gross", c.cause)
		})
	}
}

func TestGeneratedColumnDoesNotRevealAHiddenOne(t *testing.T) {
	r := audit.New(t, prices, properties{"column.exclude.list": "public.prices.net"})
	r.Start()
	r.Exec("INSERT INTO prices VALUES (2, 20)")
	r.Expect("prices", `r {"id":1}`, `c {"id":2}`)
	r.Exits(r.Command("check"), 1, "public.prices.gross", "computed from the hidden column net")
}

//go:build failover

package failover

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestMoneyWithoutHundredthsIsWarnedOfAndReachesTheSinkExactly(t *testing.T) {
	t.Parallel()
	server := stack.StartPostgres(t, stack.PostgresConfig{Locale: "ja_JP", Settings: properties{"lc_monetary": "ja_JP.UTF-8"}})
	r := audit.On(t, server.NewDatabase(t), "CREATE TABLE prices (id int PRIMARY KEY, yen money); INSERT INTO prices VALUES (1, 1234)",
		properties{"decimal.handling.mode": "string"})
	sink := r.NewSink()
	sink.DB = server.NewDatabase(t)
	r.Start()
	r.AwaitLine("level=WARN", "lc_monetary", "digits=0", "public.prices.yen")
	r.Exec("INSERT INTO prices VALUES (2, -1234)")
	r.Expect("prices", `r {"id":1,"yen":"12.34"}`, `c {"id":2,"yen":"-12.34"}`)
	sink.Launch("sink")
	sink.AwaitEqual("prices", "id, yen")
}

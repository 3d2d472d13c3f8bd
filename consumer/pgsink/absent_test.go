package pgsink

import (
	"testing"
	"time"

	"github.com/walpost/walpost/envelope"
)

func TestOnlyAnOldEventOfTheTopicsOwnConnectorIsTakenForAReplay(t *testing.T) {
	at := time.Unix(1_800_000_000, 0)
	p := pruned{version: envelope.Version{Commit: 50, Change: 55}, at: at}
	for name, test := range map[string]struct {
		commit, change uint64
		age            time.Duration
		topic          string
		want           bool
	}{
		"a late duplicate":                      {40, 45, time.Hour, "shop.public.t", true},
		"a row of Debezium's snapshot, again":   {0, 10, time.Hour, "shop.public.t", true},
		"the create of the pruned delete":       {50, 55, time.Hour, "shop.public.t", false},
		"a later change":                        {60, 65, time.Hour, "shop.public.t", false},
		"a change on a cluster with lower LSNs": {4, 5, -time.Hour, "shop.public.t", false},
		"a change of one of several shards":     {4, 5, time.Hour, "shards.t", false},
	} {
		e := &envelope.Event{
			Op: envelope.OpCreate, Version: envelope.Version{Commit: test.commit, Change: test.change},
			Origin: envelope.Origin{Connector: "shop", Time: at.Add(-test.age)},
		}
		e.Record.Topic = test.topic
		if got := p.covers(e); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

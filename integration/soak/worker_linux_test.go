//go:build soak

package soak

import (
	"fmt"
	"testing"
	"time"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestFiftyIdleConnectorsShareASmallWorker(t *testing.T) {
	const (
		connectors, rows = 50, 100
		limit            = 300
		idle             = 90 * time.Second // Garbage gathers slowly, and the peak comes just before it is collected.
	)
	kafka, db, addr := stack.SharedKafka(t), stack.StartPostgres(t, stack.PostgresConfig{}).NewDatabase(t), stack.FreeAddr(t)
	t.Cleanup(func() { kafka.DeleteTopics(t, db.Name) })
	worker := stack.StartWalpost(t, "worker", stack.WriteFile(t, "worker.properties",
		fmt.Sprintf("bootstrap.servers=%s\ngroup.id=%s\nlisteners=http://%s\n", kafka.Addr, db.Name, addr)))
	worker.AwaitLog(t, "serving the API")
	api := &stack.Connect{Server: stack.Server{Addr: addr}}

	var all []*stack.Connector
	for i := range connectors {
		name := fmt.Sprintf("%s_%d", db.Name, i)
		db.Exec(t, fmt.Sprintf("CREATE TABLE %s (id int PRIMARY KEY); INSERT INTO %[1]s SELECT generate_series(1, %d)", name, rows))
		all = append(all, api.Submit(t, name, db.Connector(),
			stack.Properties{"slot.name": name, "publication.name": name, "topic.prefix": name, "table.include.list": "public." + name}))
	}
	for _, connector := range all {
		kafka.Read(t, connector.Name+".public."+connector.Name, rows)
	}
	time.Sleep(idle)
	for _, connector := range all {
		connector.AwaitRunning(t)
	}
	peak := peakMegabytes(&audit.Rig{T: t, Walpost: worker})
	if t.Logf("the worker's peak was %d MB", peak); peak >= limit {
		t.Errorf("want less than %d MB", limit)
	}
}

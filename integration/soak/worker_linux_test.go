//go:build soak

package soak

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestFiftyIdleConnectorsShareASmallWorker(t *testing.T) {
	const (
		connectors, rows = 50, 10_000
		json             = "org.apache.kafka.connect.json.JsonConverter"
		limit            = 180
		idle             = time.Minute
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
			stack.Properties{"slot.name": name, "publication.name": name, "topic.prefix": name, "table.include.list": "public." + name, "value.converter": json,
				"value.converter.schemas.enable": "false"}))
	}
	for _, connector := range all {
		kafka.Read(t, connector.Name+".public."+connector.Name, rows)
	}
	time.Sleep(idle) // Being idle for a while is what is measured.
	for _, connector := range all {
		connector.AwaitRunning(t)
	}
	pages, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", worker.Pid()))
	stack.Check(t, "reading the process's memory", err)
	var mapped, resident int
	_, err = fmt.Sscan(string(pages), &mapped, &resident)
	stack.Check(t, "reading the process's memory", err)
	megabytes, peak := resident*os.Getpagesize()>>20, peakMegabytes(&audit.Rig{T: t, Walpost: worker})
	if t.Logf("the worker takes %d MB, after a peak of %d MB", megabytes, peak); megabytes >= limit {
		t.Errorf("want less than %d MB", limit)
	}
}

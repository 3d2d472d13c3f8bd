//go:build upgrade

package upgrade

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestWorkerRunsTheConnectorsThatTheReleaseStored(t *testing.T) {
	r := newRig(t, audit.Accounts(50))
	addr, target := stack.FreeAddr(t), stack.NewDatabase(t)
	url := "http://" + addr + "/connectors/"
	file := stack.WriteFile(t, "worker.properties",
		fmt.Sprintf("bootstrap.servers=%s\ngroup.id=%s\nlisteners=HTTP://%s\n", r.Kafka.Addr, r.DB.Name, addr))
	start := func() {
		r.Walpost = r.Spawn("worker", file)
		r.Walpost.AwaitLog(t, "serving the API")
	}
	create := func(name, state string, config stack.Properties) {
		body, err := json.Marshal(map[string]any{"name": name, "config": config, "initial_state": state})
		stack.Check(t, "encoding a connector", err)
		response, err := http.Post(url, "application/json", bytes.NewReader(body))
		stack.Check(t, "creating "+name, err)
		defer response.Body.Close()
		r.Equal("the answer for "+name, response.StatusCode, http.StatusCreated)
	}
	get := func(path string) string {
		status, body, err := stack.Get(t, url+path)
		stack.Check(t, "asking for "+path, err)
		r.Equal("the status of "+path, status, http.StatusOK)
		return body
	}
	source := stack.Merge(r.Properties)
	delete(source, "bootstrap.servers")
	sink := stack.Properties{
		"connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector", "topics": r.Topic("accounts"),
		"connection.url": "jdbc:postgresql://" + target.Server.Addr + "/" + target.Name, "connection.username": "postgres",
		"insert.mode": "upsert", "primary.key.mode": "record_key", "delete.enabled": "true",
		"schema.evolution": "basic", "collection.name.format": "accounts",
	}
	running, stopped := target.Name, target.Name+"-stopped"

	start()
	create(r.DB.Name, "RUNNING", source)
	create(running, "RUNNING", sink)
	create(stopped, "STOPPED", sink)
	target.Await(t, "SELECT count(*) = 50 FROM accounts")
	ledger, configs := r.Ledger(), get(r.DB.Name+"/config")+get(running+"/config")
	r.Stop()
	r.Exec("DELETE FROM accounts WHERE id > 40")

	r.upgrade()
	start()
	target.Await(t, "SELECT count(*) = 40 FROM accounts")
	r.Equal("the configs", get(r.DB.Name+"/config")+get(running+"/config"), configs)
	if status := get(stopped + "/status"); !strings.Contains(status, "STOPPED") {
		t.Errorf("the stopped sink has the status %s", status)
	}
	r.Equal("how often a row was read", mostReads(ledger.Check()), 1)
}

package worker_test

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

func TestAThirdPartyClientDrivesTheWorker(t *testing.T) {
	t.Parallel()
	programs := stack.PythonPrograms(t, "kafka-connect-py", "1.0.0")
	s := newShop(t)
	w := startWorker(t, newGroup(t), props{"rest.basic.auth.file": stack.WriteFile(t, "users", "admin: opensesame\n")})
	w.api = w.with(login("admin", "opensesame"))
	client := func(want string, args ...string) string {
		t.Helper()
		out := stack.RunCommand(t, "kafka-connect", exec.Command(filepath.Join(programs, "kafka-connect"), append([]string{"--url", w.url, "--auth", "admin:opensesame"}, args...)...))
		if !strings.Contains(out, want) {
			t.Fatalf("kafka-connect %s printed %s, without %s", args[0], out, want)
		}
		return out
	}
	text := func(v any) string {
		encoded, err := json.Marshal(v)
		stack.Check(t, "encoding", err)
		return string(encoded)
	}
	config := stack.Merge(s.Connector(), props{"name": "orders", "database.password": "hunter2"})

	client(`"kafka_cluster_id"`, "info")
	client("JdbcSinkConnector", "list-plugins")
	// The client's validate-config command encodes its JSON twice, so this goes through its library.
	const validate = `import json, sys, kafka_connect
client: kafka_connect.KafkaConnect = kafka_connect.KafkaConnect(sys.argv[1], "admin:opensesame")
sys.exit(client.validate_connector_config("PostgresConnector", json.loads(sys.argv[2]))["error_count"])`
	stack.RunCommand(t, "python", exec.Command(filepath.Join(programs, "python"), "-c", validate, w.url, text(config)))
	client(`"type": "source"`, "create", "-d", text(request("orders", config)))
	w.await(t, "orders", "RUNNING RUNNING")
	client(`["orders"]`, "list", "--state", "RUNNING")
	client(`"task": 0`, "list-tasks", "orders")
	client(`"RUNNING"`, "task-status", "orders", "0")
	w.awaitText(t, "/connectors/orders/topics", s.topic)
	client(s.topic, "list-topics", "orders")

	read := decoded[props](t, answer{text: client(`"********"`, "config", "orders")})
	client(`"tombstones.on.delete": "false"`, "update", "orders", "-d", text(stack.Merge(read, props{"tombstones.on.delete": "false"})))
	client("", "pause", "--all")
	w.await(t, "orders", "PAUSED PAUSED")
	s.order(t, 2)
	client("", "resume", "orders")
	client(`"tasks"`, "restart", "orders", "--include-tasks")
	w.AwaitLog(t, "restarting connector")
	s.wantOrders(t, 1, 2)
	client("", "delete", "orders")
	client("[]", "list")
}

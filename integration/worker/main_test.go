// Package worker_test drives `walpost worker` through its API, on real servers.
package worker_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { stack.Main(m) }

type props = stack.Properties

// api is a REST API: that of one of our workers, or Kafka Connect's.
type api struct {
	url    string
	client *http.Client
	// header is added to every request.
	header props
}

type worker struct {
	api
	*stack.Process
	addr, file string
}

// newGroup returns the properties of a cluster of workers that has no connectors.
func newGroup(t *testing.T) props {
	t.Helper()
	kafka, group := stack.SharedKafka(t), stack.UniqueName()
	t.Cleanup(func() { kafka.DeleteTopics(t, group) })
	return stack.Merge(kafka.Properties(), props{"group.id": group})
}

func workerFile(t *testing.T, properties ...props) string {
	t.Helper()
	var text strings.Builder
	for name, value := range stack.Merge(properties...) {
		fmt.Fprintf(&text, "%s=%s\r\n", name, value)
	}
	return stack.WriteFile(t, "worker.properties", text.String())
}

// newWorker prepares a worker on a free port.
func newWorker(t *testing.T, properties ...props) *worker {
	t.Helper()
	addr := stack.FreeAddr(t)
	return &worker{api: api{url: "http://" + addr}, addr: addr, file: workerFile(t, props{"listeners": "HTTP://" + addr}, stack.Merge(properties...))}
}

func (w *worker) start(t *testing.T, env []string, flags ...string) *worker {
	t.Helper()
	w.Process = stack.StartWalpostEnv(t, env, append([]string{"worker", w.file}, flags...)...)
	w.AwaitLog(t, "serving the API")
	return w
}

func startWorker(t *testing.T, properties ...props) *worker {
	t.Helper()
	return newWorker(t, properties...).start(t, nil)
}

type answer struct {
	status int
	header http.Header
	text   string
}

// try sends body as it is if that is a string, and otherwise as JSON.
func (a api) try(t *testing.T, method, path string, body any) (answer, error) {
	text, isText := body.(string)
	if !isText && body != nil {
		encoded, err := json.Marshal(body)
		if err != nil {
			return answer{}, err
		}
		text = string(encoded)
	}
	request, err := http.NewRequestWithContext(t.Context(), method, a.url+path, strings.NewReader(text))
	if err != nil {
		return answer{}, err
	}
	request.Close = true // The worker may have been started again since the last request.
	request.Header.Set("Content-Type", "application/json")
	for name, value := range a.header {
		if request.Header.Set(name, value); name == "Host" {
			request.Host = value
		}
	}
	client := a.client
	if client == nil {
		client = http.DefaultClient
	}
	response, err := client.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	got, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(got)}, err
}

func (a api) do(t *testing.T, method, path string, body any) answer {
	t.Helper()
	got, err := a.try(t, method, path, body)
	stack.Check(t, method+" "+path, err)
	return got
}

// want fails unless the answer has the status, and contains each of parts.
func (a api) want(t *testing.T, status int, method, path string, body any, parts ...string) answer {
	t.Helper()
	got := a.do(t, method, path, body)
	if got.status != status || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(got.text, part) }) {
		t.Fatalf("%s %s gave %d %s\nwant %d with %q", method, path, got.status, got.text, status, parts)
	}
	return got
}

func (a api) with(header props) api {
	a.header = stack.Merge(a.header, header)
	return a
}

func decoded[V any](t *testing.T, got answer) V {
	t.Helper()
	var value V
	stack.Check(t, "decoding "+got.text, json.Unmarshal([]byte(got.text), &value))
	return value
}

func get[V any](t *testing.T, a api, path string) V {
	t.Helper()
	return decoded[V](t, a.want(t, http.StatusOK, "GET", path, nil))
}

// awaitText waits until what a path gives contains text.
func (a api) awaitText(t *testing.T, path, text string) {
	t.Helper()
	stack.Eventually(t, func() error {
		if got := a.do(t, "GET", path, nil); !strings.Contains(got.text, text) {
			return fmt.Errorf("%s gives %s, without %s", path, got.text, text)
		}
		return nil
	})
}

type part struct {
	State  string `json:"state"`
	Trace  string `json:"trace"`
	Worker string `json:"worker_id"`
}

// await waits for the states of a connector and its tasks, as in "RUNNING FAILED", and returns the tasks.
func (a api) await(t *testing.T, name, states string) []part {
	t.Helper()
	var tasks []part
	stack.Eventually(t, func() error {
		got := a.do(t, "GET", "/connectors/"+name+"/status", nil)
		status := decoded[struct {
			Connector part   `json:"connector"`
			Tasks     []part `json:"tasks"`
		}](t, got)
		seen := []string{status.Connector.State}
		for _, task := range status.Tasks {
			seen = append(seen, task.State)
		}
		if tasks = status.Tasks; strings.Join(seen, " ") != states {
			return fmt.Errorf("the status is %s, not %s", got.text, states)
		}
		return nil
	})
	return tasks
}

// run creates a source, and waits until it runs.
func (a api) run(t *testing.T, name string, properties ...props) {
	t.Helper()
	a.want(t, http.StatusCreated, "POST", "/connectors/", request(name, properties...))
	a.await(t, name, "RUNNING RUNNING")
}

func request(name string, properties ...props) map[string]any {
	return map[string]any{"name": name, "config": stack.Merge(properties...)}
}

func stoppedRequest(name string, properties ...props) map[string]any {
	body := request(name, properties...)
	body["initial_state"] = "STOPPED"
	return body
}

// shop is a database with one table, which has the order 1.
type shop struct {
	*stack.Database
	topic string
}

func newShop(t *testing.T) shop {
	t.Helper()
	db := stack.NewDatabase(t)
	db.Exec(t, "CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)")
	return shop{db, db.Name + ".public.orders"}
}

func (s shop) order(t *testing.T, id int) {
	t.Helper()
	s.Exec(t, "INSERT INTO orders VALUES ($1)", id)
}

// wantOrders waits for as many records as there are ids, and fails unless the topic has just those.
func (s shop) wantOrders(t *testing.T, ids ...int) {
	t.Helper()
	kafka := stack.SharedKafka(t)
	kafka.Read(t, s.topic, len(ids))
	var got []int
	for _, record := range kafka.ReadAll(t, s.topic) {
		got = append(got, decoded[struct{ Payload struct{ ID int } }](t, answer{text: string(record.Key)}).Payload.ID)
	}
	if slices.Sort(got); !slices.Equal(got, ids) {
		t.Fatalf("the topic has the orders %v, want %v", got, ids)
	}
}

// sinkInto is a JDBC sink of the shop's orders, as Debezium's manual has one.
func (s shop) sinkInto(target *stack.Database) props {
	return props{
		"connector.class":        "io.debezium.connector.jdbc.JdbcSinkConnector",
		"connection.url":         "jdbc:postgresql://" + target.Server.Addr + "/" + target.Name,
		"connection.username":    "postgres",
		"topics":                 s.topic,
		"insert.mode":            "upsert",
		"primary.key.mode":       "record_key",
		"schema.evolution":       "basic",
		"collection.name.format": "orders",
	}
}

func awaitRows(t *testing.T, target *stack.Database, n int) {
	t.Helper()
	target.Await(t, "SELECT to_regclass('orders') IS NOT NULL")
	target.Await(t, "SELECT count(*) = $1 FROM orders", n)
}

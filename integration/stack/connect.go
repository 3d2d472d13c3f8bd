package stack

import (
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"syscall"
)

// Connect is a distributed Kafka Connect worker that has Debezium's PostgreSQL connector.
// Its default converters are JSON with schemas, and it has the file and env config providers.
type Connect struct {
	Server
}

// ConnectConfig says how a worker differs from the shared one.
// A second worker on one broker needs its own group.id and storage topics.
type ConnectConfig struct {
	Properties Properties // the worker's settings
	JVM        []string   // replaces the JVM options, which favour a quick start
}

var singleWorker = Properties{
	"group.id":                          "connect",
	"key.converter":                     "org.apache.kafka.connect.json.JsonConverter",
	"value.converter":                   "org.apache.kafka.connect.json.JsonConverter",
	"offset.storage.topic":              "connect-offsets",
	"config.storage.topic":              "connect-configs",
	"status.storage.topic":              "connect-status",
	"offset.storage.replication.factor": "1",
	"config.storage.replication.factor": "1",
	"status.storage.replication.factor": "1",
	"config.providers":                  "file,env",
	"config.providers.file.class":       "org.apache.kafka.common.config.provider.FileConfigProvider",
	"config.providers.env.class":        "org.apache.kafka.common.config.provider.EnvVarConfigProvider",
	"plugin.discovery":                  "service_load",
	"scheduled.rebalance.max.delay.ms":  "0",
}

// StartConnect starts a private worker.
func StartConnect(t T, kafka *Kafka, config ConnectConfig) *Connect {
	t.Helper()
	classpath := KafkaClasspath(t)
	// A plugin must use the worker's copy of Kafka's API and of the logging facade.
	debezium := jars(t, "debezium", []string{"io.debezium:debezium-connector-postgres:" + DebeziumVersion},
		"-DexcludeArtifactIds=connect-api,kafka-clients,slf4j-api")
	c := &Connect{Server{Addr: FreeAddr(t), name: "connect", stop: syscall.SIGTERM, kill: syscall.SIGKILL}}
	file := WriteFile(t, "connect.properties", propertiesText(Merge(singleWorker, kafka.Properties(), Properties{
		"listeners":   c.URL(),
		"plugin.path": filepath.Dir(debezium),
	}, config.Properties)))
	c.command = func() *exec.Cmd {
		return java(config.JVM, "-cp", classpath, "org.apache.kafka.connect.cli.ConnectDistributed", file)
	}
	c.ready = func(t T) error { return request(t, http.MethodGet, c.URL()+"/health", nil, nil) }
	c.launch(t)
	return c
}

// URL returns the address of the REST API.
func (c *Connect) URL() string { return "http://" + c.Addr }

// Do sends a REST request, and decodes the answer into result unless that is nil. A status from 300 up is an error.
func (c *Connect) Do(t T, method, path string, body, result any) error {
	return request(t, method, c.URL()+path, body, result)
}

// Connector is a connector of a Kafka Connect worker.
type Connector struct {
	Name    string
	connect *Connect
}

// Create creates a connector from the merged properties and waits until its task runs, which is before it has made
// its slot or its snapshot. The connector is deleted when t ends.
func (c *Connect) Create(t T, name string, properties ...Properties) *Connector {
	t.Helper()
	connector := c.Submit(t, name, properties...)
	connector.AwaitRunning(t)
	return connector
}

// Submit is like [Connect.Create], but does not wait for the task.
func (c *Connect) Submit(t T, name string, properties ...Properties) *Connector {
	t.Helper()
	connector := &Connector{Name: name, connect: c}
	connector.call(t, http.MethodPut, "/config", Merge(properties...))
	t.Cleanup(func() {
		if c.process == nil || !c.process.Exited() {
			connector.Delete(t)
		}
	})
	return connector
}

// call repeats a request that the worker refuses while it rebalances.
func (c *Connector) call(t T, method, path string, body any) {
	t.Helper()
	Eventually(t, func() error {
		err := c.connect.Do(t, method, c.path()+path, body, nil)
		switch status := statusOf(err); {
		case status == http.StatusNotFound && method == http.MethodDelete:
			return nil
		case status == http.StatusBadRequest || status == http.StatusNotFound:
			t.Fatalf("%v", err)
		}
		return err
	})
}

func (c *Connector) path() string { return "/connectors/" + url.PathEscape(c.Name) }

// Status is the state of a connector and of its tasks.
type Status struct {
	Connector State   `json:"connector"`
	Tasks     []State `json:"tasks"`
}

// State is RUNNING, STOPPED, FAILED and so on, with the stack trace of a failure.
type State struct {
	State string `json:"state"`
	Trace string `json:"trace"`
}

// AwaitStatus waits until done accepts the connector's status, and returns that.
func (c *Connector) AwaitStatus(t T, done func(Status) bool) Status {
	t.Helper()
	var status Status
	Eventually(t, func() error {
		status = Status{}
		if err := c.connect.Do(t, http.MethodGet, c.path()+"/status", nil, &status); err != nil {
			return err
		}
		if !done(status) {
			return fmt.Errorf("connector %s has status %+v", c.Name, status)
		}
		return nil
	})
	return status
}

// AwaitRunning waits until the connector's task runs, and fails if it has failed.
func (c *Connector) AwaitRunning(t T) {
	t.Helper()
	c.AwaitStatus(t, func(s Status) bool {
		for _, part := range append(s.Tasks, s.Connector) {
			if part.State == "FAILED" {
				t.Fatalf("connector %s failed: %s", c.Name, part.Trace)
			}
		}
		return len(s.Tasks) > 0 && s.Tasks[0].State == "RUNNING"
	})
}

// Stop stops the connector, which keeps its configuration and offset, and waits until it has no task.
func (c *Connector) Stop(t T) {
	t.Helper()
	c.call(t, http.MethodPut, "/stop", nil)
	c.AwaitStatus(t, func(s Status) bool { return s.Connector.State == "STOPPED" && len(s.Tasks) == 0 })
}

// Resume starts a stopped connector again, and waits until its task runs.
func (c *Connector) Resume(t T) {
	t.Helper()
	c.call(t, http.MethodPut, "/resume", nil)
	c.AwaitRunning(t)
}

// Delete deletes the connector, if it still exists.
func (c *Connector) Delete(t T) {
	t.Helper()
	c.call(t, http.MethodDelete, "", nil)
}

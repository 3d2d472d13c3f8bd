// Package avro tests the connector and the sink with Avro, against a real schema registry.
package avro

import (
	"encoding/binary"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { stack.Main(m) }

var turnstile stack.Shared[*stack.Registry]

// sharedRegistry returns the registry behind a proxy that lets one request through at a time.
// Its in-memory database fails on concurrent writes.
func sharedRegistry(t *testing.T) *stack.Registry {
	t.Helper()
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: stack.SharedRegistry(t).Addr})
	return turnstile.Get(t, func(t stack.T) *stack.Registry {
		var turn sync.Mutex
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			turn.Lock()
			defer turn.Unlock()
			forward.ServeHTTP(w, r)
		}))
		t.Cleanup(proxy.Close)
		return &stack.Registry{Server: stack.Server{Addr: proxy.Listener.Addr().String()}}
	})
}

// converters returns a class and its options for both keys and values.
func converters(class string, options ...stack.Properties) stack.Properties {
	properties := stack.Properties{}
	for _, converter := range []string{"key.converter", "value.converter"} {
		properties[converter] = class
		for name, value := range stack.Merge(options...) {
			properties[converter+"."+name] = value
		}
	}
	return properties
}

func confluent(address string, options ...stack.Properties) stack.Properties {
	return converters("io.confluent.connect.avro.AvroConverter", append(options, stack.Properties{"schema.registry.url": address})...)
}

// apicurio returns the settings with which Apicurio's converter writes Confluent's format.
func apicurio(registry *stack.Registry, options ...stack.Properties) stack.Properties {
	return converters("io.apicurio.registry.utils.converter.AvroConverter", append(options, stack.Properties{
		"apicurio.registry.url":             "http://" + registry.Addr + "/apis/registry/v2",
		"apicurio.registry.auto-register":   "true",
		"apicurio.registry.as-confluent":    "true",
		"apicurio.registry.headers.enabled": "false",
		"apicurio.registry.use-id":          "contentId",
	})...)
}

func connectorFile(t *testing.T, db *stack.Database, properties ...stack.Properties) string {
	t.Helper()
	return stack.ConnectorFile(t, db.Name, db.Connector(), stack.SharedKafka(t).Properties(), onePartition, stack.Merge(properties...))
}

var onePartition = stack.Properties{"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "1"}

// connect starts the connector, and waits until it is past its snapshot.
func connect(t *testing.T, db *stack.Database, properties ...stack.Properties) *stack.Process {
	t.Helper()
	resumes := stack.Value[bool](t, db, "SELECT count(*) > 0 FROM pg_replication_slots WHERE slot_name = $1", db.Name)
	walpost := stack.StartWalpost(t, "connect", connectorFile(t, db, properties...))
	if resumes {
		walpost.AwaitLog(t, "msg=streaming")
	} else {
		walpost.AwaitLog(t, "snapshot finished")
	}
	return walpost
}

// everyType returns a database with the table things, whose three rows the procedure add_things adds again.
func everyType(t *testing.T) *stack.Database {
	t.Helper()
	script, err := os.ReadFile("testdata/every_type.sql")
	stack.Check(t, "reading the schema", err)
	db := stack.NewDatabase(t)
	db.Exec(t, string(script))
	db.Exec(t, "CALL add_things(0)")
	return db
}

// changeThings makes a record for each row of add_things, an update, a delete and a tombstone.
const changeThings = "CALL add_things(10); UPDATE things SET label = NULL, ints = '{7}' WHERE id = 1; DELETE FROM things WHERE id = 2"

func registryClient(t *testing.T) *sr.Client {
	t.Helper()
	client, err := sr.NewClient(sr.URLs(sharedRegistry(t).URL()), sr.HTTPClient(http.DefaultClient))
	stack.Check(t, "making a registry client", err)
	return client
}

func schemaID(data []byte) int { return int(binary.BigEndian.Uint32(data[1:])) }

func valueIDs(records []*kgo.Record) (ids []int) {
	for _, record := range records {
		ids = append(ids, schemaID(record.Value))
	}
	return ids
}

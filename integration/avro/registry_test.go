package avro

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/walpost/walpost/integration/stack"
)

// orders returns a database with one order, and its table's topic.
func orders(t *testing.T) (*stack.Database, string) {
	db := stack.NewDatabase(t)
	db.Exec(t, "CREATE TABLE orders (id int PRIMARY KEY, quantity int); INSERT INTO orders VALUES (1, 10)")
	return db, db.Name + ".public.orders"
}

func setRule(t *testing.T, subject string, rule sr.CompatibilityLevel) {
	t.Helper()
	stack.Check(t, "setting the rule", registryClient(t).SetCompatibility(t.Context(), sr.SetCompatibility{Level: rule}, subject)[0].Err)
}

// versionIDs returns the schema id of each version of a subject.
func versionIDs(t *testing.T, subject string) (ids []int) {
	t.Helper()
	versions, err := registryClient(t).Schemas(t.Context(), subject)
	stack.Check(t, "listing "+subject, err)
	for _, version := range versions {
		ids = append(ids, version.ID)
	}
	return ids
}

func TestARefusedChangeStopsTheConnectorUntilTheRuleAllowsIt(t *testing.T) {
	t.Parallel()
	db, topic := orders(t)
	kafka, subject := stack.SharedKafka(t), topic+"-value"
	avro := stack.Merge(confluent(sharedRegistry(t).URL()), stack.Properties{"event.processing.failure.handling.mode": "skip"})
	walpost := connect(t, db, avro)
	setRule(t, subject, sr.CompatBackward)

	db.Exec(t, "ALTER TABLE orders ADD note text; INSERT INTO orders VALUES (2, 20, 'new')")
	if written, registered := valueIDs(kafka.Read(t, topic, 2)), versionIDs(t, subject); !slices.Equal(written, registered) {
		t.Fatalf("a nullable column left the records with schemas %v, and the subject with %v", written, registered)
	}

	db.Exec(t, `
		INSERT INTO orders VALUES (3, 30);
		ALTER TABLE orders ALTER quantity TYPE text;
		INSERT INTO orders VALUES (4, 'a few')`)
	db.Exec(t, "INSERT INTO orders VALUES (5, 'many')")
	refusal := []string{"public.orders", `column "quantity"`, "rule BACKWARD"}
	walpost.AwaitExit(t, 1, refusal...)
	stack.StartWalpost(t, "connect", connectorFile(t, db, avro)).AwaitExit(t, 1, refusal...)
	if written, registered := kafka.ReadAll(t, topic), versionIDs(t, subject); len(written) > 3 || len(registered) != 2 {
		t.Fatalf("after the refusal there are %d records and %d versions", len(written), len(registered))
	}

	setRule(t, subject, sr.CompatNone)
	connect(t, db, avro)
	kafka.Read(t, topic, 5)
	records, versions := kafka.ReadAll(t, topic), versionIDs(t, subject)
	if len(versions) != 3 {
		t.Fatalf("the subject has %d versions", len(versions))
	}
	if got, want := valueIDs(records), []int{versions[0], versions[1], versions[1], versions[2], versions[2]}; !slices.Equal(got, want) {
		t.Errorf("the records have schemas %v, want %v", got, want)
	}
	for i, record := range records {
		// A small int is one byte of twice its value.
		if want := append(slices.Clone(records[0].Key[:5]), byte(2*(i+1))); !slices.Equal(record.Key, want) {
			t.Errorf("key %d is %x, want %x", i, record.Key, want)
		}
	}
}

func TestSchemasThatOthersRegisteredAreUsed(t *testing.T) {
	t.Parallel()
	db, topic := orders(t)
	kafka, client, address := stack.SharedKafka(t), registryClient(t), sharedRegistry(t).URL()
	byRecord := stack.Properties{"value.subject.name.strategy": "io.confluent.kafka.serializers.subject.RecordNameStrategy"}
	subject := topic + ".Envelope"
	first := connect(t, db, confluent(address, byRecord))
	kafka.Read(t, topic, 1)
	first.Stop(t)

	derived, err := client.SchemaByVersion(t.Context(), subject, 1)
	stack.Check(t, "reading the schema", err)
	documented := strings.Replace(derived.Schema.Schema, `"name":"quantity"`, `"name":"quantity","doc":"in boxes"`, 1)
	latest, err := client.RegisterSchema(t.Context(), subject, sr.Schema{Schema: documented}, -1, -1)
	stack.Check(t, "registering a schema", err)

	for i, useLatest := range []string{"false", "true"} {
		walpost := connect(t, db, confluent(address, byRecord, stack.Properties{"auto.register.schemas": "false", "use.latest.version": useLatest}))
		db.Exec(t, "INSERT INTO orders VALUES ($1)", i+2)
		kafka.Read(t, topic, i+2)
		walpost.Stop(t)
	}
	if got, want := valueIDs(kafka.ReadAll(t, topic)), []int{derived.ID, derived.ID, latest}; !slices.Equal(got, want) {
		t.Errorf("the records have schemas %v, want %v", got, want)
	}

	db.Exec(t, "ALTER TABLE orders ADD note text; INSERT INTO orders VALUES (4)")
	file := connectorFile(t, db, confluent(address, byRecord, stack.Properties{"auto.register.schemas": "false"}))
	stack.StartWalpost(t, "connect", file).AwaitExit(t, 1, "public.orders", `column "note"`, "auto.register.schemas is false")
}

func TestAnOutageOfTheRegistryIsWaitedOutUnlessItWasNeverUp(t *testing.T) {
	t.Parallel()
	db, topic := orders(t)
	kafka, registry := stack.SharedKafka(t), sharedRegistry(t)
	link := stack.NewProxy(t, registry.Addr)
	avro := confluent(strings.Replace(registry.URL(), registry.Addr, link.Addr, 1))

	link.Refuse()
	stack.StartWalpost(t, "connect", connectorFile(t, db, avro)).AwaitExit(t, 1, "schema registry", "schema.registry.url")

	link.Restore()
	walpost := connect(t, db, avro)
	link.Refuse()
	db.Exec(t, "INSERT INTO orders VALUES (2); ALTER TABLE orders ADD note text; INSERT INTO orders VALUES (3)")
	walpost.AwaitLogCount(t, "schema registry http", 2)
	link.Restore()
	kafka.Read(t, topic, 3)
	if n := len(kafka.ReadAll(t, topic)); n != 3 {
		t.Errorf("the topic has %d records, want 3", n)
	}
}

func TestARegistryBehindTLSAndAPasswordIsReached(t *testing.T) {
	t.Parallel()
	const password, wrong = "open/sesame", "close/sesame"
	db, topic := orders(t)
	registry := sharedRegistry(t)
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry.Addr})
	gate := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, given, _ := r.BasicAuth(); user != "cdc" || given != password {
			http.Error(w, "not the password: "+given, http.StatusUnauthorized)
			return
		}
		r.Header.Del("Authorization")
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(gate.Close)
	address := strings.Replace(registry.URL(), "http://"+registry.Addr, gate.URL, 1)
	trust := stack.Properties{
		"schema.registry.ssl.truststore.type": "PEM",
		"schema.registry.ssl.truststore.location": stack.WriteFile(t, "ca.pem",
			string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: gate.Certificate().Raw}))),
	}

	inURL := strings.Replace(address, "https://", "https://cdc:"+url.QueryEscape(wrong)+"@", 1)
	refused := stack.StartWalpost(t, "connect", "--log-level=debug", connectorFile(t, db, confluent(inURL, trust)))
	refused.AwaitExit(t, 1, "status 401", "basic.auth.user.info")

	admitted := stack.StartWalpost(t, "connect", "--log-level=debug", connectorFile(t, db, confluent(address, trust,
		stack.Properties{"basic.auth.credentials.source": "USER_INFO", "basic.auth.user.info": "cdc:" + password})))
	admitted.AwaitLog(t, "msg=streaming")
	if written := valueIDs(stack.SharedKafka(t).Read(t, topic, 1)); !slices.Equal(written, versionIDs(t, topic+"-value")) {
		t.Errorf("the record has schema %v, which is not its subject's", written)
	}
	if strings.Contains(refused.Log()+admitted.Log(), "sesame") {
		t.Error("a password is in the log")
	}
}

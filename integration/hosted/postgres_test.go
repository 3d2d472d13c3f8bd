//go:build hosted

package hosted

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"os"
	"testing"
	"time"

	"github.com/walpost/walpost/integration/stack"
)

var sharedSecure stack.Shared[*stack.Postgres]

// securePostgres has TLS, and asks the members of with_password for a password.
func securePostgres(t *testing.T) *stack.Postgres {
	return sharedSecure.Get(t, func(t stack.T) *stack.Postgres {
		template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
		template.Subject.CommonName = "127.0.0.1"
		key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
		keyBytes, marshalErr := x509.MarshalPKCS8PrivateKey(key)
		stack.Check(t, "making a certificate", errors.Join(keyErr, certificateErr, marshalErr))
		server := stack.StartPostgres(t, stack.PostgresConfig{
			Settings: stack.Properties{"ssl": "on"},
			HBA:      []string{"host all +with_password 127.0.0.1/32 scram-sha-256"},
			Files: map[string]string{
				"server.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})),
				"server.key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyBytes})),
			},
		})
		server.Database("postgres").Exec(t, "CREATE ROLE with_password")
		return server
	})
}

// newSecurePipeline has source and target on that server, for a role whose password is "first".
func newSecurePipeline(t *testing.T) (p *pipeline, role string) {
	server, role := securePostgres(t), stack.UniqueName()
	p = pipelineBetween(t, server.NewDatabase(t), server.NewDatabase(t), items)
	p.db.Exec(t, "CREATE ROLE "+role+" LOGIN SUPERUSER PASSWORD 'first' IN ROLE with_password")
	p.source["database.user"], p.source["database.password"] = role, "first"
	p.sink["connection.url"] = "postgresql://" + role + ":first@" + server.Addr + "/" + p.target.Name
	return p, role
}

func endSessions(p *pipeline, role string) {
	p.db.Exec(p, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = $1", role)
}

func TestTheURLOfAHostedServiceWorks(t *testing.T) {
	t.Parallel()
	p, _ := newSecurePipeline(t)
	p.target.Exec(t, `CREATE SCHEMA copies;
		CREATE TABLE copies.items (id int PRIMARY KEY, name text, tenant text DEFAULT current_setting('app.tenant'))`)
	p.sink["connection.url"] += "?sslmode=require&channel_binding=require&require_auth=scram-sha-256&pgbouncer=true" +
		"&connect_timeout=10&target_session_attrs=read-write&options=" + url.QueryEscape(`-c search_path=copies --app.tenant=big\ shop`)
	if p.target.Server.Version(t) >= 17 {
		p.sink["connection.url"] += "&sslnegotiation=direct"
	}
	p.sink["collection.name.format"] = "${source.table}"
	p.source["database.channelBinding"] = "require"
	run := p.start("run")
	run.Eventually(t, func() error {
		return p.target.TryExec(t, "SELECT 1 / count(*) FROM copies.items WHERE tenant = 'big shop'")
	})
	p.start("verify").AwaitExit(t, 0)
}

func TestChannelBindingIsEnforced(t *testing.T) {
	t.Parallel()
	p, _ := newSecurePipeline(t)
	// The server lets postgres in without a password, as an impostor would.
	p.sink["connection.url"] = p.target.URL()
	p.sink["connection.sslmode"], p.sink["connection.channelBinding"] = "require", "require"
	p.start("sink").AwaitExit(t, 1, "channel_binding=require is set")
	p.source["database.user"], p.source["database.channelBinding"] = "postgres", "require"
	p.start("connect").AwaitExit(t, 1, "channel_binding=require is set")
}

func TestAPasswordForPostgresInAFileIsRenewed(t *testing.T) {
	t.Parallel()
	p, role := newSecurePipeline(t)
	file := stack.WriteFile(t, "secrets.properties", "password=wrong")
	placeholder := "${file:" + file + ":password}"
	p.source["database.password"] = placeholder
	p.sink["connection.url"] = "postgresql://" + role + ":" + placeholder + "@" + p.target.Server.Addr + "/" + p.target.Name
	p.start("connect").AwaitExit(t, 1, "check database.user and database.password")

	stack.Check(t, "writing the password", os.WriteFile(file, []byte("password=first"), 0o600))
	run := p.start("run")
	p.insertArrives(run)
	// The server has the new password long before the file does.
	p.db.Exec(t, "ALTER ROLE "+role+" PASSWORD 'second'")
	endSessions(p, role)
	run.AwaitLog(t, "password authentication failed")
	stack.Check(t, "rotating the password", os.WriteFile(file, []byte("password=second"), 0o600))
	p.insertArrives(run)
}

func TestAProxyThatHasNoServerForAWhileIsWaitedFor(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, items)
	source, target := stack.NewFailingProxy(t, p.db.Server), stack.NewFailingProxy(t, p.target.Server)
	p.source["database.port"], p.sink["connection.url"] = source.Port(), urlAt(target.Addr, p.target)
	fail := func() {
		source.FailLogins(4)
		target.FailLogins(4)
	}
	fail() // A server that sleeps when idle is often woken by a first start.
	run := p.start("run")
	p.insertArrives(run)
	fail()
	source.Cut()
	target.Cut()
	p.insertArrives(run)
}

func TestRetriesAfterConnectingAreCounted(t *testing.T) {
	t.Parallel()
	const failing = `CREATE FUNCTION fail() RETURNS %s LANGUAGE plpgsql AS $$BEGIN RAISE serialization_failure; END$$;`
	t.Run("sink", func(t *testing.T) {
		t.Parallel()
		p := newPipeline(t, items)
		p.target.Exec(t, "CREATE TABLE items (id int PRIMARY KEY, name text);"+fmt.Sprintf(failing, "trigger")+
			"CREATE TRIGGER fail BEFORE INSERT ON items FOR EACH ROW EXECUTE FUNCTION fail()")
		p.sink["errors.max.retries"] = "2"
		p.start("connect")
		p.start("sink").AwaitExit(t, 1, "giving up after 2 retries")
	})
	t.Run("connector", func(t *testing.T) {
		t.Parallel()
		p := newPipeline(t, items+fmt.Sprintf(failing, "event_trigger")+
			"CREATE EVENT TRIGGER fail ON ddl_command_start WHEN TAG IN ('CREATE PUBLICATION') EXECUTE FUNCTION fail()")
		p.source["errors.max.retries"] = "2"
		p.start("connect").AwaitExit(t, 1, "giving up after 2 retries")
	})
}

func TestProgressStartsANewCountOfRetries(t *testing.T) {
	t.Parallel()
	p, role := newSecurePipeline(t)
	p.source["errors.max.retries"], p.sink["errors.max.retries"] = "2", "2"
	run := p.start("run")
	for range 4 {
		p.insertArrives(run)
		p.insertArrives(run) // The first is counted only after the target has it.
		endSessions(p, role)
	}
	p.insertArrives(run)
}

//go:build security

package security

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/walpost/walpost/integration/stack"
)

// grant gives the user "limited" the rights that docs/connections.md lists for a connector and a sink.
func grant(t *testing.T, prefix, sink string) {
	t.Helper()
	prefixed := func() *kadm.ACLBuilder {
		return kadm.NewACLs().Allow("User:limited").ResourcePatternType(kadm.ACLPatternPrefixed)
	}
	admin := secureKafka(t).Admin(t)
	for _, acl := range []*kadm.ACLBuilder{
		prefixed().Topics(prefix+".", "__debezium-heartbeat."+prefix, "__walpost-offsets."+prefix, "__walpost-control."+prefix,
			"__walpost-requests."+prefix).
			Operations(kadm.OpCreate, kadm.OpDescribeConfigs, kadm.OpRead, kadm.OpWrite),
		prefixed().Topics("connect-offsets").Operations(kadm.OpRead),
		prefixed().TransactionalIDs("walpost." + prefix + ".").Operations(kadm.OpWrite),
		prefixed().Groups(sink).Operations(kadm.OpRead),
	} {
		results, err := admin.CreateACLs(t.Context(), acl)
		stack.Check(t, "granting", err)
		for _, result := range results {
			stack.Check(t, "granting", result.Err)
		}
	}
}

func TestAPipelineRunsOverTLSWithOnlyTheDocumentedRights(t *testing.T) {
	server := securePostgres(t)
	source, target := server.NewDatabase(t), server.NewDatabase(t)
	source.Exec(t, "CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1); GRANT SELECT ON orders TO client")
	source.Exec(t, "CREATE PUBLICATION "+source.Name+" FOR TABLE orders")
	target.Exec(t, "ALTER DATABASE "+target.Name+" OWNER TO only_tls")
	pipeline, err := json.Marshal(map[string]any{
		"name":  source.Name,
		"kafka": withPassword(t, "LOGIN", "SASL_SSL", "PLAIN", "limited", saslPassword),
		"source": stack.Merge(source.Connector(), stack.Properties{"heartbeat.interval.ms": "100", "provide.transaction.metadata": "true"},
			login(server, "client", "sslmode", "verify-full", "sslrootcert", file(t, "ca.crt"), "sslkey", file(t, "client.p12"), "sslpassword", storePassword)),
		"sinks": []stack.Properties{{
			"name": target.Name, "connection.password": rolePassword,
			"connection.url": "postgres://only_tls@" + server.Addr + "/" + target.Name + "?sslmode=verify-full&sslrootcert=" + file(t, "ca.crt"),
		}},
	})
	stack.Check(t, "writing the pipeline", err)
	path := stack.WriteFile(t, "pipeline.json", string(pipeline))

	refused := stack.StartWalpost(t, "connect", path)
	if status := refused.Wait(t); status != 1 || !strings.Contains(refused.Stderr(), "kafka-acls.sh") {
		t.Errorf("without rights, the status is %d", status)
	}
	t.Log(refused.Stderr())

	grant(t, source.Name, target.Name)
	p := stack.StartWalpost(t, "run", path, "--log-level", "debug")
	p.AwaitLog(t, "msg=streaming")
	source.Exec(t, "INSERT INTO orders VALUES (2)")
	target.Await(t, "SELECT to_regclass('orders') IS NOT NULL")
	target.Await(t, "SELECT count(*) = 2 FROM orders")
	if status := p.Stop(t); status != 0 || strings.Contains(p.Log(), secretMark) {
		t.Errorf("the status is %d, or the log holds a secret", status)
	}
}

//go:build security

package security

import (
	"os"
	"testing"

	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

const rolePassword = secretMark + " pä$$'word"

var sharedSecurePostgres stack.Shared[*stack.Postgres]

// securePostgres has a role for each way in.
func securePostgres(t *testing.T) *stack.Postgres {
	t.Helper()
	files := map[string]string{"server.crt": content(t, "server.crt"), "server.key": content(t, "server.key"), "ca.crt": content(t, "ca.crt")}
	return sharedSecurePostgres.Get(t, func(t stack.T) *stack.Postgres {
		server := stack.StartPostgres(t, stack.PostgresConfig{
			Settings: stack.Properties{"ssl": "on", "ssl_ca_file": "ca.crt"},
			Files:    files,
			HBA: []string{
				"hostssl all client 127.0.0.1/32 cert",
				"hostssl all only_tls 127.0.0.1/32 scram-sha-256",
				"hostnossl all only_plain 127.0.0.1/32 scram-sha-256",
				"host all either 127.0.0.1/32 scram-sha-256",
				"host all client,only_tls,only_plain 127.0.0.1/32 reject",
			},
		})
		for _, role := range []string{"client", "only_tls", "only_plain", "either"} {
			server.Database("postgres").Exec(t, "CREATE ROLE "+role+" LOGIN REPLICATION PASSWORD "+postgres.Literal(rolePassword))
		}
		return server
	})
}

// login returns the properties of a role, with further ones as pairs of a name after "database." and a value.
func login(server *stack.Postgres, role string, pairs ...string) stack.Properties {
	properties := stack.Properties{"database.port": server.Port(), "database.user": role, "database.password": rolePassword}
	for i := 0; i < len(pairs); i += 2 {
		properties["database."+pairs[i]] = pairs[i+1]
	}
	return properties
}

// hasTLS opens a replication session and one beside it, and asks the server about both.
func hasTLS(t *testing.T, db config.Database) (bool, error) {
	t.Helper()
	stream, err := postgres.ConnectReplication(t.Context(), db, "test", nil)
	if err != nil {
		return false, err
	}
	defer postgres.Close(stream)
	conn, err := postgres.Connect(t.Context(), postgres.SameServer(db, stream), "test")
	stack.Check(t, "opening a second session", err)
	defer postgres.Close(conn)
	var count int
	stack.Check(t, "asking for TLS", conn.QueryRow(t.Context(),
		"SELECT count(*) FROM pg_stat_ssl WHERE ssl AND pid IN (pg_backend_pid(), $1)", stream.PID()).Scan(&count))
	if count == 1 {
		t.Fatal("only one of two sessions has TLS")
	}
	return count == 2, nil
}

// postgresCase is properties, and either whether they give TLS or the cure in their failure.
type postgresCase struct {
	properties stack.Properties
	tls        bool
	cure       string
}

func runPostgresCases(t *testing.T, cases map[string]postgresCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			var secure bool
			source, err := load(t, c.properties)
			if err == nil {
				secure, err = hasTLS(t, source.Database)
			}
			if c.cure != "" {
				wantFailure(t, err, c.cure)
			} else if err != nil || secure != c.tls {
				t.Errorf("TLS is %t: %v", secure, err)
			}
		})
	}
}

func TestEverySSLModeDemandsWhatItPromises(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("PGSSLMODE", "disable") // It is meant for psql.
	server, plain := securePostgres(t), stack.StartPostgres(t, stack.PostgresConfig{})
	twin := stack.StartPostgres(t, stack.PostgresConfig{
		Settings: stack.Properties{"ssl": "on"},
		Files:    map[string]string{"server.crt": content(t, "twin.crt"), "server.key": content(t, "twin.key")},
	})
	ca, stranger := file(t, "ca.crt"), file(t, "stranger.crt")
	runPostgresCases(t, map[string]postgresCase{
		"disable":                    {properties: login(server, "either", "sslmode", "disable")},
		"disable, TLS demanded":      {properties: login(server, "only_tls", "sslmode", "disable"), cure: "pg_hba.conf, against database.sslmode"},
		"allow":                      {properties: login(server, "either", "sslmode", "allow")},
		"allow, TLS demanded":        {properties: login(server, "only_tls", "sslmode", "allow"), tls: true},
		"allow, wrong password":      {properties: login(server, "only_tls", "sslmode", "allow", "password", secretMark), cure: "database.password"},
		"prefer":                     {properties: login(server, "either"), tls: true},
		"prefer, TLS rejected":       {properties: login(server, "only_plain")},
		"prefer, no TLS":             {properties: login(plain, "postgres")},
		"require":                    {properties: login(server, "either", "sslmode", "require", "sslrootcert", stranger), tls: true},
		"require, no TLS":            {properties: login(plain, "postgres", "sslmode", "require"), cure: "it has no TLS, which database.sslmode=require demands"},
		"verify-ca, other name":      {properties: login(server, "either", "sslmode", "verify-ca", "sslrootcert", ca, "hostname", "localhost"), tls: true},
		"verify-ca, stranger":        {properties: login(server, "either", "sslmode", "verify-ca", "sslrootcert", stranger), cure: "set database.sslrootcert"},
		"verify-full":                {properties: login(server, "either", "sslmode", "verify-full", "sslrootcert", ca), tls: true},
		"verify-full, DER":           {properties: login(server, "either", "sslmode", "verify-full", "sslrootcert", file(t, "ca.der")), tls: true},
		"verify-full, CRLF":          {properties: login(server, "either", "sslmode", "verify-full", "sslrootcert", file(t, "ca-crlf.crt")), tls: true},
		"verify-full, system roots":  {properties: login(server, "either", "sslmode", "verify-full"), cure: "set database.sslrootcert"},
		"verify-full, other name":    {properties: login(server, "either", "sslmode", "verify-full", "sslrootcert", ca, "hostname", "localhost"), cure: "is for 127.0.0.1, not for localhost"},
		"verify-full, common name":   {properties: login(twin, "postgres", "sslmode", "verify-full", "sslrootcert", ca, "hostname", "localhost"), tls: true},
		"verify-full, not that name": {properties: login(twin, "postgres", "sslmode", "verify-full", "sslrootcert", ca), cure: "is for localhost, not for 127.0.0.1"},
		"wrong password":             {properties: login(server, "either", "password", secretMark), cure: "check database.user and database.password"},
		"no password":                {properties: login(server, "either", "password", ""), cure: "set database.password"},
	})
}

func TestClientCertificatesInEveryFormat(t *testing.T) {
	client := func(certificate, key, password string) stack.Properties {
		properties := login(securePostgres(t), "client", "password", "", "sslmode", "require", "sslpassword", password)
		for name, value := range map[string]string{"database.sslcert": certificate, "database.sslkey": key} {
			if value != "" {
				properties[name] = file(t, value)
			}
		}
		return properties
	}
	cases := map[string]postgresCase{
		"one PEM file":   {properties: client("", "client.pem", ""), tls: true},
		"PKCS#12":        {properties: client("", "client.p12", storePassword), tls: true},
		"old PKCS#12":    {properties: client("", "legacy.p12", storePassword), tls: true},
		"none":           {properties: client("", "", ""), cure: "database.sslcert"},
		"untrusted":      {properties: client("stranger.crt", "stranger.key", ""), cure: "set database.sslcert to one that it trusts"},
		"another's key":  {properties: client("client.crt", "stranger.key", ""), cure: "database.sslkey: no certificate belongs to the private key"},
		"without a key":  {properties: client("client.crt", "", ""), cure: "database.sslkey: there is no private key"},
		"locked PKCS#12": {properties: client("", "client.p12", secretMark), cure: "database.sslpassword: cannot read"},
	}
	for _, key := range []string{"leaf.key", "pkcs1.key", "clear.pk8"} {
		cases[key] = postgresCase{properties: client("client.crt", key, ""), tls: true}
	}
	for _, key := range []string{"pkcs1-aes.key", "aes.key", "aes.pk8", "3des.key", "des.pk8"} {
		cases[key] = postgresCase{properties: client("client.crt", key, keyPassword), tls: true}
		cases[key+", wrong password"] = postgresCase{properties: client("client.crt", key, secretMark), cure: "database.sslpassword: cannot read"}
		cases[key+", no password"] = postgresCase{properties: client("client.crt", key, ""), cure: "database.sslpassword: cannot read"}
	}
	runPostgresCases(t, cases)
}

func TestARenewedClientCertificateNeedsNoRestart(t *testing.T) {
	path := stack.WriteFile(t, "client.pem", content(t, "stranger.key")+content(t, "stranger.crt"))
	source, err := load(t, login(securePostgres(t), "client", "sslmode", "require", "sslkey", path))
	stack.Check(t, "loading", err)
	_, err = hasTLS(t, source.Database)
	wantFailure(t, err, "database.sslcert")

	renewed := content(t, "client.pem")
	for _, text := range []string{renewed, renewed[:len(renewed)/2]} { // whole, and then half written
		stack.Check(t, "renewing", os.WriteFile(path, []byte(text), 0o600))
		_, err = hasTLS(t, source.Database)
		stack.Check(t, "connecting", err)
	}
}

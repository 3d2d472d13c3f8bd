// Package cli tests the exit statuses and messages of the built binary.
package cli

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { stack.Main(m) }

const password = "s3cret password"

// wantExit waits for the process, and checks its status and what it has said.
func wantExit(t *testing.T, p *stack.Process, status int, texts ...string) {
	t.Helper()
	p.AwaitExit(t, status, texts...)
	if strings.Contains(p.Log(), "s3cret") {
		t.Error("the output holds the password")
	}
}

func TestUsage(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]struct {
		status int
		text   string
	}{
		"":                                   {0, "Available Commands"},
		"--version":                          {0, "walpost version "},
		"connect --help":                     {0, "--worker-config file"},
		"version":                            {0, "walpost version "},
		"pipeline.yaml":                      {2, "a command comes first, as in: walpost check pipeline.yaml"},
		"start a":                            {2, "Did you mean this?\n\trun"},
		"validate a":                         {2, "Did you mean this?\n\tcheck"},
		"run --config a":                     {2, "the file is given without a flag"},
		"run -f a":                           {2, "the file is given without a flag"},
		"conect a":                           {2, "Did you mean this?\n\tconnect"},
		"connect":                            {2, "one configuration file is expected"},
		"connect a database.password=s3cret": {2, "write --set database.password=…"},
		"connect worker.properties a.json":   {2, "after --worker-config"},
		"check a --json --setup-sql":         {2, "none of the others can be"},
		"run a --fast":                       {2, "unknown flag: --fast\nRun 'walpost run --help'"},
		"sink a --log-level loud":            {2, "use debug, info, warn or error"},
		"connect testdata/absent.json":       {2, "testdata/absent.json: cannot read the file: no such file"},
	} {
		t.Run(line, func(t *testing.T) {
			wantExit(t, stack.StartWalpost(t, strings.Fields(line)...), want.status, want.text)
		})
	}
}

func TestCompletion(t *testing.T) {
	t.Parallel()
	file := stack.WriteFile(t, "sinks.yaml", "kafka: {bootstrap.servers: 'localhost:1'}\nsinks: [{name: replica, topics: a, connection.url: 'postgres://a@localhost/b'}]")
	for line, want := range map[string]string{
		"__complete che":                         "check\t",
		"__complete run a --log-level w":         "warn\n",
		"__complete run a --set snapshot.mo":     "snapshot.mode=\n",
		"__complete run a --set snapshot.mode=n": "snapshot.mode=no_data\n",
		"__complete check " + file + " --sink r": "replica\n",
		"completion zsh":                         "#compdef walpost",
		"completion fish":                        "complete -c walpost",
	} {
		wantExit(t, stack.StartWalpost(t, strings.Fields(line)...), 0, want)
	}
}

func TestABadConfigurationIsStatusTwoWithEveryMistake(t *testing.T) {
	t.Parallel()
	file := stack.WriteFile(t, "shop.properties", "name=shop\ndatabase.pasword="+password+"\nsnapshot.mode=sometimes\n")
	wantExit(t, stack.StartWalpost(t, "connect", file), 2,
		"shop.properties:2: database.pasword: unknown property; did you mean database.password?",
		`shop.properties:3: snapshot.mode: "sometimes" is not supported; use initial`,
		"shop.properties: database.hostname: is required")

	p := stack.StartWalpost(t, "connect", file, "--log-format", "json")
	wantExit(t, p, 2)
	var line struct{ Level, Error string }
	if err := json.Unmarshal([]byte(p.Stderr()), &line); err != nil || line.Level != "ERROR" || !strings.Contains(line.Error, "snapshot.mode") {
		t.Errorf("the log is not one line of JSON with the mistakes: %v", err)
	}
}

// shop is a database with a role that has the least that a connector needs, and a publication made by its owner.
func shop(t *testing.T, server *stack.Postgres) (*stack.Database, stack.Properties) {
	t.Helper()
	db := server.NewDatabase(t)
	db.Exec(t, strings.NewReplacer("NAME", db.Name, "SECRET", password).Replace(`
		CREATE TABLE orders (id int PRIMARY KEY);
		CREATE TABLE signals (id text PRIMARY KEY, type text, data text);
		INSERT INTO orders VALUES (1);
		CREATE PUBLICATION NAME FOR TABLE orders, signals;
		CREATE ROLE NAME LOGIN REPLICATION PASSWORD 'SECRET';
		GRANT SELECT ON orders TO NAME;
		GRANT INSERT ON signals TO NAME`))
	return db, stack.Merge(db.Connector(), stack.SharedKafka(t).Properties(), stack.Properties{
		"database.user":                db.Name,
		"database.password":            "${file:" + stack.WriteFile(t, "secrets.properties", "password="+password) + ":password}",
		"table.include.list":           "public.orders",
		"snapshot.mode":                "initial",
		"heartbeat.interval.ms":        "10000",
		"signal.data.collection":       "public.signals",
		"provide.transaction.metadata": "true",
	})
}

var sharedAsking stack.Shared[*stack.Postgres]

// askingPostgres asks all but the superuser for a password.
func askingPostgres(t *testing.T) *stack.Postgres {
	t.Helper()
	return sharedAsking.Get(t, func(t stack.T) *stack.Postgres {
		return stack.StartPostgres(t, stack.PostgresConfig{HBA: []string{"host all postgres 127.0.0.1/32 trust", "host all all 127.0.0.1/32 scram-sha-256"}})
	})
}

func TestADebeziumConnectorRunsAsItStandsAndStopsOnASignal(t *testing.T) {
	t.Parallel()
	db, connector := shop(t, askingPostgres(t))
	file := stack.ConnectorFile(t, db.Name, connector, stack.Properties{
		"tasks.max": "1", "max.batch.size": "8192", "database.sslmode": "prefer",
		"topic.creation.default.partitions": "2", "topic.creation.default.replication.factor": "1",
	})
	worker := stack.WriteFile(t, "worker.properties", "group.id=connect\nkey.converter=org.apache.kafka.connect.json.JsonConverter\nkey.converter.schemas.enable=false\n")
	profile := filepath.Join(t.TempDir(), "cpu")
	topic := stack.SharedKafka(t).Reader(t, db.Name+".public.orders")

	for i, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		p := stack.StartWalpostEnv(t, []string{"WALPOST_CPU_PROFILE=" + profile}, "connect", file, "--worker-config", worker, "--log-level", "debug")
		p.AwaitLog(t, "msg=streaming")
		if key, want := string(topic.Next(t, 1)[0].Key), []string{`{"id":1}`, `{"id":2}`}[i]; key != want {
			t.Errorf("the key is %s, not %s", key, want)
		}
		p.Signal(t, signal)
		wantExit(t, p, 0, "properties=group.id,max.batch.size,tasks.max")
		db.Exec(t, "INSERT INTO orders VALUES ($1)", i+2)
	}
	if info, err := os.Stat(profile); err != nil || info.Size() == 0 {
		t.Errorf("there is no CPU profile: %v", err)
	}
}

func TestWhatStopsAFirstStartIsStatusOneWithItsCure(t *testing.T) {
	t.Parallel()
	closed := stack.FreeAddr(t)
	_, closedPort, _ := net.SplitHostPort(closed)
	for name, c := range map[string]struct{ set, sql, cure string }{
		"PostgreSQL down": {set: "database.port=" + closedPort, cure: "connection refused; check that the server runs"},
		"Kafka down":      {set: "bootstrap.servers=" + closed, cure: "connection refused; check that the broker runs"},
		"wrong password":  {set: "database.password=s3cret guess", cure: "check database.user and database.password"},
		"no database":     {set: "database.dbname=absent", cure: `database "absent" does not exist; check database.dbname`},
		"no TLS":          {set: "database.sslmode=require", cure: "it has no TLS"},
		"no REPLICATION":  {sql: "ALTER ROLE NAME NOREPLICATION", cure: `run: ALTER ROLE "NAME" REPLICATION`},
		"no CONNECT":      {sql: "REVOKE CONNECT ON DATABASE NAME FROM PUBLIC", cure: `run: GRANT CONNECT ON DATABASE "NAME" TO "NAME"`},
		"no SELECT":       {sql: "REVOKE SELECT ON orders FROM NAME", cure: "GRANT SELECT ON"},
		"no publication":  {sql: "DROP PUBLICATION NAME", cure: "CREATE PUBLICATION"},
	} {
		t.Run(name, func(t *testing.T) {
			db, connector := shop(t, askingPostgres(t))
			args := []string{"connect", stack.ConnectorFile(t, db.Name, connector), "--log-level", "warn"}
			if c.set != "" {
				args = append(args, "--set", c.set)
			} else {
				db.Exec(t, strings.ReplaceAll(c.sql, "NAME", db.Name))
			}
			p := stack.StartWalpost(t, args...)
			wantExit(t, p, 1, strings.ReplaceAll(c.cure, "NAME", db.Name))
			if !strings.HasPrefix(p.Stderr(), "walpost: ") {
				t.Error("there is more than the one message")
			}
			t.Log(p.Stderr())
		})
	}
}

func TestASignalEndsAWaitForASilentServer(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", stack.FreeAddr(t))
	stack.Check(t, "listening", err)
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	db, connector := shop(t, stack.SharedPostgres(t))
	p := stack.StartWalpost(t, "connect", stack.ConnectorFile(t, db.Name, connector), "--set", "database.port="+port)
	go func() { <-p.Done(); _ = listener.Close() }()
	conn, err := listener.Accept()
	stack.Check(t, "waiting for the connector", err)
	defer conn.Close()
	p.Signal(t, syscall.SIGTERM)
	wantExit(t, p, 0)
}

func TestAFailingSinkStopsNothingElseButShowsInTheStatus(t *testing.T) {
	t.Parallel()
	source, connector := shop(t, stack.SharedPostgres(t))
	target := stack.NewDatabase(t)
	pipeline, err := json.Marshal(map[string]any{
		"name": source.Name, "kafka": stack.SharedKafka(t).Properties(), "source": connector,
		"sinks": []stack.Properties{
			{"name": target.Name, "connection.url": target.URL()},
			{"name": "broken", "connection.url": target.Server.URL("absent")},
		},
	})
	stack.Check(t, "writing the pipeline", err)
	p := stack.StartWalpost(t, "run", stack.WriteFile(t, "pipeline.json", string(pipeline)))
	p.AwaitLog(t, `msg="sink failed" sink=broken`)
	source.Exec(t, "INSERT INTO orders VALUES (2)")
	target.Await(t, "SELECT to_regclass('orders') IS NOT NULL")
	target.Await(t, "SELECT count(*) = 2 FROM orders")
	p.Signal(t, syscall.SIGTERM)
	wantExit(t, p, 1, `walpost: sink broken: `, `database "absent" does not exist`)
}

package worker_test

import (
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/walpost/walpost/integration/stack"
)

// passwordTaker listens like a PostgreSQL that asks for passwords in the clear, and hangs up once it has one.
func passwordTaker(t *testing.T) (port string, passwords <-chan string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	stack.Check(t, "listening", err)
	t.Cleanup(func() { listener.Close() })
	taken := make(chan string, 100)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			backend := pgproto3.NewBackend(conn, conn)
			_, _ = backend.ReceiveStartupMessage() // Whatever fails here leaves no password to be received.
			backend.Send(&pgproto3.AuthenticationCleartextPassword{})
			_ = backend.Flush()
			message, _ := backend.Receive()
			if password, ok := message.(*pgproto3.PasswordMessage); ok {
				taken <- password.Password
			}
			conn.Close()
		}
	}()
	_, port, _ = strings.Cut(listener.Addr().String(), ":")
	return port, taken
}

func TestASecretIsKeptButNeverShownOrSentElsewhere(t *testing.T) {
	t.Parallel()
	const path = "/connectors/orders/config"
	s, group := newShop(t), newGroup(t)
	w := startWorker(t, group)
	created := w.want(t, 201, "POST", "/connectors", request("orders", s.Connector(), props{"database.password": "hunter2", "database.sslmode": "disable"}))
	read := get[props](t, w.api, path)
	read["tombstones.on.delete"] = "false"
	replies := []answer{
		created,
		w.want(t, 200, "PUT", "/connector-plugins/PostgresConnector/config/validate", read, `"error_count":0`),
		w.want(t, 200, "PUT", path, read),
		w.want(t, 200, "PATCH", path, props{"snapshot.max.threads": "1"}),
	}
	for _, path := range []string{path, "/connectors/orders", "/connectors/orders/tasks", "/connectors?expand=info"} {
		replies = append(replies, w.want(t, 200, "GET", path, nil))
	}
	for _, reply := range replies {
		if strings.Contains(reply.text, "hunter2") || !strings.Contains(reply.text, "********") {
			t.Errorf("the password is not masked in %s", reply.text)
		}
	}
	var stored string
	for _, record := range stack.SharedKafka(t).ReadAll(t, "__walpost-worker."+group["group.id"]) {
		if strings.Contains(string(record.Key), `"kind":"connector"`) {
			stored = string(record.Value)
		}
	}
	if !strings.Contains(stored, `"database.password":"hunter2"`) || !strings.Contains(stored, "snapshot.max.threads") {
		t.Errorf("the password was not kept: %s", stored)
	}

	port, passwords := passwordTaker(t)
	moved := stack.Merge(read, props{"database.port": port})
	const cure = "database.password: must be given again, because database.port has changed"
	w.want(t, 400, "PUT", path, moved, cure)
	w.want(t, 400, "PATCH", path, props{"database.port": port}, cure)
	w.want(t, 200, "PUT", "/connector-plugins/PostgresConnector/config/validate", moved, cure)
	w.want(t, 400, "POST", "/connectors", request("copy", moved, props{"name": "copy"}), "no secret is stored")
	w.want(t, 400, "PUT", path, stack.Merge(moved, props{"database.password": "another"}))
	if first := <-passwords; first != "another" {
		t.Errorf("the other server was sent %q", first)
	}
	if strings.Contains(w.Log(), "hunter2") {
		t.Error("the password is in the log")
	}
}

func TestAPostedConnectorReachesOnlyWhatTheWorkerAllows(t *testing.T) {
	t.Parallel()
	allowed, private := stack.WriteFile(t, "db.properties", "password=from-file"), stack.WriteFile(t, "db.properties", "password=private")
	w := newWorker(t, newGroup(t), props{
		"config.providers.file.param.allowed.paths":    allowed,
		"config.providers.env.param.allowlist.pattern": "CDC_.*",
		"database.password":                            "private",
	}).start(t, []string{"CDC_PASSWORD=from-env", "OTHER_PASSWORD=private", "PGPASSWORD=private"})
	port, passwords := passwordTaker(t)
	post := func(password string, parts ...string) {
		t.Helper()
		w.want(t, 400, "POST", "/connectors", request("orders", props{
			"connector.class": "PostgresConnector", "topic.prefix": "orders", "database.hostname": "127.0.0.1", "database.port": port,
			"database.user": "cdc", "database.dbname": "shop", "database.sslmode": "disable", "database.password": password,
		}), parts...)
	}

	post("${env:OTHER_PASSWORD}", "allowlist.pattern")
	post("${file:"+private+":password}", "allowed.paths")
	post("${directory:"+filepath.Dir(private)+":db.properties}", "allowed.paths")
	for password, want := range map[string]string{"${env:CDC_PASSWORD}": "from-env", "${file:" + allowed + ":password}": "from-file", "": ""} {
		post(password, "cannot connect")
		for first := true; first || len(passwords) > 0; first = false {
			if got := <-passwords; got != want {
				t.Errorf("for %q the server was sent %q, want %q", password, got, want)
			}
		}
	}
}

package main

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { stack.Main(m) }

func TestDemoTellsItsStoryStaysUpAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	program, scratch := filepath.Join(stack.TempDir(t), "demo"), stack.TempDir(t)
	stack.RunCommand(t, "go build", exec.Command("go", "build", "-o", program, "."))
	stack.Check(t, "opening the folder to PostgreSQL", os.Chmod(scratch, 0o755))
	cmd := exec.Command(program, "--stay")
	cmd.Env = append(os.Environ(), stack.EnvBinary+"="+stack.Binary(t), "TMPDIR="+scratch)
	demo := stack.StartProcess(t, "demo", cmd)
	demo.AwaitLog(t, "Ctrl-C stops")

	story := demo.Stdout()
	for _, want := range []string{
		`"op": "c"`, `"op": "u"`, `"op": "d"`, "all 2,000 customers are back", "kill -9", "is in Kafka exactly once",
	} {
		if !strings.Contains(story, want) {
			t.Errorf("the demo does not show %q", want)
		}
	}

	postgres := &stack.Postgres{Server: stack.Server{Addr: regexp.MustCompile(`psql postgres://postgres@(\S+)/shop`).FindStringSubmatch(story)[1]}}
	postgres.Database("shop").Exec(t, "UPDATE customers SET name = 'A visitor' WHERE id = 1")
	postgres.Database("replica").Await(t, "SELECT name = 'A visitor' FROM customers WHERE id = 1")

	demo.Signal(t, syscall.SIGINT)
	if status := demo.Wait(t); status != 0 {
		t.Errorf("got exit status %d after Ctrl-C", status)
	}
	if conn, err := net.Dial("tcp", postgres.Addr); err == nil {
		conn.Close()
		t.Error("PostgreSQL still runs")
	}
	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("files are left: %v (%v)", left, err)
	}
}

func TestComparisonNamesTheFirstDifference(t *testing.T) {
	t.Parallel()
	source, replica, things := stack.NewDatabase(t), stack.NewDatabase(t), table{"things", "id, name"}
	source.Exec(t, "CREATE TABLE things (id, name) AS VALUES (1, 'mug'), (2, 'rug')")
	for rows, want := range map[string]string{
		"(1, 'mug', false), (2, 'rag', false)":                    "the replica has 2|rag where the shop has 2|rug",
		"(1, 'mug', false), (2, 'rug', true)":                     "the replica has 1 rows, the shop 2",
		"(1, 'mug', false), (2, 'rug', false), (3, 'jug', false)": "the replica has 3 rows, the shop 2",
	} {
		replica.Exec(t, "DROP TABLE IF EXISTS things; CREATE TABLE things (id, name, __deleted) AS VALUES "+rows)
		if _, err := things.compare(t, source, replica); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", rows, err, want)
		}
	}
}

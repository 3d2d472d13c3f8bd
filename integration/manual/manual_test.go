// Package manual holds the manual to what walpost does.
package manual

import (
	"fmt"
	"io/fs"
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

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../..", path))
	stack.Check(t, "reading "+path, err)
	return string(text)
}

// step is a block of commands, with the block of output after it if there is one.
var step = regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?")

// shows returns an error unless output has each line of the page's, in which … stands for any text.
func shows(output, page string) error {
	for line := range strings.Lines(page) {
		pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimRight(line, "\n")), "…", ".*")
		if !regexp.MustCompile(`(?m)^` + pattern + ` *$`).MatchString(output) {
			return fmt.Errorf("the page shows %q, but the output is:\n%s", line, output)
		}
	}
	return nil
}

// The page's commands run as they stand, but for the servers' addresses and for a name that no other test has.
func TestGettingStarted(t *testing.T) {
	t.Parallel()
	server := stack.StartPostgres(t, stack.PostgresConfig{HBA: []string{"host all postgres 127.0.0.1/32 trust", "host all all 127.0.0.1/32 scram-sha-256"}})
	kafka, name := stack.SharedKafka(t), stack.UniqueName()
	page := strings.NewReplacer("PGHOST=localhost PGPORT=5432", "PGHOST="+server.Host()+" PGPORT="+server.Port(), "localhost:9092", kafka.Addr, "shop", name).
		Replace(read(t, "docs/getting-started.md"))

	home := t.TempDir()
	stack.Check(t, "installing walpost", os.Symlink(stack.Binary(t), filepath.Join(home, "walpost")))
	var exports string
	shell := func(commands string) *stack.Process {
		cmd := exec.Command("bash", "-e", "-o", "pipefail", "-c", exports+commands)
		cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "PATH=" + home + ":" + stack.PostgresPrograms(t) + ":" + os.Getenv("PATH")}
		return stack.StartProcess(t, "the page's commands", cmd)
	}
	interrupt := func(p *stack.Process) {
		if p.Signal(t, syscall.SIGINT); p.Wait(t) != 0 {
			t.Fatal("Ctrl-C ends a command with a failure")
		}
	}

	var pipeline *stack.Process
	for _, found := range step.FindAllStringSubmatch(page, -1) {
		commands, output := found[1], found[2]
		switch {
		case strings.HasPrefix(commands, "export "):
			exports += commands
			continue
		case strings.HasPrefix(commands, "walpost run"), strings.HasPrefix(commands, "walpost tail"):
			p := shell("exec " + commands)
			p.Eventually(t, func() error { return shows(p.Log(), output) })
			if pipeline == nil {
				pipeline = p
			} else {
				interrupt(p)
			}
			continue
		case strings.HasPrefix(commands, "walpost teardown"):
			interrupt(pipeline)
		}
		// A reader is slower than a test, which may have to look again.
		stack.Eventually(t, func() error {
			p := shell(commands)
			if status := p.Wait(t); (status != 0 || strings.Contains(p.Stderr(), "ERROR")) && !strings.Contains(commands, "SELECT") {
				t.Fatalf("the status is %d, and the output:\n%s\nof:\n%s", status, p.Log(), commands)
			}
			return shows(p.Log(), output)
		})
	}
	if pipeline == nil || !pipeline.Exited() {
		t.Fatal("the page does not run a pipeline to its end")
	}
	left := server.Database("postgres").Rows(t, "SELECT slot_name::text FROM pg_replication_slots UNION ALL SELECT rolname FROM pg_roles WHERE starts_with(rolname, $1)", name)
	stack.Eventually(t, func() error {
		if left := append(left, kafka.Topics(t, name)...); len(left) > 0 {
			return fmt.Errorf("the page leaves behind %q", left)
		}
		return nil
	})
}

func TestTroubleshootingListsEveryCheck(t *testing.T) {
	t.Parallel()
	page := read(t, "docs/troubleshooting.md")
	checks := regexp.MustCompile(`Check = "(.*)"`).FindAllStringSubmatch(read(t, "internal/finding/finding.go"), -1)
	if len(checks) == 0 {
		t.Fatal("no check was found in the source")
	}
	for _, check := range checks {
		if !strings.Contains(page, "| `"+check[1]+"` |") {
			t.Errorf("check %s has no row", check[1])
		}
	}
}

func TestTroubleshootingQuotesMessagesThatExist(t *testing.T) {
	t.Parallel()
	var source strings.Builder
	for _, folder := range []string{"connector", "consumer", "internal"} {
		stack.Check(t, "reading the source", fs.WalkDir(os.DirFS("../.."), folder, func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
				source.WriteString(read(t, path))
			}
			return err
		}))
	}
	_, section, _ := strings.Cut(read(t, "docs/troubleshooting.md"), "## Nothing arrives")
	section, _, _ = strings.Cut(section, "## The data looks wrong")
	quoted := regexp.MustCompile("(?m)^\\| `(.*?)` \\|").FindAllStringSubmatch(section, -1)
	if len(quoted) == 0 {
		t.Fatal("the page quotes no message")
	}
	for _, message := range quoted {
		if !strings.Contains(source.String(), message[1]) {
			t.Errorf("walpost never says %q", message[1])
		}
	}
}

//go:build deploy

package deploy

import (
	"debug/elf"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

type service struct {
	Build       *struct{ Context, Dockerfile string }
	Command     []string
	Environment map[string]string
	Volumes     []struct{ Type, Source, Target string }
	Ports       []struct {
		HostIP string `yaml:"host_ip"`
	}
}

// composeServices returns the services as Docker Compose understands them.
func composeServices(t *testing.T) map[string]service {
	compose := stack.CondaProgram(t, "docker-compose", "docker-compose")
	return decode[struct{ Services map[string]service }](t, run(t, compose, "--file", path(t, "deploy/compose/compose.yaml"), "config")).Services
}

// file returns what is mounted at a path in the container.
func (s service) file(t *testing.T, target string) string {
	t.Helper()
	for _, volume := range s.Volumes {
		if volume.Target == target {
			return volume.Source
		}
	}
	t.Fatalf("nothing is mounted at %s", target)
	return ""
}

func TestTheComposeFileIsValidAndSoIsWhatItRuns(t *testing.T) {
	services := composeServices(t)
	for name, s := range services {
		for _, volume := range s.Volumes {
			if _, err := os.Stat(volume.Source); volume.Type == "bind" && err != nil {
				t.Errorf("service %s: %v", name, err)
			}
		}
		for _, port := range s.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("service %s is open to the network", name)
			}
		}
	}
	for _, name := range []string{"connector", "sink"} {
		t.Run(name, func(t *testing.T) {
			s := services[name]
			if got := filepath.Join(s.Build.Context, s.Build.Dockerfile); got != path(t, "deploy/Dockerfile") {
				t.Errorf("it is built from %s", got)
			}
			for variable, value := range s.Environment {
				t.Setenv(variable, value)
			}
			wantValid(t, slices.Replace(s.Command, 1, 2, s.file(t, s.Command[1])))
		})
	}
}

func TestTheSetUpSQLIsWhatCheckPrints(t *testing.T) {
	t.Setenv("SOURCE_PASSWORD", "any")
	t.Setenv("TARGET_PASSWORD", "any")
	for file, flags := range map[string][]string{"deploy/sql/source.sql": nil, "deploy/sql/target.sql": {"--sink", "replica"}} {
		args := append([]string{"check", path(t, "deploy/compose/pipeline.yaml"), "--setup-sql"}, flags...)
		if run(t, stack.Binary(t), args...) != read(t, path(t, file)) {
			t.Errorf("it is out of date: walpost %s > %s", strings.Join(args, " "), file)
		}
	}
}

func TestTheImageHasAStaticBinaryAndNoRoot(t *testing.T) {
	dockerfile := read(t, path(t, "deploy/Dockerfile"))
	version := regexp.MustCompile(`(?m)^go (\d+\.\d+)`).FindStringSubmatch(read(t, path(t, "go.mod")))[1]
	for _, pattern := range []string{`^FROM .*golang:` + regexp.QuoteMeta(version) + ` `, `^RUN CGO_ENABLED=0 .*go build .* \./cmd/walpost$`, `^USER [1-9]\d*:[1-9]\d*$`} {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(dockerfile) {
			t.Errorf("no line matches %s", pattern)
		}
	}
	t.Setenv("CGO_ENABLED", "0")
	if runtime.GOOS != "linux" {
		t.Setenv("GOOS", "linux")
	}
	binary, err := elf.Open(stack.Build(t))
	stack.Check(t, "opening the binary", err)
	defer func() { stack.Check(t, "closing the binary", binary.Close()) }()
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary needs a dynamic loader, which the image lacks")
	}
}

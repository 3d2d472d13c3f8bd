//go:build deploy

package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/config"
)

func TestMain(m *testing.M) { stack.Main(m) }

// path makes a path from the root of the repository absolute.
func path(t *testing.T, name string) string {
	absolute, err := filepath.Abs(filepath.Join("../..", name))
	stack.Check(t, "finding "+name, err)
	return absolute
}

func read(t *testing.T, file string) string {
	t.Helper()
	content, err := os.ReadFile(file)
	stack.Check(t, "reading", err)
	return string(content)
}

// decode reads YAML, and so JSON too.
func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	stack.Check(t, "decoding", yaml.Unmarshal([]byte(text), &value))
	return value
}

// replace takes old and new texts in turn, and fails if an old one is missing.
func replace(t *testing.T, text string, pairs ...string) string {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(text, pairs[i]) {
			t.Fatalf("%q is not in:\n%s", pairs[i], text)
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	return stack.RunCommand(t, filepath.Base(program), exec.Command(program, args...))
}

// wantValid checks a command line of connect or sink, whose FILE is the second argument, and that file. It reaches no server.
func wantValid(t *testing.T, args []string) {
	t.Helper()
	run(t, stack.Binary(t), append(args[:len(args):len(args)], "--help")...) // which fails on an unknown flag
	need, known := map[string]config.Need{"connect": config.OnlySource, "sink": config.OnlySinks}[args[0]]
	if !known {
		t.Fatalf("the command is %q", args[0])
	}
	pipeline, err := config.Load(args[1], config.Options{Need: need})
	stack.Check(t, "loading the file of "+args[0], err)
	if len(pipeline.Warnings)+len(pipeline.Ignored) > 0 {
		t.Errorf("the file of %s has warnings %v, and needless properties %v", args[0], pipeline.Warnings, pipeline.Ignored)
	}
}

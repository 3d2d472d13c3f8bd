//go:build deploy

package deploy

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

func TestSystemdAcceptsTheUnitsAndFindsThemConfined(t *testing.T) {
	t.Setenv("SOURCE_PASSWORD", "any")
	t.Setenv("TARGET_PASSWORD", "any")
	analyze := stack.DebianProgram(t, "systemd-analyze", "systemd")
	for _, name := range []string{"walpost-connect", "walpost-sink"} {
		unit := read(t, path(t, "deploy/systemd/"+name+"@.service"))
		file := stack.WriteFile(t, name+"@shop.service", replace(t, unit, "/usr/bin/walpost", stack.Binary(t)))
		// It only warns of a setting that it does not know.
		if out, err := exec.Command(analyze, "verify", file).CombinedOutput(); err != nil || strings.Contains(string(out), name) {
			t.Errorf("%s: %v: %s", name, err, out)
		}
		run(t, analyze, "security", "--offline=true", "--threshold=20", file) // An exposure of 2, out of 10.

		command := regexp.MustCompile(`(?m)^ExecStart=\S+ (\w+) \$\{FILE\} `).FindStringSubmatch(unit)
		if command == nil {
			t.Fatalf("%s runs no command on FILE", name)
		}
		wantValid(t, []string{command[1], path(t, "deploy/compose/pipeline.yaml")})
	}
}

package stack

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ReleasedCommit is the release whose stored state every later build must open.
const ReleasedCommit = "36946ab"

// Released returns the path of a walpost that is built, once, from [ReleasedCommit]. It needs the clone's history.
func Released(t T) string {
	t.Helper()
	return filepath.Join(cached(t, "walpost-"+ReleasedCommit, ReleasedCommit, func(dir string) {
		source := TempDir(t)
		top := strings.TrimSpace(RunCommand(t, "git rev-parse", exec.Command("git", "rev-parse", "--show-toplevel")))
		archive := filepath.Join(source, "source.tar")
		RunCommand(t, "git archive", exec.Command("git", "-C", top, "archive", "--output", archive, ReleasedCommit))
		RunCommand(t, "tar", exec.Command("tar", "-xf", archive, "-C", source))
		Check(t, "making a folder for the release", os.MkdirAll(dir, 0o755))
		RunCommand(t, "go build", exec.Command("go", "build", "-C", source, "-o", dir, "./cmd/walpost"))
	}), "walpost")
}

//go:build packages

package packages

import (
	"debug/buildinfo"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { stack.Main(m) }

// envAllTargets makes the release test build every target, which takes minutes, and not only this machine's.
const envAllTargets = "WALPOST_TEST_ALL_TARGETS"

// run has no time limit but the suite's, since a cold build is slow.
func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, output)
	}
	return strings.TrimSpace(string(output))
}

// clone returns a fresh clone of the checkout, and the start of its commit's hash.
func clone(t *testing.T) (dir, commit string) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "walpost")
	run(t, "", nil, "git", "clone", "--quiet", "file://"+run(t, "", nil, "git", "rev-parse", "--show-toplevel"), dir)
	return dir, run(t, dir, nil, "git", "rev-parse", "--short=7", "HEAD")
}

func TestGoInstallFromAFreshClone(t *testing.T) {
	dir, commit := clone(t)
	bin := t.TempDir()
	// With the release's flags, so that the two builds share what they compile.
	run(t, dir, []string{"GOBIN=" + bin, "GOFLAGS=-trimpath", "CGO_ENABLED=0"}, "go", "install", "./cmd/walpost")
	version := commit
	if tag := run(t, dir, nil, "git", "tag", "--points-at", "HEAD", "--list", "v*"); tag != "" {
		version = "version v"
	}
	stack.Check(t, "removing the clone", os.RemoveAll(dir))
	runPipeline(t, filepath.Join(bin, "walpost"), version)
}

func TestRelease(t *testing.T) {
	dir, commit := clone(t)
	targets := []string{"linux_amd64", "linux_arm64", "darwin_amd64", "darwin_arm64"}
	args := []string{"release", "--snapshot", "--clean", "--parallelism", "1", "--timeout", "1h"}
	goreleaser, host := stack.Goreleaser(t), runtime.GOOS+"_"+runtime.GOARCH
	run(t, dir, nil, goreleaser, "check")
	if os.Getenv(envAllTargets) == "" {
		targets, args = []string{host}, append(args, "--config", onlyThisMachine(t, dir))
	}
	run(t, dir, []string{"GOFLAGS="}, goreleaser, args...)
	dist := filepath.Join(t.TempDir(), "dist")
	stack.Check(t, "keeping the packages", os.Rename(filepath.Join(dir, "bin", "dist"), dist))
	stack.Check(t, "removing the clone", os.RemoveAll(dir))

	for _, target := range targets {
		t.Run("archive for "+target, func(t *testing.T) {
			t.Parallel()
			home := t.TempDir()
			run(t, home, nil, "tar", "-xzf", only(t, dist, "walpost_*_"+target+".tar.gz"), "--strip-components=1")
			only(t, home, "docs/getting-started.md")
			only(t, home, "deploy/systemd/walpost-sink@.service")
			only(t, home, "completions/walpost.zsh")
			binary := filepath.Join(home, "walpost")
			info, err := buildinfo.ReadFile(binary)
			stack.Check(t, "reading how the binary was built", err)
			system, processor, _ := strings.Cut(target, "_")
			mentions(t, info.String(), "GOOS="+system, "GOARCH="+processor, "CGO_ENABLED=0")
			if target == host {
				runPipeline(t, binary, commit)
			}
		})
	}
	if runtime.GOOS == "linux" {
		t.Run("deb", func(t *testing.T) {
			t.Parallel()
			installDeb(t, only(t, dist, "walpost_*_"+runtime.GOARCH+".deb"), commit)
		})
	}
}

// onlyThisMachine writes the release's configuration with one target, which no flag of goreleaser's can ask for.
func onlyThisMachine(t *testing.T, dir string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, ".goreleaser.yaml"))
	stack.Check(t, "reading the release's configuration", err)
	var release struct {
		Builds []map[string]any `yaml:"builds"`
		Rest   map[string]any   `yaml:",inline"`
	}
	stack.Check(t, "parsing it", yaml.Unmarshal(text, &release))
	for _, build := range release.Builds {
		build["goos"], build["goarch"] = []string{runtime.GOOS}, []string{runtime.GOARCH}
	}
	text, err = yaml.Marshal(release)
	stack.Check(t, "writing it", err)
	return stack.WriteFile(t, "goreleaser.yaml", string(text))
}

// installDeb has dpkg install the package under a root of its own, which leaves the machine as it is.
func installDeb(t *testing.T, deb, commit string) {
	root := t.TempDir()
	database := filepath.Join(root, "var/lib/dpkg")
	stack.Check(t, "making dpkg's folder", os.MkdirAll(filepath.Join(database, "updates"), 0o755))
	stack.Check(t, "making dpkg's database", os.WriteFile(filepath.Join(database, "status"), nil, 0o644))
	dpkg := func(args ...string) string {
		return run(t, root, []string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin"}, "dpkg",
			append([]string{"--root", root, "--log", os.DevNull, "--force-not-root"}, args...)...)
	}
	dpkg("--install", deb)
	mentions(t, dpkg("--status", "walpost"), "Status: install ok installed")
	only(t, root, "usr/share/doc/walpost/docs/troubleshooting.md")
	mentions(t, run(t, root, nil, "bash", "-ec", ". usr/share/bash-completion/completions/walpost; complete -p walpost"), "__start_walpost")

	binary := only(t, root, "usr/bin/walpost")
	for _, command := range []string{"connect", "sink"} {
		unit, err := os.ReadFile(only(t, root, "usr/lib/systemd/system/walpost-"+command+"@.service"))
		stack.Check(t, "reading a unit", err)
		mentions(t, string(unit), "ExecStart="+strings.TrimPrefix(binary, root)+" "+command)
	}
	runPipeline(t, binary, commit)
	dpkg("--purge", "walpost")
	if _, err := os.Stat(binary); err == nil {
		t.Error("the binary outlasts its package")
	}
}

// runPipeline checks a pipeline, and runs it through a snapshot, a stream of changes and a restart.
func runPipeline(t *testing.T, binary, version string) {
	t.Helper()
	home := t.TempDir()
	walpost := func(args ...string) *stack.Process {
		cmd := exec.Command(binary, args...)
		cmd.Dir, cmd.Env = home, []string{"HOME=" + home}
		return stack.StartProcess(t, "walpost "+args[0], cmd)
	}
	succeeds := func(p *stack.Process, status int) string {
		t.Helper()
		if status != 0 {
			t.Fatalf("the exit status is %d", status)
		}
		return p.Stdout()
	}
	p := walpost("--version")
	mentions(t, succeeds(p, p.Wait(t)), version, runtime.GOOS+"/"+runtime.GOARCH)

	source, target := stack.NewDatabase(t), stack.NewDatabase(t)
	source.Exec(t, "CREATE TABLE orders (id int PRIMARY KEY, total numeric); INSERT INTO orders VALUES (1, 1.5), (2, 2.5)")
	pipeline, err := json.Marshal(map[string]any{
		"name": source.Name, "kafka": stack.SharedKafka(t).Properties(), "source": source.Connector(),
		"sinks": []stack.Properties{{"name": target.Name, "connection.url": target.URL()}},
	})
	stack.Check(t, "encoding the pipeline", err)
	stack.Check(t, "writing the pipeline", os.WriteFile(filepath.Join(home, "pipeline.json"), pipeline, 0o600))
	p = walpost("check", "pipeline.json")
	mentions(t, succeeds(p, p.Wait(t)), "public.orders", "Ready to run")

	const copied = "SELECT string_agg(id || ':' || total, ' ' ORDER BY id) = $1 FROM orders WHERE NOT __deleted"
	p = walpost("run", "pipeline.json")
	target.Await(t, copied, "1:1.5 2:2.5")
	source.Exec(t, "INSERT INTO orders VALUES (3, 3.5); UPDATE orders SET total = 9 WHERE id = 1; DELETE FROM orders WHERE id = 2")
	target.Await(t, copied, "1:9 3:3.5")
	succeeds(p, p.Stop(t))
	source.Exec(t, "INSERT INTO orders VALUES (4, 4.5)")
	p = walpost("run", "pipeline.json")
	target.Await(t, copied, "1:9 3:3.5 4:4.5")
	succeeds(p, p.Stop(t))
}

// only returns the one file that matches a pattern.
func only(t *testing.T, dir, pattern string) string {
	t.Helper()
	found, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(found) != 1 {
		t.Fatalf("%s matches %q: %v", pattern, found, err)
	}
	return found[0]
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

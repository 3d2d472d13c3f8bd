package stack

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// CondaProgram returns the path of a program, which is fetched from conda-forge in the given packages.
func CondaProgram(t T, name string, packages ...string) string {
	t.Helper()
	return filepath.Join(fromConda(t, "tools", packages...), name)
}

// Goreleaser returns the path of goreleaser: the one that is installed, or else conda-forge's.
func Goreleaser(t T) string {
	t.Helper()
	if path, err := exec.LookPath("goreleaser"); err == nil {
		return path
	}
	return filepath.Join(fromConda(t, "goreleaser", "goreleaser=2.11.2"), "goreleaser")
}

// DebianProgram returns the path of a program. If it is not installed, its package is unpacked into the cache:
// installing that would start a server.
func DebianProgram(t T, name, debianPackage string) string {
	t.Helper()
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	if _, err := exec.LookPath("apt-get"); err != nil {
		lacking(t, errors.New("no "+name+" found: install "+debianPackage))
	}
	dir := cached(t, debianPackage, "unpacked", func(dir string) {
		Check(t, "making a folder in the cache", os.MkdirAll(dir, 0o755))
		const script = `cd "$0" && { apt-get download "$1" || { apt-get update -q && apt-get download "$1"; }; } && dpkg-deb -x ./*.deb . && rm ./*.deb`
		download(t, "sh", "-c", script, dir, debianPackage)
	})
	return filepath.Join(dir, "usr", "bin", name)
}

// PythonPrograms returns a folder with a python that has one version of a package from PyPI, and with that package's programs.
func PythonPrograms(t T, name, version string) string {
	t.Helper()
	if err := exec.Command("python3", "-c", "import ensurepip, venv").Run(); err != nil {
		lacking(t, fmt.Errorf("no python3 with venv found (%w): install it (apt-get install python3-venv; brew install python)", err))
	}
	dir := cached(t, name, version, func(dir string) {
		download(t, "sh", "-c", `python3 -m venv "$0" && "$0/bin/pip" install --quiet "$1"`, dir, name+"=="+version)
	})
	return filepath.Join(dir, "bin")
}

// systemProgram finds a program whose Debian package has its name, and as root installs it.
func systemProgram(t T, name, formula string) string {
	t.Helper()
	_, missing := exec.LookPath(name)
	if _, err := exec.LookPath("apt-get"); missing != nil && err == nil && os.Geteuid() == 0 {
		aptInstall(t, name)
	}
	path, err := exec.LookPath(name)
	if err != nil {
		lacking(t, fmt.Errorf("no %s found: install it (apt-get install %[1]s; brew install %s)", name, formula))
	}
	return path
}

// lacking skips a test for want of a program. In CI, and in a program, it fails instead.
func lacking(t T, err error) {
	t.Helper()
	if test, ok := t.(interface{ Skip(args ...any) }); ok && !inCI() {
		test.Skip(err)
	}
	t.Fatalf("%v", err)
}

func inCI() bool { return os.Getenv("CI") != "" }

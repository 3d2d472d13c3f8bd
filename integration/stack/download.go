package stack

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// CondaProgram returns the path of a program, which is fetched from conda-forge in the given packages.
func CondaProgram(t T, name string, packages ...string) string {
	t.Helper()
	conda := condaProgram()
	if conda == "" {
		lacking(t, errors.New(name+" comes from conda-forge: install micromamba"))
	}
	dir := Cached(t, "tools", strings.Join(packages, " "), func(dir string) {
		download(t, conda, append([]string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}, packages...)...)
	})
	return filepath.Join(dir, "bin", name)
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
	dir := Cached(t, debianPackage, "unpacked", func(dir string) {
		Check(t, "making a folder in the cache", os.MkdirAll(dir, 0o755))
		const script = `cd "$0" && { apt-get download "$1" || { apt-get update -q && apt-get download "$1"; }; } && dpkg-deb -x ./*.deb . && rm ./*.deb`
		download(t, "sh", "-c", script, dir, debianPackage)
	})
	return filepath.Join(dir, "usr", "bin", name)
}

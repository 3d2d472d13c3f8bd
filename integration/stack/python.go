package stack

import (
	"fmt"
	"os/exec"
	"path/filepath"
)

// PythonPrograms returns a folder with a python that has one version of a package from PyPI, and with that package's programs.
func PythonPrograms(t T, name, version string) string {
	t.Helper()
	if err := exec.Command("python3", "-c", "import ensurepip, venv").Run(); err != nil {
		lacking(t, fmt.Errorf("no python3 with venv found (%w): install it (apt-get install python3-venv; brew install python)", err))
	}
	dir := Cached(t, name, version, func(dir string) {
		download(t, "sh", "-c", `python3 -m venv "$0" && "$0/bin/pip" install --quiet "$1"`, dir, name+"=="+version)
	})
	return filepath.Join(dir, "bin")
}

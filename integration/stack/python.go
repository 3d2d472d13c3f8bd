package stack

import (
	"fmt"
	"os/exec"
	"path/filepath"
)

// PythonProgram returns the path of a program that a package from PyPI installs. The requirement is pip's, as in name==1.0.
func PythonProgram(t T, requirement, program string) string {
	t.Helper()
	if err := exec.Command("python3", "-c", "import ensurepip, venv").Run(); err != nil {
		lacking(t, fmt.Errorf("no python3 with venv found (%w): install it (apt-get install python3-venv; brew install python)", err))
	}
	dir := Cached(t, program, requirement, func(dir string) {
		download(t, "sh", "-c", `python3 -m venv "$0" && "$0/bin/pip" install --quiet "$1"`, dir, requirement)
	})
	return filepath.Join(dir, "bin", program)
}

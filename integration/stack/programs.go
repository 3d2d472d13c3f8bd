package stack

import (
	"errors"
	"os/exec"
	"path/filepath"
)

// PostgresPrograms returns the folder that holds psql and PostgreSQL's other programs.
func PostgresPrograms(t T) string {
	t.Helper()
	return postgresBin(t, 0, "")
}

// Goreleaser returns the path of goreleaser: the one that is installed, or else conda-forge's.
func Goreleaser(t T) string {
	t.Helper()
	const release = "goreleaser=2.11.2"
	if path, err := exec.LookPath("goreleaser"); err == nil {
		return path
	}
	conda := condaProgram()
	if conda == "" {
		lacking(t, errors.New("no goreleaser found: install it, or micromamba so that it can be fetched"))
	}
	dir := Cached(t, "goreleaser", release, func(dir string) {
		download(t, conda, "create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge", release)
	})
	return filepath.Join(dir, "bin", "goreleaser")
}

package stack

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
)

// download runs a package manager with a script's patience, even for a test, and gives it three tries:
// the network may be slow, or fail once.
func download(t T, program string, args ...string) {
	t.Helper()
	defer lock(t, filepath.Join(cacheRoot(t), program+".lock"))() // two runs of one would spoil each other's files
	var err error
	for range 3 {
		err = Run(lifetime(t), func(s *Script) { RunCommand(s, program, exec.Command(program, args...)) })
		if err == nil || lifetime(t).Err() != nil {
			break
		}
	}
	Check(t, "downloading", err)
}

// fromConda installs packages of conda-forge in the cache, under a name, and returns the folder of their programs.
func fromConda(t T, name string, packages ...string) string {
	t.Helper()
	conda, recipe := condaClient(), strings.Join(packages, " ")
	if conda == "" {
		lacking(t, errors.New("install micromamba, so that these can be fetched from conda-forge: "+recipe))
	}
	dir := cached(t, name, recipe, func(dir string) {
		download(t, conda, append([]string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}, packages...)...)
	})
	return filepath.Join(dir, "bin")
}

// condaClient names a program that installs from conda-forge, or is empty if there is none.
func condaClient() string {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if _, err := exec.LookPath(name); err == nil {
			return name
		}
	}
	return ""
}

func aptInstall(t T, packages string) {
	t.Helper()
	t.Logf("installing %s with apt-get", packages)
	download(t, "sh", "-c", "apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get install -qy -o DPkg::Lock::Timeout=600 "+packages)
}

package stack

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Extension is a PostgreSQL extension that is packaged apart from the server. Its value is the name for CREATE EXTENSION.
type Extension string

// The extensions that the stack can install.
const (
	PostGIS  Extension = "postgis"
	PgVector Extension = "vector"
)

const (
	oldestPostgres = 14
	newestPostgres = 18
)

// installation is a folder of PostgreSQL's programs.
type installation struct {
	bin     string
	version int
}

// PostgresPrograms returns the folder that holds psql and PostgreSQL's other programs.
func PostgresPrograms(t T) string {
	t.Helper()
	return postgresBin(t, 0, "")
}

// postgresBin finds PostgreSQL's programs, and installs them if it must.
// Version 0 is the newest that can be had: conda-forge has them all, the system's packages only one.
func postgresBin(t T, version int, extension Extension) string {
	t.Helper()
	// PostGIS comes from the system's packages, for whichever version those have, and pgvector is recent only for the newest.
	if text := os.Getenv(envPostgresVersion); text != "" && version == 0 && extension == "" {
		var err error
		version, err = strconv.Atoi(text)
		Check(t, envPostgresVersion+" must be a major version, such as 18", err)
	}
	if condaClient() != "" && extension != PostGIS {
		version = cmp.Or(version, newestPostgres)
		if bin := findPostgres(t, version, extension); bin != "" {
			return bin
		}
		return installFromConda(t, version, extension)
	}
	if bin := findPostgres(t, version, extension); bin != "" {
		return bin
	}
	packages := debianPackages(version, extension)
	if _, err := exec.LookPath("apt-get"); err == nil && os.Geteuid() == 0 {
		aptInstall(t, packages)
		if bin := findPostgres(t, version, extension); bin != "" {
			return bin
		}
	}
	t.Fatalf("PostgreSQL %s is not installed. This installs it:\n\n    %s\n",
		describe(version, extension), installCommand(packages))
	return ""
}

// InstalledPostgres returns the newest major version that needs no download, or 0 if there is none.
func InstalledPostgres(t T) int {
	t.Helper()
	if found := installations(t); len(found) > 0 {
		return found[0].version
	}
	return 0
}

func findPostgres(t T, version int, extension Extension) string {
	t.Helper()
	for _, found := range installations(t) {
		if (version == 0 || found.version == version) && found.has(extension) {
			return found.bin
		}
	}
	return ""
}

// installations lists the supported servers on this machine, newest first.
func installations(t T) []installation {
	t.Helper()
	var bins []string
	if initdb, err := exec.LookPath("initdb"); err == nil {
		if initdb, err = filepath.EvalSymlinks(initdb); err == nil {
			bins = append(bins, filepath.Dir(initdb))
		}
	}
	for _, pattern := range []string{
		"/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin", "/opt/homebrew/opt/postgresql*/bin", "/usr/local/opt/postgresql*/bin",
	} {
		matches, _ := filepath.Glob(pattern) // fails only on a malformed pattern
		bins = append(bins, matches...)
	}
	markers, _ := filepath.Glob(filepath.Join(cacheRoot(t), "postgresql-*.done"))
	for _, marker := range markers {
		bins = append(bins, filepath.Join(strings.TrimSuffix(marker, ".done"), "bin"))
	}

	var found []installation
	for _, bin := range bins {
		// A folder with only the client programs has no postgres.
		text, _ := exec.Command(filepath.Join(bin, "postgres"), "--version").Output()
		if version, _ := strconv.Atoi(string(regexp.MustCompile(`\d+`).Find(text))); version >= oldestPostgres {
			found = append(found, installation{bin, version})
		}
	}
	slices.SortStableFunc(found, func(a, b installation) int { return b.version - a.version })
	return found
}

func (i installation) has(extension Extension) bool {
	if extension == "" {
		return true
	}
	share, _ := exec.Command(filepath.Join(i.bin, "pg_config"), "--sharedir").Output() // without it, the Stat fails
	_, err := os.Stat(filepath.Join(strings.TrimSpace(string(share)), "extension", string(extension)+".control"))
	return err == nil
}

func installFromConda(t T, version int, extension Extension) string {
	t.Helper()
	packages := []string{fmt.Sprintf("postgresql=%d", version)}
	if extension == PgVector {
		packages = append(packages, "pgvector")
	}
	return fromConda(t, fmt.Sprintf("postgresql-%d", version), packages...)
}

func debianPackages(version int, extension Extension) string {
	server := "postgresql"
	if version != 0 {
		server += "-" + strconv.Itoa(version)
	}
	switch extension {
	case PostGIS:
		return server + " postgresql-postgis"
	case PgVector:
		return fmt.Sprintf("postgresql-%d-pgvector", cmp.Or(version, newestPostgres))
	default:
		return server
	}
}

func installCommand(debianPackages string) string {
	for _, manager := range [][2]string{
		{"apt-get", "sudo apt-get install " + debianPackages},
		{"dnf", "sudo dnf install postgresql-server postgresql-contrib"},
		{"pacman", "sudo pacman -S postgresql"},
		{"apk", "sudo apk add postgresql postgresql-contrib"},
	} {
		if _, err := exec.LookPath(manager[0]); err == nil {
			return manager[1]
		}
	}
	return fmt.Sprintf("brew install postgresql@%d", newestPostgres)
}

func describe(version int, extension Extension) string {
	text := fmt.Sprintf("%d or later", oldestPostgres)
	if version != 0 {
		text = strconv.Itoa(version)
	}
	if extension != "" {
		text += " with extension " + string(extension)
	}
	return text
}

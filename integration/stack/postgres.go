package stack

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// Postgres is a PostgreSQL server that is ready for logical replication. Its superuser, postgres, needs no password.
type Postgres struct {
	Server
	// DataDir is the cluster's folder, if this process started the server.
	DataDir string

	bin   string
	env   []string
	owner *syscall.Credential // nil unless we are root, which PostgreSQL refuses to be
}

// PostgresConfig says how a server differs from the shared one.
type PostgresConfig struct {
	Version   int               // the major version; 0 is that of the environment, or the newest that can be had
	Extension Extension         // one that the installation must have; this may decide the version
	Settings  Properties        // for postgresql.conf
	HBA       []string          // lines of pg_hba.conf, put before those that trust everybody on loopback
	Files     map[string]string // contents by name, put in the data folder: certificates, standby.signal
	Locale    string            // such as ja_JP: compiled for this server, whose settings may then name it, with .UTF-8
	CopyOf    *Postgres         // start from a base backup of this private server, as its standby
}

var postgresSettings = Properties{
	"listen_addresses":           loopback,
	"unix_socket_directories":    "",
	"dynamic_shared_memory_type": "mmap", // inside the data folder, so a killed server leaves nothing behind
	"wal_level":                  "logical",
	"max_connections":            "300",
	"max_replication_slots":      "100",
	"max_wal_senders":            "100",
	"max_prepared_transactions":  "10",
	"fsync":                      "off",
	"timezone":                   "UTC",
}

// StartPostgres starts a private PostgreSQL.
func StartPostgres(t T, config PostgresConfig) *Postgres {
	t.Helper()
	p := &Postgres{owner: postgresOwner(t)}
	// SIGINT is a fast shutdown. SIGQUIT is an immediate one: the next start recovers as after a crash.
	p.Server = Server{Addr: FreeAddr(t), name: "postgres", stop: syscall.SIGINT, kill: syscall.SIGQUIT}
	if config.CopyOf != nil {
		p.bin = config.CopyOf.bin
	} else {
		p.bin = postgresBin(t, config.Version, config.Extension)
	}
	p.DataDir = TempDir(t)
	p.own(t, p.DataDir)
	if from := config.CopyOf; from != nil {
		p.Tool(t, "pg_basebackup", "-D", p.DataDir, "-d", from.URL("postgres"), "-R", "--checkpoint=fast", "--no-sync")
	} else {
		p.Tool(t, "initdb", "-D", p.DataDir, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
	}

	if config.Locale != "" {
		p.compileLocale(t, config.Locale)
	}

	hba := slices.Concat(config.HBA, []string{"host all all 127.0.0.1/32 trust", "host replication all 127.0.0.1/32 trust"})
	for name, content := range Merge(config.Files, Properties{
		"postgresql.conf": postgresConf(Merge(postgresSettings, Properties{"port": p.Port()}, config.Settings)),
		"pg_hba.conf":     strings.Join(hba, "\n") + "\n",
	}) {
		p.WriteFile(t, name, content)
	}
	p.command = func() *exec.Cmd { return p.program("postgres", "-D", p.DataDir) }
	p.ready = p.accepting
	p.launch(t)
	return p
}

func (p *Postgres) compileLocale(t T, name string) {
	t.Helper()
	if _, err := os.Stat("/usr/share/i18n/locales/" + name); err != nil {
		if _, err := exec.LookPath("apt-get"); err != nil || os.Geteuid() != 0 {
			return // The system may have it already, as macOS does.
		}
		aptInstall(t, "locales")
	}
	dir := filepath.Join(p.DataDir, "locales")
	Check(t, "making a folder", os.Mkdir(dir, 0o755))
	RunCommand(t, "localedef", exec.Command("localedef", "-i", name, "-f", "UTF-8", filepath.Join(dir, name+".UTF-8")))
	p.env = []string{"LOCPATH=" + dir}
}

// accepting asks the server's own status file, which works whatever pg_hba.conf demands.
func (p *Postgres) accepting(T) error {
	status, err := os.ReadFile(filepath.Join(p.DataDir, "postmaster.pid"))
	if err != nil {
		return err
	}
	if text := string(status); !strings.HasPrefix(text, strconv.Itoa(p.process.Pid())+"\n") || !strings.Contains(text, "\nready") {
		return fmt.Errorf("PostgreSQL at %s is not ready", p.Addr)
	}
	return nil
}

func postgresConf(settings Properties) string {
	quote := strings.NewReplacer(`'`, `''`, `\`, `\\`)
	var conf strings.Builder
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		fmt.Fprintf(&conf, "%s = '%s'\n", name, quote.Replace(settings[name]))
	}
	return conf.String()
}

func postgresOwner(t T) *syscall.Credential {
	t.Helper()
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	Check(t, "finding a user to run PostgreSQL as", err)
	var owner syscall.Credential
	_, err = fmt.Sscan(nobody.Uid+" "+nobody.Gid, &owner.Uid, &owner.Gid)
	Check(t, "reading the ids of user nobody", err)
	return &owner
}

func (p *Postgres) own(t T, path string) {
	t.Helper()
	if p.owner != nil {
		Check(t, "handing a file to PostgreSQL", os.Chown(path, int(p.owner.Uid), int(p.owner.Gid)))
	}
}

// WriteFile puts a file that only the server can read in its data folder.
func (p *Postgres) WriteFile(t T, name, content string) {
	t.Helper()
	p.own(t, writeFile(t, p.DataDir, name, content))
}

// Tool runs one of a private server's programs, such as pg_dump, as the server's user, and returns its output.
func (p *Postgres) Tool(t T, name string, args ...string) string {
	t.Helper()
	return RunCommand(t, name, p.program(name, args...))
}

func (p *Postgres) program(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, name), args...)
	cmd.Dir = "/"
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C"}, p.env...) // the user's PG* variables are meant for another server
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.owner}
	return cmd
}

// URL returns the superuser's connection string for a database.
func (p *Postgres) URL(database string) string {
	return "postgres://postgres@" + p.Addr + "/" + database
}

// Version returns the server's major version.
func (p *Postgres) Version(t T) int {
	t.Helper()
	return Value[int](t, p.Database("postgres"), "SELECT current_setting('server_version_num')::int / 10000")
}

// Database returns a handle on a database that exists already.
func (p *Postgres) Database(name string) *Database { return &Database{Name: name, Server: p} }

// NewDatabase creates a database with a name that no other has. Options are those of CREATE DATABASE.
// When t ends, the database is dropped with its slots, as are roles whose names start with its name.
func (p *Postgres) NewDatabase(t T, options ...string) *Database {
	t.Helper()
	db := p.Database(UniqueName())
	p.Database("postgres").Exec(t, "CREATE DATABASE "+db.Name+" "+strings.Join(options, " "))
	if p.process == nil || (sharedPostgres.made.Load() && sharedPostgres.value == p) {
		t.Cleanup(func() { p.drop(t, db.Name) }) // a private server goes whole, and may be down by then
	}
	t.Cleanup(func() {
		if sharedKafka.made.Load() {
			sharedKafka.value.DeleteTopics(t, db.Name)
		}
	})
	return db
}

func (p *Postgres) drop(t T, name string) {
	t.Helper()
	admin := p.Database("postgres")
	// Dropping a database drops its idle slots, but is refused while a walsender still holds one.
	Eventually(t, func() error {
		admin.Exec(t, "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE database = $1 AND active", name)
		return admin.TryExec(t, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)")
	})
	for _, role := range Column[string](t, admin, "SELECT rolname FROM pg_roles WHERE starts_with(rolname, $1)", name) {
		admin.Exec(t, "DROP ROLE "+pgx.Identifier{role}.Sanitize())
	}
}

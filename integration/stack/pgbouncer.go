package stack

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// StartPgBouncer starts a private PgBouncer before all the databases of a server, for the user postgres.
// It has its default settings but for the given ones, such as pool_mode.
func StartPgBouncer(t T, server *Postgres, settings Properties) *Server {
	t.Helper()
	program, dir := systemProgram(t, "pgbouncer", "pgbouncer"), TempDir(t)
	s := &Server{Addr: FreeAddr(t), name: "pgbouncer", stop: syscall.SIGTERM, kill: syscall.SIGKILL}
	settings = Merge(Properties{
		"listen_addr": s.Host(), "listen_port": s.Port(), "unix_socket_dir": "",
		"auth_type": "trust", "auth_file": filepath.Join(dir, "users"),
	}, settings)
	ini := []string{"[databases]", fmt.Sprintf("* = host=%s port=%s", server.Host(), server.Port()), "[pgbouncer]"}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		ini = append(ini, name+" = "+settings[name])
	}
	user := &Postgres{owner: postgresOwner(t)} // PgBouncer refuses to be root too.
	user.own(t, dir)
	user.own(t, writeFile(t, dir, "users", `"postgres" ""`+"\n"))
	user.own(t, writeFile(t, dir, "pgbouncer.ini", strings.Join(ini, "\n")+"\n"))
	s.command = func() *exec.Cmd {
		cmd := exec.Command(program, filepath.Join(dir, "pgbouncer.ini"))
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: user.owner}
		return cmd
	}
	s.ready = s.listens
	s.launch(t)
	return s
}

package stack

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
)

var sharedBinary Shared[string]

// Binary returns the path of the walpost binary, which is built once unless the environment names one.
func Binary(t T) string {
	t.Helper()
	return sharedBinary.Get(t, func(t T) string {
		if path := os.Getenv(EnvBinary); path != "" {
			return path
		}
		return Build(t)
	})
}

// Build builds walpost from this module with further flags of `go build`, and returns the binary's path.
func Build(t T, flags ...string) string {
	t.Helper()
	path := filepath.Join(TempDir(t), "walpost")
	args := append([]string{"build", "-o", path}, flags...)
	RunCommand(t, "go build", exec.Command("go", append(args, "github.com/walpost/walpost/cmd/walpost")...))
	return path
}

// StartWalpost starts the binary, and kills it when t ends.
func StartWalpost(t T, args ...string) *Process {
	t.Helper()
	return StartWalpostEnv(t, nil, args...)
}

// StartWalpostEnv is like [StartWalpost], with further environment variables in the form NAME=value.
func StartWalpostEnv(t T, env []string, args ...string) *Process {
	t.Helper()
	return StartBinary(t, Binary(t), env, args...)
}

// StartBinary is like [StartWalpostEnv], for the build of walpost at path.
func StartBinary(t T, path string, env []string, args ...string) *Process {
	t.Helper()
	cmd := exec.Command(path, args...)
	cmd.Env = append(os.Environ(), env...)
	name := "walpost"
	if len(args) > 0 {
		name += " " + args[0]
	}
	return StartProcess(t, name, cmd)
}

// ConnectorFile writes the merged properties as the body of a Kafka Connect request, and returns the file's path.
func ConnectorFile(t T, name string, properties ...Properties) string {
	t.Helper()
	body, err := json.MarshalIndent(map[string]any{"name": name, "config": Merge(properties...)}, "", "  ")
	Check(t, "encoding a connector", err)
	return WriteFile(t, "connector.json", string(body))
}

package stack

import (
	"os"
	"os/exec"
	"path/filepath"
)

// Backup copies a private broker's files as a disk snapshot would, while the broker is frozen. The function that it
// returns kills the broker, puts the copy in place of its files, and starts the broker again.
func (k *Kafka) Backup(t T) (restore func(T)) {
	t.Helper()
	backup := filepath.Join(TempDir(t), "backup")
	k.Freeze(t)
	defer k.Thaw(t)
	RunCommand(t, "cp", exec.Command("cp", "-Rp", k.dataDir, backup))
	return func(t T) {
		t.Helper()
		k.Kill(t)
		Check(t, "removing the broker's files", os.RemoveAll(k.dataDir))
		Check(t, "restoring the broker's files", os.Rename(backup, k.dataDir))
		k.Start(t)
	}
}

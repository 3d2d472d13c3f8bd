package stack

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// cacheRoot returns the folder for downloads. Root's is outside its home, which PostgreSQL's user may not enter.
func cacheRoot(t T) string {
	t.Helper()
	if os.Geteuid() == 0 {
		return "/var/cache/walpost"
	}
	dir, err := os.UserCacheDir()
	Check(t, "finding the cache folder", err)
	return filepath.Join(dir, "walpost")
}

// cachePath names a folder after its recipe, so that a changed recipe is made anew.
func cachePath(t T, name, recipe string) string {
	t.Helper()
	sum := sha256.Sum256([]byte(recipe))
	return filepath.Join(cacheRoot(t), fmt.Sprintf("%s-%x", name, sum[:4]))
}

func isFilled(dir string) bool {
	_, err := os.Stat(dir + ".done")
	return err == nil
}

// cached returns a folder in the cache, calling fill to create it unless an earlier call with this recipe succeeded.
// Processes that ask at the same time wait for each other.
func cached(t T, name, recipe string, fill func(dir string)) string {
	t.Helper()
	dir := cachePath(t, name, recipe)
	if isFilled(dir) {
		return dir
	}
	defer lock(t, dir+".lock")()
	if !isFilled(dir) {
		t.Logf("fetching %s into %s (only this once)", name, dir)
		Check(t, "removing an unfinished download", os.RemoveAll(dir))
		fill(dir)
		Check(t, "marking a download as finished", os.WriteFile(dir+".done", nil, 0o600))
	}
	return dir
}

// lock waits until no other process or goroutine holds a file in the cache, and returns the function that lets it go.
func lock(t T, path string) (unlock func()) {
	t.Helper()
	Check(t, "making the cache folder", os.MkdirAll(filepath.Dir(path), 0o755))
	file, err := os.Create(path)
	Check(t, "opening the cache's lock", err)
	Check(t, "locking the cache", syscall.Flock(int(file.Fd()), syscall.LOCK_EX))
	return func() { Check(t, "unlocking the cache", file.Close()) }
}

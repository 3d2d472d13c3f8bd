package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// release is set by the linker for a package.
var release string

// version is the release, or else what the Go tool took from the repository: a tag, or a pseudo-version with the commit.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func versionLine() string {
	return fmt.Sprintf("walpost version %s %s/%s %s\n", version(), runtime.GOOS, runtime.GOARCH, runtime.Version())
}

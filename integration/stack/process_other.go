//go:build !linux

package stack

import (
	"os/exec"
	"strconv"
	"syscall"
)

// dieWithParent does nothing: only Linux offers it.
func dieWithParent(*syscall.SysProcAttr) {}

// childList returns the ids of a process's children, one to a line.
func childList(pid int) []byte {
	list, _ := exec.Command("pgrep", "-P", strconv.Itoa(pid)).Output() // fails when there are none
	return list
}

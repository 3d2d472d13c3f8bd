//go:build !linux

package postgres

import "syscall"

func limitUnacknowledged(_, _ string, _ syscall.RawConn) error { return nil }

func narrowLocalStream(_, _ string, _ syscall.RawConn) error { return nil }

//go:build soak

// Package soak has the tests of the connector that take minutes or gigabytes.
package soak

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
)

func TestMain(m *testing.M) { audit.Main(m) }

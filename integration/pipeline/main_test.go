// Package pipeline tests the stream from PostgreSQL to Kafka, and on to the sink, through the built binary.
package pipeline

import (
	"testing"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestMain(m *testing.M) { audit.Main(m) }

const orders = "CREATE TABLE orders (id int PRIMARY KEY, status text);"

type properties = stack.Properties

//go:build parity

package parity

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

func init() { everyScenarioLive = true }

func TestExtensionTypesEqualDebeziums(t *testing.T) {
	for name, extension := range map[string]stack.Extension{"postgis": stack.PostGIS, "pgvector": stack.PgVector} {
		t.Run(name, func(t *testing.T) {
			server := stack.StartPostgres(t, stack.PostgresConfig{Extension: extension})
			setup := "CREATE EXTENSION " + string(extension) + ";"
			valuesScenario(name, setup, settings("include.unknown.datatypes=true"), readTable(t, name)).check(t, server, true)
		})
	}
}

var seed = flag.Uint64("seed", 1, "the seed of the random values")

func TestRandomValuesEqualDebeziums(t *testing.T) {
	t.Parallel()
	all := []string{"adaptive"}
	for mode := range modes {
		all = append(all, mode)
	}
	slices.Sort(all)
	for i, mode := range all {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			rows := randomTable(random{rand.New(rand.NewPCG(*seed, uint64(i)))}, 300)
			// Schemas do not depend on values, and would make up most of each record.
			properties := settings("time.precision.mode=" + mode + " " + strings.ReplaceAll(modes[mode], nullAsDefault, " ") + schemaless)
			s := valuesScenario(mode, readFile(t, "testdata/setup.sql"), properties, rows)
			debezium, walpost := s.run(t, stack.SharedPostgres(t), true)
			if len(walpost) < 600 {
				t.Fatalf("there are only %d records", len(walpost))
			}
			explain(t, compare(t, debezium, walpost), true)
		})
	}
}

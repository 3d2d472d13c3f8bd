//go:build values

package values

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

var seed = flag.Uint64("seed", 1, "the seed of the random values")

// form is a way to hold the values of a type in a column.
type form struct {
	table string
	// define and sqlType are formats, in which %[1]s is the type and %[2]s a name for a type made of it.
	define, sqlType string
	// wrap makes a value of the column from expressions for two of the type.
	wrap func(row int, a, b string) string
}

func plain(_ int, a, _ string) string { return a }

func array(row int, a, b string) string {
	return []string{
		"ARRAY[" + a + "]", "ARRAY[" + b + ", NULL, " + a + "]", "ARRAY[ARRAY[" + a + "], ARRAY[" + b + "]]",
		"array_fill(" + a + ", '{2}', '{0}')", "(ARRAY[" + a + "])[1:0]",
	}[row%5]
}

var forms = []form{
	{"scalars", "", "%[1]s%.0[2]s", plain},
	{"arrays", "", "%[1]s[]%.0[2]s", array},
	{"domains", "CREATE DOMAIN %[2]s AS %[1]s;", "%[2]s%.0[1]s", plain},
	{"domain_arrays", "CREATE DOMAIN %[2]s AS %[1]s;", "%[2]s[]%.0[1]s", array},
	{"composites", "CREATE TYPE %[2]s AS (v %[1]s);", "%[2]s%.0[1]s",
		func(_ int, a, _ string) string { return "ROW(" + a + ")" }},
}

// sampler fills a table of each form, with a column for each sample.
type sampler struct {
	dice
	samples []sample
}

func newSampler(samples []sample) sampler {
	return sampler{dice{rand.New(rand.NewPCG(*seed, 0))}, samples}
}

// in returns the samples that a form can hold. PostgreSQL takes its two vectors of numbers for arrays themselves.
func (s sampler) in(f form) []sample {
	return slices.DeleteFunc(slices.Clone(s.samples), func(s sample) bool {
		return strings.HasSuffix(f.table, "arrays") && (s.sqlType == "int2vector" || s.sqlType == "oidvector")
	})
}

func nameOf(s sample) string {
	plain := strings.NewReplacer(" ", "_", "(", "_", ")", "", ",", "_", `"`, "q")
	return "c_" + plain.Replace(strings.ToLower(s.sqlType))
}

// schema returns the SQL for the types, and for the tables.
func (s sampler) schema() (types, tables string) {
	for _, f := range forms {
		columns := []string{"id int PRIMARY KEY", "touched int"}
		for _, sample := range s.in(f) {
			own := f.table + "_" + nameOf(sample)
			if f.define != "" {
				types += fmt.Sprintf(f.define, sample.sqlType, own)
			}
			columns = append(columns, nameOf(sample)+" "+fmt.Sprintf(f.sqlType, sample.sqlType, own))
		}
		tables += "CREATE TABLE " + f.table + " (" + strings.Join(columns, ", ") + ");"
	}
	return types, tables + "ALTER TABLE scalars REPLICA IDENTITY FULL; ALTER TABLE composites REPLICA IDENTITY FULL;"
}

func literal(text, sqlType string) string {
	return "'" + strings.ReplaceAll(text, "'", "''") + "'::" + sqlType
}

// inserts adds rows from an id on, enough for the sink to use COPY. The last has only NULLs.
func (s sampler) inserts(from int) string {
	const count = 35
	var sql strings.Builder
	for _, f := range forms {
		for row := range count {
			values := []string{fmt.Sprint(from + row), "0"}
			for _, sample := range s.in(f) {
				a, b := sample.value(s.dice, row), sample.value(s.dice, row/5)
				values = append(values, f.wrap(row, literal(a, sample.sqlType), literal(b, sample.sqlType)))
			}
			fmt.Fprintf(&sql, "INSERT INTO %s VALUES (%s);", f.table, strings.Join(values, ", "))
		}
		fmt.Fprintf(&sql, "INSERT INTO %s (id) VALUES (%d);", f.table, from+count)
	}
	return sql.String()
}

// forEach repeats SQL for each table, which stands in it as @.
func forEach(tables []string, sql string) string {
	var all strings.Builder
	for _, table := range tables {
		all.WriteString(strings.ReplaceAll(sql, "@", table) + ";")
	}
	return all.String()
}

// roundTrip sends the samples by snapshot, stream and backfill.
func (p *pipeline) roundTrip(s sampler) {
	p.Helper()
	var tables []string
	for _, f := range forms {
		tables = append(tables, f.table)
	}
	p.Exec(s.inserts(0))
	p.run()
	p.awaitEqual(tables...)

	p.Exec(s.inserts(100))
	p.awaitEqual(tables...)
	p.Exec(forEach(tables, "UPDATE @ SET touched = 1 WHERE id < 20; DELETE FROM @ WHERE id = 21; "+
		"UPDATE @ SET id = 99 WHERE id = 2"))
	p.awaitEqual(tables...)

	for _, table := range tables {
		p.target.Exec(p, "UPDATE "+table+" SET "+strings.Join(p.columnsOf(table)[1:], " = NULL, ")+" = NULL")
	}
	p.Exits(p.Command("snapshot", `public\.(`+strings.Join(tables, "|")+")"), 0)
	p.awaitEqual(tables...)
	p.verify(0)
}

func TestEveryTypeComesBackAsItsText(t *testing.T) {
	variants := map[string]func(*pipeline){
		"with fields for unmapped types": func(p *pipeline) { p.Properties["include.unknown.datatypes"] = "true" },
	}
	maps.Copy(variants, formats)
	for name, configure := range variants {
		t.Run(name, func(t *testing.T) {
			s := newSampler(builtIn)
			types, tables := s.schema()
			p := newPipeline(t, userTypes+types+tables)
			if name == "avro" { // The other targets lack the types, and must keep their text.
				p.target.Exec(t, userTypes)
			}
			configure(p)
			p.roundTrip(s)
		})
	}
}

func TestEveryTypeOfAnExtensionComesBackAsItsText(t *testing.T) {
	for extension, samples := range map[stack.Extension][]sample{stack.PgVector: pgvector, stack.PostGIS: postgis} {
		t.Run(string(extension), func(t *testing.T) {
			t.Parallel()
			server := stack.StartPostgres(t, stack.PostgresConfig{Extension: extension})
			create := "CREATE EXTENSION vector;"
			if extension == stack.PostGIS {
				create = "CREATE EXTENSION postgis; CREATE EXTENSION postgis_raster;"
			}
			for name, format := range formats {
				t.Run(name, func(t *testing.T) {
					s := newSampler(samples)
					types, tables := s.schema()
					p := between(t, server.NewDatabase(t), server.NewDatabase(t), create+types+tables)
					if extension == stack.PostGIS || name != "json" { // One target must keep the text of vectors.
						p.target.Exec(t, create)
					}
					format(p)
					p.roundTrip(s)
				})
			}
		})
	}
}

func TestTheSamplesLackNoType(t *testing.T) {
	t.Parallel()
	db := stack.NewDatabase(t)
	db.Exec(t, userTypes)
	var sampled []string
	for _, s := range builtIn {
		sampled = append(sampled, s.sqlType)
	}
	// The types that are left out are for statistics and indexes, and take no input.
	missing := stack.Column[string](t, db, `SELECT typname::text FROM pg_type
		WHERE typtype IN ('b', 'r', 'm', 'e')
			AND typname !~ '^(_|pg_(node_tree|ndistinct|dependencies|mcv_list|brin_)|gtsvector|ghstore)'
			AND oid <> ALL ($1::text[]::regtype[]::oid[])`, sampled)
	if len(missing) > 0 {
		t.Errorf("there is no sample of %v", missing)
	}
}

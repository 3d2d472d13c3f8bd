package parity

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/integration/stack"
)

// These are cases in which Debezium stops or sends wrong values, so walpost runs alone.

// alone returns the new row images of table t, and the schema of the last.
func (s scenario) alone(t *testing.T) (rows []string, schema *envelope.Schema) {
	t.Helper()
	_, records := s.run(t, stack.SharedPostgres(t), false)
	for _, r := range records {
		if r.Topic != "prefix.public.t" || r.Value == nil {
			continue
		}
		var value struct {
			Schema  envelope.Schema
			Payload struct{ After json.RawMessage }
		}
		stack.Check(t, "decoding a record", json.Unmarshal([]byte(*r.Value), &value))
		rows, schema = append(rows, string(value.Payload.After)), value.Schema.Fields[1].Schema
	}
	return rows, schema
}

func expectRows(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestEnumLabelsThatAreAddedOrRenamedArriveAsWritten(t *testing.T) {
	t.Parallel()
	rows, schema := scenario{
		before: "CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (id int PRIMARY KEY, m mood)",
		changes: []string{
			"INSERT INTO t VALUES (1, 'ok')",
			"ALTER TYPE mood ADD VALUE 'new' BEFORE 'ok'",
			"INSERT INTO t VALUES (2, 'new')",
			"ALTER TYPE mood ADD VALUE 'brief'",
			"INSERT INTO t VALUES (3, 'brief'); ALTER TYPE mood RENAME VALUE 'brief' TO 'last'",
		},
	}.alone(t)
	expectRows(t, rows, `{"id":1,"m":"ok"}`, `{"id":2,"m":"new"}`, `{"id":3,"m":"brief"}`)
	if allowed := schema.Fields[1].Schema.Parameters[0].Value; allowed != "new,ok,last,brief" {
		t.Errorf("the schema allows %s", allowed)
	}
}

func TestRowsKeepTheirValuesWhenTheCatalogHasMovedOn(t *testing.T) {
	t.Parallel()
	// In one transaction, so that the connector cannot see the catalog as it was.
	rows, _ := scenario{before: "CREATE TABLE t (id int PRIMARY KEY, n int)", changes: []string{`
		CREATE TYPE passing AS ENUM ('here');
		ALTER TABLE t ADD p passing;
		INSERT INTO t VALUES (1, NULL, 'here');
		UPDATE t SET n = 5;
		ALTER TABLE t ALTER n SET NOT NULL, ALTER n SET DEFAULT 7, ALTER p TYPE int USING 0;
		DROP TYPE passing;
		INSERT INTO t VALUES (2, 6, 1)`,
	}}.alone(t)
	expectRows(t, rows, `{"id":1,"n":null,"p":"here"}`, `{"id":1,"n":5,"p":"here"}`, `{"id":2,"n":6,"p":1}`)
}

func TestValuesThatStopDebeziumFlow(t *testing.T) {
	t.Parallel()
	rows, schema := scenario{
		properties: settings("time.precision.mode=nanoseconds include.unknown.datatypes=true"),
		before: `CREATE TABLE t (id int PRIMARY KEY, n numeric(4,1) NOT NULL, at timestamp NOT NULL, c refcursor, "C" int);
			INSERT INTO t VALUES (1, 'NaN', 'epoch', 'a', 1)`,
		changes: []string{"INSERT INTO t VALUES (2, 'NaN', 'epoch', 'a', 1)", "DELETE FROM t WHERE id = 1"},
	}.alone(t)
	expectRows(t, rows, `{"id":1,"n":null,"at":0,"c":"YQ==","C":1}`, `{"id":2,"n":null,"at":0,"c":"YQ==","C":1}`, "null")
	if !schema.Fields[1].Schema.Optional || schema.Fields[2].Schema.Optional {
		t.Error("the field that holds null must be optional, and no other")
	}
}

func TestTextIsUTF8WhateverTheDatabasesEncoding(t *testing.T) {
	t.Parallel()
	for encoding, want := range map[string]string{"LATIN1": "café", "SQL_ASCII": "caf\uFFFD"} {
		t.Run(encoding, func(t *testing.T) {
			t.Parallel()
			rows, _ := scenario{
				database: []string{"ENCODING " + encoding + " LOCALE 'C' TEMPLATE template0"},
				before:   `CREATE TABLE t (id int PRIMARY KEY, s text, a text[]); INSERT INTO t VALUES (1, E'caf\xe9', ARRAY[E'caf\xe9'])`,
				changes:  []string{"UPDATE t SET id = id"},
			}.alone(t)
			row := `{"id":1,"s":"` + want + `","a":["` + want + `"]}`
			expectRows(t, rows, row, row)
		})
	}
}

func TestKeyOutsideTheReplicaIdentityIsRefusedAtStart(t *testing.T) {
	t.Parallel()
	kafka, db := stack.SharedKafka(t), stack.NewDatabase(t)
	db.Exec(t, `CREATE TABLE t (id int PRIMARY KEY, code int NOT NULL);
		CREATE UNIQUE INDEX by_code ON t (code); ALTER TABLE t REPLICA IDENTITY USING INDEX by_code`)
	process := stack.StartWalpost(t, "connect", stack.ConnectorFile(t, db.Name, db.Connector(), kafka.Properties()))
	if status := process.Wait(t); status != 1 || !strings.Contains(process.Log(), `"id"`) || !strings.Contains(process.Log(), "REPLICA IDENTITY FULL") {
		t.Errorf("exit status %d:\n%s", status, process.Log())
	}
}

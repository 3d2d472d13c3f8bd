//go:build values

package values

import (
	"fmt"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

const moneyTypes = `CREATE DOMAIN price AS money; CREATE TYPE line_item AS (note text, cost price, costs money[]);
	CREATE TYPE budget AS RANGE (subtype = money);`

const moneyTable = `CREATE TABLE t (id money PRIMARY KEY, p price, list money[], grid money[], prices price[],
	item line_item, items line_item[], b budget);`

// moneyRow inserts an amount into every column. It goes by numeric, whose text has no locale.
func moneyRow(amount string) string {
	return fmt.Sprintf(`INSERT INTO t
		SELECT m, m, ARRAY[m, NULL], ARRAY[[m], [m]], ARRAY[m::price], item, ARRAY[item], budget(m, NULL)
		FROM (SELECT (%s)::numeric::money) amount (m),
			LATERAL (SELECT ('$1.00, "x"', m, ARRAY[m])::line_item) made (item);`, amount)
}

const amounts = `SELECT id::numeric::float8, p::numeric::float8, list::numeric[]::float8[], grid::numeric[]::float8[],
	prices[1]::numeric::float8, (item).note, (item).cost::numeric::float8, items[1].costs[1]::numeric::float8,
	lower(b)::numeric::float8 FROM t ORDER BY id`

func TestMoneyKeepsItsAmountBetweenLocales(t *testing.T) {
	t.Parallel()
	servers := map[string]*stack.Postgres{"C": stack.SharedPostgres(t)}
	for _, locale := range []string{"ja_JP", "de_DE", "ar_KW"} { // no fraction, a decimal comma, and three digits
		servers[locale] = stack.StartPostgres(t,
			stack.PostgresConfig{Locale: locale, Settings: properties{"lc_monetary": locale + ".UTF-8"}})
	}
	start := func(t *testing.T, from, to, first string, settings ...properties) *pipeline {
		t.Helper()
		t.Parallel()
		p := between(t, servers[from].NewDatabase(t), servers[to].NewDatabase(t), moneyTypes+moneyTable+moneyRow(first),
			settings...)
		p.target.Exec(t, moneyTypes)
		return p
	}

	for _, c := range []struct{ from, to, amount, unknown string }{
		{"ja_JP", "ja_JP", "1234", "false"}, {"ja_JP", "de_DE", "1234", "true"}, {"de_DE", "C", "1234.56", "true"},
		{"C", "de_DE", "1234.56", "false"}, {"ar_KW", "ar_KW", "1234.567", "false"},
		{"de_DE", "ar_KW", "1234.56", "false"},
	} {
		t.Run(c.from+" to "+c.to, func(t *testing.T) {
			p := start(t, c.from, c.to, c.amount, properties{"include.unknown.datatypes": c.unknown})
			p.run()
			p.Exec(moneyRow("-"+c.amount) + moneyRow("0") + moneyRow("7") + "DELETE FROM t WHERE id::numeric = 7")
			p.verify(0)
			p.Equal("the amounts", p.target.Rows(t, amounts), p.DB.Rows(t, amounts))

			p.target.Exec(t, "UPDATE t SET item = NULL, grid = NULL WHERE id::numeric > 0; "+
				"UPDATE t SET id = 5 WHERE id::numeric < 0")
			if differences, _ := p.verify(0, "--repair"); len(differences) != 3 {
				t.Errorf("verify finds %q", differences)
			}
			p.Equal("the repaired amounts", p.target.Rows(t, amounts), p.DB.Rows(t, amounts))
		})
	}

	t.Run("the field has the amount", func(t *testing.T) {
		p := start(t, "ja_JP", "C", "1234", properties{"column.include.list": `.*\.id`,
			"value.converter.decimal.format": "NUMERIC"})
		p.Start()
		p.Exec(moneyRow("-5"))
		p.Expect("t", `r {"id":1234.00}`, `c {"id":-5.00}`)
	})

	t.Run("a new column keeps digits that the target's money lacks", func(t *testing.T) {
		p := start(t, "C", "ja_JP", "12.34")
		p.run()
		p.verify(0)
		p.Equal("the amounts", p.target.Rows(t, "SELECT id, grid, b FROM t"),
			[]string{"12.34|{{12.34},{12.34}}|[$12.34,)"})
	})

	t.Run("an existing column does not round", func(t *testing.T) {
		p := start(t, "C", "ja_JP", "12.34")
		p.target.Exec(t, moneyTable)
		p.run()
		p.Exits(p.sink, 1, "more fraction digits", "lc_monetary")
	})

	t.Run("the released sink stops", func(t *testing.T) {
		p := start(t, "ja_JP", "ja_JP", "1234")
		p.Start()
		p.Binary = stack.Released(t)
		p.startSink()
		p.Exits(p.sink, 1, "upgrade")
	})

	t.Run("the released connector's records keep their count", func(t *testing.T) {
		p := start(t, "ja_JP", "ja_JP", "1234",
			properties{"include.unknown.datatypes": "true", "column.exclude.list": `.*\.grid`})
		p.Binary = stack.Released(t)
		p.Start()
		p.Binary = ""
		p.startSink()
		p.target.Await(t, "SELECT id::numeric = 1234 AND prices[1] = id AND (item).cost = id FROM t")
	})
}

//go:build parity

package parity

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
)

// random makes the text of values. They stay within what Debezium can carry; the edges are in testdata/tables.
type random struct{ *rand.Rand }

func randomTable(r random, rows int) table {
	result := table{name: "random"}
	add := func(name, definition string, value func() string) {
		c := column{name: name, definition: definition}
		for range rows {
			c.values = append(c.values, value())
		}
		result.columns = append(result.columns, c)
	}
	// both adds a column of a type, and one of its arrays.
	both := func(name, definition string, text func() string) {
		value := func() string {
			if r.IntN(20) == 0 {
				return "NULL"
			}
			return literal(text())
		}
		add(name, definition, value)
		add(name+"s", definition+"[]", func() string { return "ARRAY[" + r.list(4, ",", value) + "]::" + definition + "[]" })
	}
	quoted := func(text func() string) func() string { return func() string { return literal(text()) } }

	both("bool", "bool", func() string { return fmt.Sprint(r.IntN(2) == 0) })
	both("int2", "int2", func() string { return fmt.Sprint(int16(r.Uint32())) })
	both("int4", "int4", func() string { return fmt.Sprint(int32(r.Uint32()) >> r.IntN(32)) })
	both("int8", "int8", func() string { return fmt.Sprint(int64(r.Uint64()) >> r.IntN(64)) })
	both("float4", "float4", func() string { return fmt.Sprint(math.Float32frombits(r.Uint32())) })
	both("float8", "float8", r.float)
	both("fixed", "numeric(40,12)", func() string { return r.decimal(28, 12) })
	both("cents", "numeric(12,2)", func() string { return r.decimal(10, 2) })
	both("bare", "numeric", func() string { return r.decimal(60, 40) })
	both("text", "text", r.text)
	both("padded", "char(24)", r.text)
	both("jsonb", "jsonb", func() string { return `{"n": ` + r.decimal(30, 5) + `, "s": "\"é\\"}` })
	both("uuid", "uuid", func() string { return fmt.Sprintf("%016x%016x", r.Uint64(), r.Uint64()) })
	both("bytea", "bytea", func() string { return `\x` + r.list(40, "", func() string { return fmt.Sprintf("%02x", r.IntN(256)) }) })
	both("date", "date", func() string { return r.pick(r.date(1, 12000), r.date(1, 4000)+" BC") })
	both("time", "time", r.clock)
	both("time2", "time(2)", func() string { return fmt.Sprintf("%02d:%02d:07.%02d", r.IntN(24), r.IntN(60), r.IntN(100)) })
	both("timetz", "timetz", func() string { return r.clock() + r.zone() })
	both("timestamp", "timestamp", func() string { return r.date(1678, 2261) + " " + r.clock() })
	both("timestamp3", "timestamp(3)", func() string { return r.date(1678, 2261) + " " + r.clock() })
	both("timestamptz", "timestamptz", func() string { return r.date(1600, 9000) + " " + r.clock() + r.zone() })
	add("timestamptz4", "timestamptz(4)", quoted(func() string { return r.date(1, 4000) + " " + r.clock() + r.zone() + r.pick("", " BC") }))
	add("money", "money", quoted(func() string { return r.decimal(15, 2) }))
	add("bits", "varbit(80)", quoted(func() string { return r.list(80, "", func() string { return fmt.Sprint(r.IntN(2)) }) }))
	add("interval", "interval", quoted(func() string {
		return fmt.Sprintf("%d months %d days %s", r.IntN(2000)-1000, r.IntN(2000)-1000, r.pick("", "-")+r.clock())
	}))
	add("hstore", "hstore", func() string {
		return "hstore(ARRAY[" + r.list(30, ",", func() string { return literal(r.text()) + "," + literal(r.text()) }) + "]::text[])"
	})
	add("point", "point", quoted(func() string { return fmt.Sprintf("(%.3f,%.3f)", r.NormFloat64()*90, r.NormFloat64()*90) }))
	add("path", "path", quoted(func() string {
		return "[(0,0)" + r.list(5, "", func() string { return fmt.Sprintf(",(%g,%g)", r.NormFloat64(), r.NormFloat64()) }) + "]"
	}))
	return result
}

func (r random) pick(choices ...string) string { return choices[r.IntN(len(choices))] }

func (r random) list(most int, separator string, item func() string) string {
	items := make([]string, r.IntN(most+1))
	for i := range items {
		items[i] = item()
	}
	return strings.Join(items, separator)
}

func (r random) digits(most int) string {
	return r.list(most, "", func() string { return r.pick("0", "0", "9", fmt.Sprint(r.IntN(10))) })
}

func (r random) decimal(whole, fraction int) string {
	return r.pick("", "-") + r.pick("0", "1"+r.digits(whole-1)) + strings.TrimSuffix("."+r.digits(fraction), ".")
}

func (r random) float() string {
	return r.pick(r.decimal(9, 6), fmt.Sprint(r.NormFloat64()), fmt.Sprint(math.Float64frombits(r.Uint64())))
}

func (r random) text() string {
	return r.list(6, "", func() string {
		return r.pick(`"`, `\`, "'", ",", " ", "{", "}", "NULL", "=>", "abc",
			string(1+r.Int32N(0x7f)), string(0x80+r.Int32N(0xd000)), string(0x10000+r.Int32N(0x10000)))
	})
}

func (r random) date(first, last int) string {
	return fmt.Sprintf("%04d-%02d-%02d", first+r.IntN(last-first+1), 1+r.IntN(12), 1+r.IntN(28))
}

func (r random) clock() string {
	return strings.TrimSuffix(fmt.Sprintf("%02d:%02d:%02d.%s", r.IntN(24), r.IntN(60), r.IntN(60), r.digits(6)), ".")
}

func (r random) zone() string {
	return fmt.Sprintf("%+03d:%s", r.IntN(27)-13, r.pick("00", "30", "45"))
}

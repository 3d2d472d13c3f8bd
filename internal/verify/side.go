package verify

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/postgres"
)

// values is PostgreSQL's text for some columns of a row. Nil is NULL.
type values [][]byte

// id is a text that is the same just for the same values.
func (v values) id() string {
	var id []byte
	for _, value := range v {
		id = append(append(strconv.AppendInt(id, int64(len(value)), 10), ':'), value...)
	}
	return string(id)
}

// keyRange is the keys above after, up to and including through. A nil end is open.
type keyRange struct{ after, through values }

// side is a table at the source or on the target, and the statements that are the same for both.
// In all of them the table goes by the name t.
type side struct {
	conn *pgx.Conn
	// role is "source" or "target".
	role string
	from string
	// counts is the condition for the rows that take part.
	counts string
	// key and columns pair off with those of the other side.
	key, columns []*attribute
	// seed is that of the rows' hashes.
	seed int64
	// marks are further expressions that fetch returns.
	marks []string
}

// query gives each row to visit, which must copy what it keeps. A parameter is a string or a []*string.
func (s *side) query(ctx context.Context, sql string, parameters []any, visit func(values)) error {
	// This mode prepares nothing, and returns text.
	rows, _ := s.conn.Query(ctx, sql, append([]any{pgx.QueryExecModeExec}, parameters...)...) // Err returns the error.
	defer rows.Close()
	for rows.Next() {
		visit(rows.RawValues())
	}
	if err := rows.Err(); err != nil {
		return fmt.Errorf("on the %s: %w", s.role, err)
	}
	return nil
}

func (v values) clone() values {
	clone := make(values, len(v))
	for i, value := range v {
		if value != nil {
			clone[i] = append([]byte{}, value...)
		}
	}
	return clone
}

func list(attributes []*attribute, term func(int, *attribute) string) string {
	terms := make([]string, len(attributes))
	for i, a := range attributes {
		terms[i] = term(i, a)
	}
	return strings.Join(terms, ", ")
}

func named(_ int, a *attribute) string {
	if a.absent {
		return "NULL::text"
	}
	return "t." + postgres.Identifier(a.Name)
}

// compared is the column as an operand. PostgreSQL finds no operator for a domain over an enum.
func compared(i int, a *attribute) string {
	if a.Domain {
		return named(i, a) + "::" + a.Base
	}
	return named(i, a)
}

// rowsIn is the FROM and WHERE for a range.
func (s *side) rowsIn(r keyRange) string {
	conditions := []string{s.counts}
	for operator, end := range map[string]values{">": r.after, "<=": r.through} {
		if end != nil {
			literals := list(s.key, func(i int, a *attribute) string { return postgres.Literal(string(end[i])) + "::" + a.Base })
			conditions = append(conditions, "("+list(s.key, compared)+") "+operator+" ("+literals+")")
		}
	}
	return " FROM " + s.from + " t WHERE " + strings.Join(conditions, " AND ")
}

// rowText goes through each type's output function, so a value has the same text in any type that holds it as it is.
func (s *side) rowText() string { return "ROW(" + list(s.columns, named) + `)::text COLLATE "C"` }

func (s *side) hash(text string) string { return fmt.Sprintf("hashtextextended(%s, %d)", text, s.seed) }

// bound returns the nth key above after, or nil if there are fewer.
func (s *side) bound(ctx context.Context, after values, n int) (key values, err error) {
	keys := list(s.key, named)
	sql := fmt.Sprintf("SELECT %s%s ORDER BY %s OFFSET %d LIMIT 1", keys, s.rowsIn(keyRange{after: after}), keys, n-1)
	err = s.query(ctx, sql, nil, func(row values) { key = row.clone() })
	return key, err
}

// digest stands for all the rows of a range, in whatever order.
type digest struct {
	rows int64
	sum  string
}

func (s *side) digest(ctx context.Context, r keyRange) (d digest, err error) {
	err = s.query(ctx, "SELECT count(*), sum("+s.hash(s.rowText())+")"+s.rowsIn(r), nil, func(row values) {
		d = digest{number(row[0]), string(row[1])}
	})
	return d, err
}

// number reads an integer that the server has printed. NULL is zero.
func number(text []byte) int64 {
	n, _ := strconv.ParseInt(string(text), 10, 64)
	return n
}

// entry is a row in short.
type entry struct {
	key        values
	hash, size int64
}

// entries returns the first n rows of a range.
func (s *side) entries(ctx context.Context, r keyRange, n int) (entries []entry, err error) {
	keys := list(s.key, named)
	sql := fmt.Sprintf("SELECT %s, octet_length(r), %s FROM (SELECT %s, %s%s ORDER BY %s LIMIT %d) s (r, %[2]s)",
		s.hash("r"), list(s.key, func(i int, _ *attribute) string { return "k" + strconv.Itoa(i) }), s.rowText(), keys, s.rowsIn(r), keys, n)
	err = s.query(ctx, sql, nil, func(row values) {
		entries = append(entries, entry{row[2:].clone(), number(row[0]), number(row[1])})
	})
	return entries, err
}

// fetch returns the marks and then the columns of the row that has each key, or nil where there is none.
func (s *side) fetch(ctx context.Context, keys []values, condition string, columns []*attribute) ([]values, error) {
	selected := strings.TrimSuffix(strings.Join(s.marks, ", ")+", "+list(columns, named), ", ")
	var eachByIndex string // Without an index, one pass over the table serves all the keys.
	if slices.ContainsFunc(s.key, func(a *attribute) bool { return a.Indexed }) {
		eachByIndex = " OFFSET 0"
	}
	sql := fmt.Sprintf("SELECT s.n, found.* FROM %s, LATERAL (SELECT %s FROM %s t WHERE %s AND %s%s) found",
		unnest(len(s.key)), selected, s.from, s.matches(), condition, eachByIndex)
	found := make([]values, len(keys))
	visit := func(row values) { found[number(row[0])-1] = row[1:].clone() }
	err := s.query(ctx, sql, arrays(keys, len(s.key)), visit)
	if !refusedValue(err) || s.conn.PgConn().TxStatus() != 'I' {
		return found, err
	}
	// A key from the other side may be none in this side's type, and then no row has it.
	if keys, err = s.normalizeKeys(ctx, keys); err != nil {
		return nil, err
	}
	return found, s.query(ctx, sql, arrays(keys, len(s.key)), visit)
}

// unnest makes a table s of n arrays, with columns c0, c1 and so on, and the row's number as n.
func unnest(n int) string {
	parameters, names := make([]string, n), make([]string, n)
	for i := range n {
		parameters[i], names[i] = fmt.Sprintf("$%d::text[]", i+1), fmt.Sprintf("c%d", i)
	}
	return "unnest(" + strings.Join(parameters, ", ") + ") WITH ORDINALITY s (" + strings.Join(names, ", ") + ", n)"
}

// arrays turns rows into the parameters of unnest.
func arrays(rows []values, columns int) []any {
	parameters := make([]any, columns)
	for c := range columns {
		array := make([]*string, len(rows))
		for i, row := range rows {
			if row[c] != nil {
				array[i] = new(string(row[c]))
			}
		}
		parameters[c] = array
	}
	return parameters
}

// matches is the condition that t has the key in the first columns of s.
func (s *side) matches() string {
	return "(" + list(s.key, compared) + ") = (" + list(s.key, func(i int, a *attribute) string { return a.lookedUp("s.c" + strconv.Itoa(i)) }) + ")"
}

// refusedValue reports whether a type did not take a value.
func refusedValue(err error) bool { return strings.HasPrefix(postgres.Code(err), "22") }

// normalize returns the text that each value has once it is in a column, and nil for one that the column refuses.
func (s *side) normalize(ctx context.Context, a *attribute, texts values) (values, error) {
	rows := make([]values, len(texts))
	for i := range texts {
		rows[i] = texts[i : i+1]
	}
	normal := make(values, len(texts))
	err := s.query(ctx, "SELECT n, "+a.lookedUp("c0")+" FROM "+unnest(1), arrays(rows, 1), func(row values) {
		normal[number(row[0])-1] = row[1:].clone()[0]
	})
	switch {
	case !refusedValue(err) || s.conn.PgConn().TxStatus() != 'I':
		return normal, err
	case len(texts) == 1:
		return values{nil}, nil
	}
	first, err := s.normalize(ctx, a, texts[:len(texts)/2])
	if err != nil {
		return nil, err
	}
	second, err := s.normalize(ctx, a, texts[len(texts)/2:])
	return append(first, second...), err
}

func (s *side) normalizeKeys(ctx context.Context, keys []values) ([]values, error) {
	normal := make([]values, len(keys))
	for c, a := range s.key {
		texts := make(values, len(keys))
		for i, key := range keys {
			texts[i] = key[c]
		}
		texts, err := s.normalize(ctx, a, texts)
		if err != nil {
			return nil, err
		}
		for i := range keys {
			normal[i] = append(normal[i], texts[i])
		}
	}
	return normal, nil
}

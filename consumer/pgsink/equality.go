package pgsink

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

// keyEquality describes a key that the target may hold equal for records whose keys differ: a citext 'A' and 'a',
// or a configured key that leaves out part of the record key. Each such record key is a spelling of the target's key.
type keyEquality struct {
	// columns tell spellings apart. The key's own columns come first, and then the rest of the record key.
	columns   []spellingColumn
	spelledBy []planColumn // the same columns
	// scattered is set if the spellings of one key may be in different partitions.
	scattered bool
	// mayCoexist is set unless the source is known to allow only one live spelling of a key.
	mayCoexist bool
}

type spellingColumn struct {
	planColumn
	target *relationColumn
	// canonical is a format for an SQL expression. Values of one record key give the same text in that expression.
	canonical string
}

// spell returns the SQL for the spelling of a value.
func (c *spellingColumn) spell(value string) string {
	return "pg_catalog.concat(" + fmt.Sprintf(c.canonical, value+"::"+c.target.Type) + ")"
}

// The canonical forms. A record key loses a number's scale and an interval's division into days and hours,
// unless its field is a string.
const (
	asPrinted         = "%s"
	canonicalNumber   = "pg_catalog.trim_scale(%s)"
	canonicalInterval = "pg_catalog.date_trunc('month', %[1]s) + " +
		"pg_catalog.justify_hours(%[1]s - pg_catalog.date_trunc('month', %[1]s))"
)

// exactTypes are those whose equal values are identical, given a deterministic collation.
var exactTypes = []string{
	"smallint", "integer", "bigint", "oid", "boolean", "uuid", "bytea", "text", "character varying", "name", "money",
	"date", "time without time zone", "time with time zone", "timestamp without time zone", "timestamp with time zone",
	"inet", "cidr", "macaddr", "macaddr8", "bit", "bit varying", "pg_lsn",
}

// comparesExactly reports whether the target column holds two of the source's values equal only if they are identical.
func comparesExactly(source string, target *relationColumn) bool {
	from, _ := parseType(source)
	to, _ := parseType(target.Type)
	switch {
	case target.Nondeterministic != "":
		return false
	case to.base == "numeric":
		return integerDigits[from.base] > 0 || from.base == to.base && from.modifiers != nil && to.modifiers != nil
	case to.base == "character":
		return from.base == to.base && from.modifiers != nil
	default:
		return target.Enum || slices.Contains(exactTypes, to.base)
	}
}

// canonicalForm returns the form of a column that has one text for each value of its field in the record key.
func canonicalForm(field *envelope.Schema, target *relationColumn) string {
	for field != nil && field.Type == envelope.Array {
		field = field.Items
	}
	t, _ := parseType(target.Type)
	form := map[string]string{"numeric": canonicalNumber, "interval": canonicalInterval}[t.base]
	switch {
	case form == "" || field == nil || field.Type == envelope.String:
		return asPrinted
	case t.array:
		return "ARRAY(SELECT " + fmt.Sprintf(form, "element") + " FROM pg_catalog.unnest(%s) element)"
	default:
		return form
	}
}

// planEquality sets p.equality, unless the target tells keys apart just as Kafka does.
func (f *fitting) planEquality(p *plan) error {
	if f.t.Write != config.WriteUpsert {
		return nil
	}
	equality, exact := &keyEquality{}, true
	for _, c := range p.key {
		source, column := f.columns[c.index], f.spellingColumn(c)
		if err := f.refuseMerging(source, column.target); err != nil {
			return err
		}
		equality.columns = append(equality.columns, column)
		if comparesExactly(f.source[c.index].declared, column.target) {
			continue
		}
		exact = false
		if column.canonical != canonicalNumber {
			equality.scattered = true
			equality.mayCoexist = equality.mayCoexist || !comparesAlike(source, column.target)
		}
	}
	for _, c := range p.columns {
		if slices.Contains(f.recordKey, c.source) && !slices.Contains(f.key, c.source) {
			equality.columns = append(equality.columns, f.spellingColumn(c))
			exact, equality.scattered, equality.mayCoexist = false, true, true
		}
	}
	if exact {
		return nil
	}
	p.equality = equality
	for _, c := range equality.columns {
		equality.spelledBy = append(equality.spelledBy, c.planColumn)
		p.keySQL += c.spell(c.name)
	}
	return nil
}

func (f *fitting) spellingColumn(c planColumn) spellingColumn {
	target := f.relation.find(func(have relationColumn) bool { return postgres.Identifier(have.Name) == c.name })
	field := f.columns[c.index].Schema
	if field == nil {
		field = schemaOf(target.Type, f.cfg.Values)
	}
	return spellingColumn{planColumn: c, target: target, canonical: canonicalForm(field, target)}
}

// comparesAlike reports whether the source is known to hold equal what the target does.
func comparesAlike(source envelope.Column, target *relationColumn) bool {
	if target.Nondeterministic != "" {
		return source.Deterministic != nil && !*source.Deterministic
	}
	from, known := parseType(source.Type)
	to, _ := parseType(target.Type)
	return known && (from.base == to.base || from.base == target.TypeName)
}

// refuseMerging returns a mismatch if the source tells strings apart that the target would put in one row.
// The source's latest schema decides: a migration may have given it the target's type since this event.
func (f *fitting) refuseMerging(source envelope.Column, target *relationColumn) error {
	if latest := f.t.latest; latest != nil {
		at := slices.IndexFunc(latest.Columns, func(c envelope.Column) bool { return c.Name == source.Name })
		if at >= 0 {
			source = latest.Columns[at]
		}
	}
	from, _ := parseType(source.Type)
	to, _ := parseType(target.Type)
	if f.cfg.AllowConstraints || !from.isText() || target.Enum {
		return nil
	}
	has := "type " + target.Type
	if to.isText() {
		if target.Nondeterministic == "" || source.Deterministic == nil || !*source.Deterministic {
			return nil
		}
		has = "the nondeterministic collation " + target.Nondeterministic
	}
	name := postgres.Identifier(target.Name)
	return &misfit{
		table: f.t,
		problem: fmt.Sprintf("its key column %s has %s, which holds keys equal that are different rows at the source, "+
			"where the column is %s (if no such keys can occur, set target.constraints=allow)", target.Name, has, source.Type),
		sql: fmt.Sprintf(`ALTER TABLE %s ALTER COLUMN %s TYPE %s COLLATE "default";`, f.t.target, name, source.Type),
	}
}

// matchKey returns the condition that t has the key in the columns of s from the given one on.
func (p *plan) matchKey(from int) string {
	terms := make([]string, len(p.key))
	for i, c := range p.key {
		equals := "="
		if p.equality != nil {
			equals = cmp.Or(p.equality.columns[i].target.Equals, equals)
		}
		terms[i] = "t." + c.name + " " + equals + " s.c" + strconv.Itoa(from+i)
	}
	return strings.Join(terms, " AND ")
}

// scattered reports whether the events of one row on the target may be in different partitions. The plan may be nil.
func (p *plan) scattered() bool { return p != nil && p.equality != nil && p.equality.scattered }

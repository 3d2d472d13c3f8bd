package inspect

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
)

type named struct {
	Schema, Name string
	// Kind is empty for a table that can be captured.
	Kind    string
	Columns []string
}

const namesQuery = `
	SELECT nspname, relname, CASE relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' WHEN 'f' THEN 'foreign table' ELSE '' END,
		CASE WHEN $1 THEN ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) END
	FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
	WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't' AND c.oid >= 16384
	ORDER BY nspname, relname`

// filters finds the patterns that match nothing.
func (i *inspection) filters(ctx context.Context) error {
	capture, hiding := &i.Config.Capture, i.Config.Values.Hiding
	withColumns := len(capture.Columns.Include)+len(capture.Columns.Exclude)+len(hiding) > 0
	rows, _ := i.Conn.Query(ctx, namesQuery, withColumns) // CollectRows returns the error
	all, err := pgx.CollectRows(rows, pgx.RowToStructByPos[named])
	if err != nil {
		return fmt.Errorf("listing the tables: %w", err)
	}
	schemas, tables, columns := names{noun: "schema that has tables"}, names{noun: "table"}, names{noun: "column"}
	others := map[string]string{}
	for _, r := range all {
		name := r.Schema + "." + r.Name
		if r.Kind != "" {
			others[strings.ToLower(name)] = r.Kind
			continue
		}
		captured, err := capture.Table(r.Schema, r.Name)
		if err != nil {
			return err
		}
		schemas.add(r.Schema, captured)
		tables.add(name, captured)
		for _, column := range r.Columns {
			hidden, err := i.Config.Hides(r.Schema, r.Name, column)
			if err != nil {
				return err
			}
			columns.add(name+"."+column, captured && !hidden)
		}
	}
	schemas.all = slices.Compact(schemas.all)
	lists := []patternList{
		{"schema.include.list", capture.Schemas.Include, schemas, false},
		{"schema.exclude.list", capture.Schemas.Exclude, schemas, true},
		{"table.include.list", capture.Tables.Include, tables, false},
		{"table.exclude.list", capture.Tables.Exclude, tables, true},
		{"snapshot.include.collection.list", i.Config.Snapshot.Tables, tables, false},
		{"column.include.list", capture.Columns.Include, columns, false},
		{"column.exclude.list", capture.Columns.Exclude, columns, true},
	}
	for _, property := range slices.Sorted(maps.Keys(hiding)) {
		lists = append(lists, patternList{property, hiding[property], columns, true})
	}
	for _, list := range lists {
		if err := i.unmatched(list, others); err != nil {
			return err
		}
	}
	return nil
}

// names are the schemas, the tables or the columns of the database.
type names struct {
	noun string
	// published holds those of all whose data reaches Kafka in the clear.
	all, published []string
}

func (n *names) add(name string, published bool) {
	n.all = append(n.all, name)
	if published {
		n.published = append(n.published, name)
	}
}

type patternList struct {
	property string
	patterns config.Patterns
	names    names
	// hides is set if what the patterns match is kept from Kafka.
	hides bool
}

// unmatched reports the patterns that match nothing. One that was plainly meant to hide something is an error.
// Any other may be for a name that is yet to be created.
func (i *inspection) unmatched(list patternList, others map[string]string) error {
	for _, pattern := range list.patterns {
		matched, err := matchesAny(pattern, list.names.all)
		if err != nil {
			return err
		} else if matched {
			continue
		}
		f := finding.Finding{
			Severity: finding.Warning, Check: finding.Filters, Property: list.property,
			Problem: fmt.Sprintf("%s in %s matches no %s", pattern, list.property, list.names.noun),
			Cure:    suggest(pattern.String(), list.names.all, others),
		}
		if at := slices.IndexFunc(list.names.published, pattern.NearMiss); list.hides && at >= 0 {
			f.Severity = finding.Error
			f.Problem = fmt.Sprintf("%s in %s matches nothing, so %s would be published",
				pattern, list.property, list.names.published[at])
		}
		i.found.Add(f)
	}
	return nil
}

func matchesAny(pattern *config.Pattern, names []string) (bool, error) {
	// Most patterns are a plain name, and a long list of those would be matched against each other's tables.
	plain := unescaped(pattern.String())
	if at := slices.Index(names, plain); at >= 0 {
		if ok, err := pattern.Match(names[at]); ok || err != nil {
			return ok, err
		}
	}
	for _, name := range names {
		if ok, err := pattern.Match(name); ok || err != nil {
			return ok, err
		}
	}
	return false, nil
}

var unescaped = strings.NewReplacer(`\`, "", "^", "", "$", "", `"`, "").Replace

// suggest says what a pattern that matches none of the names may have been meant for.
func suggest(pattern string, names []string, kinds map[string]string) string {
	plain := strings.ToLower(unescaped(pattern))
	if kind := kinds[plain]; kind != "" {
		return "that is a " + kind + ", and PostgreSQL logs the changes of tables only; capture those behind it"
	}
	if len(names) == 0 {
		return "the database has no tables; check database.dbname"
	}
	glob := strings.Contains(strings.ReplaceAll(pattern, ".*", ""), "*") || strings.Contains(pattern, "%")
	best, least, partly := "", len(plain)+1<<16, false
	for _, name := range names {
		// A name may lack its schema, or a column's its table too.
		for rest, whole, more := strings.ToLower(name), true, true; more; whole = false {
			if distance := levenshtein.ComputeDistance(plain, rest); distance < least {
				best, least, partly = name, distance, !whole
			}
			_, rest, more = strings.Cut(rest, ".")
		}
	}
	switch cure := "the nearest is " + best; {
	case glob:
		return cure + `; a pattern is a regular expression, in which "any text" is written .*`
	case partly:
		return cure + "; a pattern must match the whole name, with its schema"
	case strings.Contains(pattern, `\\`):
		return cure + "; a backslash is doubled only in JSON, properties files and double quotes"
	default:
		return cure
	}
}

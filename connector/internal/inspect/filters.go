package inspect

import (
	"context"
	"fmt"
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
	capture := &i.Config.Capture
	withColumns := len(capture.Columns.Include)+len(capture.Columns.Exclude) > 0
	rows, _ := i.Conn.Query(ctx, namesQuery, withColumns) // CollectRows returns the error
	all, err := pgx.CollectRows(rows, pgx.RowToStructByPos[named])
	if err != nil {
		return fmt.Errorf("listing the tables: %w", err)
	}
	var schemas, tables, columns []string
	others := map[string]string{}
	for _, r := range all {
		name := r.Schema + "." + r.Name
		if r.Kind != "" {
			others[strings.ToLower(name)] = r.Kind
			continue
		}
		schemas, tables = append(schemas, r.Schema), append(tables, name)
		for _, column := range r.Columns {
			columns = append(columns, name+"."+column)
		}
	}
	for _, list := range []struct {
		property, noun string
		patterns       config.Patterns
		names          []string
	}{
		{"schema.include.list", "schema that has tables", capture.Schemas.Include, slices.Compact(schemas)},
		{"table.include.list", "table", capture.Tables.Include, tables},
		{"snapshot.include.collection.list", "table", i.Config.Snapshot.Tables, tables},
		{"column.include.list", "column", capture.Columns.Include, columns},
		{"column.exclude.list", "column", capture.Columns.Exclude, columns},
	} {
		for _, pattern := range list.patterns {
			if matched, err := matchesAny(pattern, list.names); err != nil {
				return err
			} else if !matched {
				i.found.Add(finding.Finding{
					Severity: finding.Warning, Check: finding.Filters, Property: list.property,
					Problem: fmt.Sprintf("%s in %s matches no %s", pattern, list.property, list.noun), Cure: suggest(pattern.String(), list.names, others),
				})
			}
		}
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

package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/emit"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
	"github.com/walpost/walpost/internal/postgres"
)

const (
	// sampleRows is how many of a table's rows are measured, and sampleTime how long all tables get for that.
	sampleRows = 20_000
	sampleTime = 3 * time.Second
)

// toastQuery returns, for each table that can hold a value out of line, whether it does, and the columns that may be large.
const toastQuery = `
	SELECT t.oid, coalesce(bool_or(pg_relation_size(c.reltoastrelid) > 0), false),
		ARRAY(SELECT attname::text FROM pg_attribute
			WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped AND attstorage IN ('x', 'e') AND (atttypmod < 0 OR atttypmod > 500) ORDER BY attnum)
	FROM unnest($1::oid[]) t (oid) LEFT JOIN LATERAL pg_partition_tree(t.oid) p ON true
	JOIN pg_class c ON c.oid = coalesce(p.relid, t.oid) AND c.reltoastrelid <> 0
	GROUP BY t.oid`

type toastFacts struct {
	OID     uint32
	Holds   bool
	Columns []string
}

// largeValues finds the values that an update may leave out of the log, and the rows that no record can hold.
func (i *inspection) largeValues(ctx context.Context, tables []*emit.Table) error {
	tables = slices.DeleteFunc(slices.Clone(tables), func(t *emit.Table) bool { return i.Config.Signals.IsTable(t.Schema, t.Name) })
	if len(tables) == 0 {
		return nil
	}
	oids := make([]uint32, len(tables))
	for at, t := range tables {
		oids[at] = t.OID
	}
	facts := map[uint32]toastFacts{}
	err := i.briefly(ctx, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, toastQuery, oids) // CollectRows returns the error
		all, err := pgx.CollectRows(rows, pgx.RowToStructByPos[toastFacts])
		for _, f := range all {
			facts[f.OID] = f
		}
		return err
	})
	deadline := time.Now().Add(sampleTime)
	for _, t := range tables {
		f, shape := facts[t.OID], t.Shape()
		f.Columns = slices.DeleteFunc(f.Columns, func(name string) bool {
			return !slices.ContainsFunc(shape.AllColumns(), func(c envelope.Column) bool { return c.Name == name })
		})
		if len(f.Columns) > 0 {
			i.unchangedValues(t, f)
		}
		if err == nil && len(f.Columns) > 0 && f.Holds && t.Described() && time.Now().Before(deadline) {
			err = i.largestRow(ctx, t, f.Columns)
		}
	}
	return err
}

func (i *inspection) unchangedValues(t *emit.Table, facts toastFacts) {
	cfg := i.Config
	if t.FullIdentity || len(t.Key) == 0 || cfg.Events.Skipped[envelope.OpUpdate] || cfg.Snapshot.Mode == config.SnapshotInitialOnly {
		return
	}
	f := finding.Finding{Severity: finding.Note, Check: finding.LargeValues, Property: "unavailable.value.handling.mode", Table: t.String()}
	const unlogged = "PostgreSQL does not log a large value that an update leaves unchanged, so "
	mode := cfg.Events.Unavailable
	if mode == config.UnavailableReselect || mode != config.UnavailablePlaceholder && t.Topic.Compacted {
		f.Problem = unlogged + "walpost reads it from the table, where it may be newer than its event"
		f.Cure = "for exact values and no such reads, at the price of more WAL, have the table's owner run"
	} else {
		f.Problem = unlogged + "consumers get a placeholder for it"
		f.Cure = "set unavailable.value.handling.mode=reselect or, at the price of more WAL, have the table's owner run"
		if facts.Holds && t.Topic.Compacted {
			f.Severity, f.Problem = finding.Warning, f.Problem+", and compaction then removes the value itself"
		}
	}
	if !t.Partitioned {
		f.SQL = []string{fullIdentity(t.Table)}
	} else {
		f.Cure += " ALTER TABLE … REPLICA IDENTITY FULL on it and on each partition"
	}
	for _, f.Column = range facts.Columns {
		i.found.Add(f)
	}
}

// largestRow measures some rows, and unpacks only those values that could matter.
func (i *inspection) largestRow(ctx context.Context, t *emit.Table, columns []string) error {
	const bestCompression = 256
	var terms []string
	for _, c := range t.Columns {
		if shortened, err := i.shortened(t.String() + "." + c.Name); err != nil {
			return err
		} else if !shortened && slices.Contains(columns, c.Name) {
			terms = append(terms, "coalesce("+sizeSQL(c, t.Topic.Limit/bestCompression)+", 0)::int8")
		}
	}
	if len(terms) == 0 {
		return nil
	}
	from := postgres.Identifier(t.Schema, t.Name)
	if t.RowFilter != "" {
		from += " WHERE " + t.RowFilter
	}
	var largest int
	err := i.briefly(ctx, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, fmt.Sprintf("SELECT coalesce(max(size), 0) FROM (SELECT %s AS size FROM %s LIMIT %d) s", strings.Join(terms, " + "), from, sampleRows)).Scan(&largest)
	})
	what := "a row"
	if t.FullIdentity && largest <= t.Topic.Limit && !i.Config.Events.Skipped[envelope.OpUpdate] {
		what, largest = "an update, with its old and new row,", 2*largest
	}
	if largest > t.Topic.Limit {
		i.found.Add(finding.Finding{
			Severity: finding.Warning, Check: finding.LargeValues, Table: t.String(), Topic: t.Topic.Name,
			Problem: fmt.Sprintf("%s takes about %d bytes, and topic %s takes records of up to %d, so it cannot be published", what, largest, t.Topic.Name, t.Topic.Limit),
			Cure: fmt.Sprintf("set max.message.bytes=%d on the topic (topic.creation.default.max.message.bytes, if it is yet to be created), "+
				"or leave the column out with column.exclude.list", (2*largest>>20+1)<<20),
		})
	}
	return err
}

func sizeSQL(c catalog.Column, small int) string {
	name := postgres.Identifier(c.Name)
	switch c.Type.Name {
	case "text", "varchar":
		return "octet_length(" + name + ")"
	case "bytea":
		return "octet_length(" + name + ")::int8 * 4 / 3"
	default:
		return fmt.Sprintf("CASE WHEN pg_column_size(%[1]s) > %[2]d THEN octet_length(%[1]s::text) ELSE pg_column_size(%[1]s) END", name, small)
	}
}

// shortened reports whether a column's values are masked, hashed or cut.
func (i *inspection) shortened(column string) (bool, error) {
	values := &i.Config.Values
	var matchers []config.Matcher
	for _, rule := range slices.Concat(values.Masks, values.Truncations) {
		matchers = append(matchers, rule.Columns)
	}
	for _, rule := range values.Hashes {
		matchers = append(matchers, rule.Columns)
	}
	for _, matches := range matchers {
		if ok, err := matches(column); ok || err != nil {
			return ok, err
		}
	}
	return false, nil
}

// briefly runs queries that lock tables. It gives up, which is no error, on one that must wait, is slow or is not allowed.
func (i *inspection) briefly(ctx context.Context, run func(pgx.Tx) error) error {
	const begin = "BEGIN READ ONLY; SET LOCAL lock_timeout = '200ms'; SET LOCAL statement_timeout = '2s'"
	err := pgx.BeginTxFunc(ctx, i.Conn, pgx.TxOptions{BeginQuery: begin}, run)
	if err == nil || postgres.Refused(err) && ctx.Err() == nil {
		return nil
	}
	return fmt.Errorf("measuring large values: %w", err)
}

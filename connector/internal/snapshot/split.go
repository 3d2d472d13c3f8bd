package snapshot

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/offsets"
)

const (
	// partBytes is how much of a table one COPY reads, and so about what a crash repeats for each thread,
	// unless that makes more than maxParts.
	partBytes = 4 << 20
	maxParts  = 4096
	// samplePages is how many pages are sampled for each part.
	samplePages = 8
	// A table that has had to start over spoolAfter times is spooled, unless it is larger than spoolBytes: the spool
	// takes room on the source's disk.
	spoolAfter = 2
	spoolBytes = 1 << 30
)

// part is what one COPY reads.
type part struct {
	condition string
	// keys is the same as a range, if the job has a key.
	keys offsets.Range
	// promised is set while a row is known to be on its way: the one that was sampled as its upper bound.
	promised bool
	// read is set once all its rows have come, and done once they are all published.
	read, done bool
}

// split divides what is left of a table.
func (j *job) split(ctx context.Context, conn *pgx.Conn, resumable bool) error {
	defer func() { j.unread = len(j.parts) }()
	// A user's SELECT may have an order or a limit, and a ctid means nothing in another snapshot.
	// So only a range of the same key as before can be resumed.
	sameKey := resumable && j.progress.Key == j.key.String()
	if !sameKey || len(j.progress.Left) == 0 {
		// The rows of the earlier attempt may be replaced neither by the new rows nor by the stream.
		j.progress.Floor = j.progress.Floor || !sameKey && j.progress.Since != nil
		j.progress.Left, j.progress.Since, j.progress.Cut, j.progress.Rows = nil, nil, nil, 0
	}
	size := `
		SELECT coalesce(sum(pg_table_size(oid)), 0)::int8, coalesce(sum(pg_relation_size(oid)), 0)::int8 / current_setting('block_size')::int
		FROM pg_class WHERE ` + query.InTree("oid")
	var bytes, pages int64
	if err := conn.QueryRow(ctx, size, j.source.OID).Scan(&bytes, &pages); err != nil {
		return err
	}
	j.spooled = !resumable && j.progress.Losses >= spoolAfter && bytes <= spoolBytes
	if j.query != "" || j.spooled {
		j.parts = []part{{}}
		return nil
	}
	count := max(min(bytes/partBytes, maxParts, pages), 1)
	if j.key == nil {
		j.parts = byPages(pages, count)
		return nil
	}
	j.progress.Key = j.key.String()
	left := j.progress.Left
	if left == nil {
		left = []offsets.Range{{}}
	}
	for _, within := range left {
		bounds, err := j.bounds(ctx, conn, within, pages, count)
		if err != nil {
			return err
		}
		for i, bound := range append(bounds, within.Through) {
			keys := offsets.Range{After: within.After, Through: bound}
			j.parts = append(j.parts, part{condition: j.key.Within(keys), keys: keys, promised: i < len(bounds) && j.source.RowFilter == "" && !slices.Equal(bound, within.After)})
			within.After = bound
		}
	}
	return nil
}

// bounds returns, in order, those of the keys that cut the table into count parts that lie within a range.
// They come from a sample, which may make the parts uneven but never wrong.
func (j *job) bounds(ctx context.Context, conn *pgx.Conn, within offsets.Range, pages, count int64) ([]offsets.Key, error) {
	if count == 1 {
		return nil, nil
	}
	sql := fmt.Sprintf(`SELECT DISTINCT ON (walpost_part) %[1]s
		FROM (SELECT %[1]s, ntile(%[2]d) OVER (ORDER BY %[1]s) AS walpost_part FROM %[3]s TABLESAMPLE SYSTEM (%[4]g)) AS sample
		%[5]s ORDER BY walpost_part, %[1]s`,
		j.key.List(""), count, j.sql.From, min(100, 100*samplePages*float64(count)/float64(pages)), query.Where("walpost_part > 1", j.key.Within(within)))
	result := conn.PgConn().ExecParams(ctx, sql, nil, nil, nil, nil).Read()
	bounds := make([]offsets.Key, len(result.Rows))
	for i, row := range result.Rows {
		bounds[i] = query.Bound(row)
	}
	return bounds, result.Err
}

// byPages cuts a table without a key. The first and last parts are open, so the count of pages need not be right.
func byPages(pages, count int64) []part {
	parts := make([]part, count)
	for i := range count {
		var conditions []string
		if i > 0 {
			conditions = append(conditions, fmt.Sprintf("ctid >= '(%d,0)'", pages*i/count))
		}
		if i < count-1 {
			conditions = append(conditions, fmt.Sprintf("ctid < '(%d,0)'", pages*(i+1)/count))
		}
		parts[i].condition = strings.Join(conditions, " AND ")
	}
	return parts
}

// unfinished returns the ranges of the parts that are not done, with neighbours joined.
func unfinished(parts []part) []offsets.Range {
	var left []offsets.Range
	for _, p := range parts {
		switch last := len(left) - 1; {
		case p.done:
		case last >= 0 && slices.Equal(left[last].Through, p.keys.After):
			left[last].Through = p.keys.Through
		default:
			left = append(left, p.keys)
		}
	}
	return left
}

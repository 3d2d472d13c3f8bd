package backfill

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

var (
	errAltered = errors.New("it is being altered again and again")
	errGaveWay = errors.New("a statement was waiting for its table")
	errNoKey   = errors.New("it has no key to read it by; name a unique NOT NULL column as surrogate-key, or ask for a blocking snapshot")
)

// layout is how a table is read for as long as its definition stays the same. It does not change once made.
type layout struct {
	source      *catalog.Table
	sql         *query.Table
	fingerprint string
	// key is what chunks go by. Unique is set if the database vouches that no two rows share it.
	key    *query.Key
	unique bool
	// selection is the SELECT for all the rows that are asked for, and filtered is set if a user wrote part of it.
	selection string
	filtered  bool
}

// describe locks the table first, so that all its findings are of one definition.
func (r *reader) describe(ctx context.Context, req *request) (*layout, error) {
	oid := req.table.OID
	named, err := query.Describe(ctx, r.conn, oid)
	if err != nil {
		return nil, err
	}
	if _, err := r.conn.Exec(ctx, named.Lock()); postgres.Code(err) == postgres.UndefinedTable {
		return nil, errAltered
	} else if err != nil {
		return nil, err
	}
	l := &layout{filtered: req.backfill.Filter != ""}
	if l.sql, err = query.Describe(ctx, r.conn, oid); err != nil {
		return nil, err
	}
	if l.source, err = r.catalog.Current(ctx, r.conn, oid); err != nil {
		return nil, err
	} else if l.source.String() != req.table.String() {
		return nil, fmt.Errorf("%w under that name: it is now %s", catalog.ErrNoTable, l.source)
	}
	if err := r.conn.QueryRow(ctx, l.fingerprintSQL()).Scan(&l.fingerprint); err != nil {
		return nil, err
	}
	if err := l.chooseKey(r.cfg, req.backfill.Surrogate); err != nil {
		return nil, err
	}
	columns, err := query.Columns(l.source, &r.cfg.Capture, l.key.Indexes, nil)
	if err != nil {
		return nil, err
	}
	l.selection = "SELECT " + columns + " FROM " + l.sql.From + query.Where(l.source.RowFilter, req.backfill.Filter)
	if l.filtered {
		// What parses both with and without brackets around it is one condition, and cannot reach out of them.
		if _, err := r.conn.Exec(ctx, query.SearchPath(l.key, true)); err != nil {
			return nil, err
		}
		if _, err := r.conn.PgConn().Prepare(ctx, "", "SELECT FROM "+l.sql.From+" WHERE "+req.backfill.Filter, nil); err != nil {
			return nil, fmt.Errorf("its filter: %w", err)
		}
	}
	return l, nil
}

// fingerprintSQL asks for a text that changes with the table's name, columns, indexes and place in a publication.
func (l *layout) fingerprintSQL() string {
	return fmt.Sprintf(`SELECT concat_ws(' ', to_regclass(%[2]s)::oid,
		ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = %[1]d ORDER BY attnum),
		ARRAY(SELECT xmin FROM pg_index WHERE indrelid = %[1]d ORDER BY indexrelid),
		ARRAY(SELECT xmin FROM pg_publication_rel WHERE prrelid = %[1]d ORDER BY oid))`, l.source.OID, postgres.Literal(l.sql.Name))
}

// chooseKey follows a surrogate by the row key, so that no row is lost among equal values at the end of a chunk.
func (l *layout) chooseKey(cfg *config.Source, surrogate string) error {
	columns := identity(l.source, surrogate)
	if l.unique = len(l.source.RowKey) > 0; surrogate != "" {
		first := columnNamed(l.source, surrogate)
		if first < 0 {
			return fmt.Errorf("it has no published column %s to use as surrogate-key", postgres.Identifier(surrogate))
		}
		if hidden, err := l.source.Hides(cfg, first); err != nil {
			return err
		} else if hidden && !cfg.Values.PublishHiddenKeys {
			return fmt.Errorf("its surrogate-key %s is excluded, masked or truncated, and a backfill's progress is stored "+
				"as values of that column; name another column", postgres.Identifier(surrogate))
		}
		columns = append([]int{first}, slices.DeleteFunc(slices.Clone(l.source.RowKey), func(c int) bool { return c == first })...)
	}
	if len(columns) == 0 {
		return errNoKey
	}
	var err error
	if l.key, err = l.sql.Key(l.source, columns); err != nil {
		return err
	}
	if name, ok := l.key.Nullable(); ok {
		return fmt.Errorf("column %s may be NULL, and rows where it is would be missed; make it NOT NULL, name another as surrogate-key, "+
			"or ask for a blocking snapshot", name)
	}
	return nil
}

// identity returns the columns by which a streamed change is matched with a row of a chunk.
func identity(table *catalog.Table, surrogate string) []int {
	switch c := columnNamed(table, surrogate); {
	case len(table.RowKey) > 0:
		return table.RowKey
	case c >= 0 && (len(table.Key) == 0 || table.Columns[c].Identity):
		return []int{c}
	default:
		return table.Key
	}
}

// columnNamed takes a name with or without double quotes. It returns -1 if there is no such column.
func columnNamed(table *catalog.Table, name string) int {
	return slices.IndexFunc(table.Columns, func(c catalog.Column) bool { return c.Name == name || postgres.Identifier(c.Name) == name })
}

// appendIdentity appends bytes that are the same just for rows that have the same text in columns.
func appendIdentity(dst []byte, row tuple.Row, columns []int) []byte {
	for _, c := range columns {
		dst = append(binary.AppendUvarint(append(dst, byte(row[c].Kind)), uint64(len(row[c].Text))), row[c].Text...)
	}
	return dst
}

// alike reports whether the rows of two descriptions of a table can be mixed.
func alike(a, b *catalog.Table, surrogate string) bool {
	return a == b || slices.Equal(identity(a, surrogate), identity(b, surrogate)) &&
		slices.EqualFunc(a.Columns, b.Columns, func(a, b catalog.Column) bool {
			return a.Name == b.Name && a.TypeOID == b.TypeOID && a.TypeMod == b.TypeMod
		})
}

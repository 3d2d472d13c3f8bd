package sweep

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/connector/internal/tuple"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/retry"
	"github.com/walpost/walpost/offsets"
)

// source asks the database about stale keys. The encoders need the text that PostgreSQL prints for a key's values,
// and a key that has moved must be told from a key that is gone.
type source struct {
	conn  *pgx.Conn
	table *catalog.Table
	key   *query.Key
	// rows is nil if the table is not to be searched: it is gone, it has no index on the key, or the role may not
	// read it.
	rows *query.Table
	// divided is set if another connector may publish the rows that the row filter leaves out. The keys of those
	// rows must stay.
	divided bool
}

// describeSource returns nil if the table is gone, has another name, or has no key. A partition that was dropped has
// the columns of its parent.
func describeSource(
	ctx context.Context, conn *pgx.Conn, tables *catalog.Catalog, stored *offsets.Table,
) (*source, error) {
	oid := cmp.Or(stored.OID, stored.Parent)
	table, err := tables.Current(ctx, conn, oid)
	var rows *query.Table
	if err == nil {
		rows, err = query.Describe(ctx, conn, oid)
	}
	switch {
	case errors.Is(err, catalog.ErrNoTable):
		return nil, nil
	case err != nil:
		return nil, err
	case len(table.Key) == 0, stored.OID != 0 && table.String() != stored.String():
		return nil, nil
	}
	s := &source{conn: conn, table: table}
	if stored.OID == 0 {
		partition := *table
		partition.OID, partition.Schema, partition.Name = 0, stored.Schema, stored.Name
		s.table = &partition
	} else if table.KeyUnique {
		s.rows = rows
	}
	s.key, err = rows.Key(table, table.Key)
	return s, err
}

// lookup answers for each of keys. The answer has no values if the key's types no longer take the key.
func (s *source) lookup(ctx context.Context, keys [][]*string) ([]query.Found, error) {
	for backoff := (retry.Backoff{}); ; {
		found, err := s.ask(ctx, keys)
		code := postgres.Code(err)
		switch {
		case query.Denied(err) && s.rows != nil:
			s.rows = nil
		case code == postgres.LockNotAvailable && backoff.Wait(ctx):
		case strings.HasPrefix(code, dataException) && len(keys) == 1:
			return make([]query.Found, 1), nil
		case strings.HasPrefix(code, dataException):
			first, err := s.lookup(ctx, keys[:len(keys)/2])
			if err != nil {
				return nil, err
			}
			second, err := s.lookup(ctx, keys[len(keys)/2:])
			return slices.Concat(first, second), err
		default:
			return found, err
		}
	}
}

// dataException is the class of SQLSTATEs for a value that does not fit its type.
const dataException = "22"

// ask does not wait long for a lock, since it may hold the locks of other partitions meanwhile.
func (s *source) ask(ctx context.Context, keys [][]*string) ([]query.Found, error) {
	defer func() { _, _ = s.conn.Exec(ctx, "ROLLBACK") }() // If this fails, the connection is closed.
	begin := "BEGIN READ ONLY; SET LOCAL lock_timeout = '1s'; " + query.SearchPath(s.key, false)
	if _, err := s.conn.Exec(ctx, begin); err != nil {
		return nil, err
	}
	filter := s.table.RowFilter
	if s.divided {
		filter = ""
	}
	return s.key.Lookup(ctx, s.conn, s.rows, filter, keys)
}

// row returns a row of the table that has only the values of its key.
func (s *source) row(values tuple.Row) tuple.Row {
	row := slices.Repeat(tuple.Row{{Kind: tuple.Null}}, len(s.table.Columns))
	for i, column := range s.table.Key {
		row[column] = values[i]
	}
	return row
}

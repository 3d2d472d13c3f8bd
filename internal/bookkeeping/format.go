// Package bookkeeping says which format a sink's own tables on its target have. The sink and every command that
// reads those tables ask here first, so that none of them misreads what a newer release has stored.
package bookkeeping

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/postgres"
)

// Format is the version of the tables that a sink writes. Each format has all the columns of the formats before it.
const Format = 2

// ErrNewer is in the error for tables that a newer release has written.
var ErrNewer = errors.New("upgrade walpost")

// ReadFormat returns the format of the tables in a schema, which is named without quotes, or 0 if there are none.
func ReadFormat(ctx context.Context, conn *pgx.Conn, schema string) (format int, _ error) {
	var exists bool
	table := postgres.Identifier(schema, "format")
	err := conn.QueryRow(ctx, "SELECT pg_catalog.to_regclass($1) IS NOT NULL", table).Scan(&exists)
	if err == nil && exists {
		err = conn.QueryRow(ctx, "SELECT coalesce(max(version), 0) FROM "+table).Scan(&format)
	}
	if err != nil {
		return 0, fmt.Errorf("reading the format of the sink's tables in schema %s: %w", schema, err)
	}
	if format > Format {
		return format, fmt.Errorf("the sink's tables in schema %s have format %d, and this release knows %d; %w",
			schema, format, Format, ErrNewer)
	}
	return format, nil
}

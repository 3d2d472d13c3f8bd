package query

import (
	"fmt"
	"strings"

	"github.com/walpost/walpost/internal/postgres"
)

// Denied reports whether err means that the role may not read a table, or not all of its rows.
func Denied(err error) bool { return postgres.Code(err) == postgres.InsufficientPrivilege }

// Explain adds the cure to an error from reading a table, if it knows one.
func Explain(err error, schema, table string) error {
	switch {
	case !Denied(err):
		return err
	case strings.Contains(err.Error(), "row-level security"):
		return fmt.Errorf("%w. Its policies would hide rows; have an administrator run: ALTER ROLE <database.user> BYPASSRLS", err)
	default:
		return fmt.Errorf("%w. Have its owner run: GRANT SELECT ON %s TO <database.user>", err, postgres.Identifier(schema, table))
	}
}

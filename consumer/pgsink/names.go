package pgsink

import (
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
)

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

// columnName returns the name on the target for one at the source.
func columnName(cfg *config.Sink, name string) string {
	if cfg.FoldNames {
		return strings.ToLower(name)
	}
	return name
}

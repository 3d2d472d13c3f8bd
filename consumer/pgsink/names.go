package pgsink

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

var qualifiedName = regexp.MustCompile(`^(?:("(?:[^"]|"")+"|(?:\$\{[^}]*\}|[^".$]|\$[^{".])+\$?)\.)?("(?:[^"]|"")+"|[^"]+)$`)

// targetName returns the schema, which may be empty, and the name of a table's target.
func targetName(cfg *config.Sink, target string, source tableName, origin envelope.Origin) (schema, name string) {
	expand := strings.NewReplacer("${topic}", strings.ReplaceAll(source.topic, ".", "_"),
		"${source.schema}", source.schema, "${source.table}", source.name, "${source.name}", origin.Connector).Replace
	target = cmp.Or(target, cfg.NameFormat)
	// The name is split before it is filled in, so that a dot or a quote in the source's names stays text.
	parts := qualifiedName.FindStringSubmatch(target)
	if parts == nil {
		return "", target
	}
	part := func(text string) string {
		if len(text) > 1 && text[0] == '"' {
			return expand(strings.ReplaceAll(text[1:len(text)-1], `""`, `"`))
		}
		return columnName(cfg, expand(text))
	}
	return part(parts[1]), part(parts[2])
}

// columnName returns the name on the target for one at the source.
func columnName(cfg *config.Sink, name string) string {
	if cfg.FoldNames {
		return strings.ToLower(name)
	}
	return name
}

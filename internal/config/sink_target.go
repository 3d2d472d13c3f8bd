package config

import (
	"cmp"
	"regexp"
	"strings"
)

var targetParts = regexp.MustCompile(`^(?:("(?:[^"]|"")+"|(?:\$\{[^}]*\}|[^".$]|\$[^{".])+\$?)\.)?("(?:[^"]|"")+"|[^"]+)$`)

// Target returns the schema, which may be empty, and the name of the target of a connector's table.
func (s *Sink) Target(connector, topic, sourceSchema, sourceTable string) (schema, name string) {
	expand := strings.NewReplacer("${topic}", strings.ReplaceAll(topic, ".", "_"),
		"${source.schema}", sourceSchema, "${source.table}", sourceTable, "${source.name}", connector).Replace
	target := cmp.Or(s.Table(sourceSchema, sourceTable).Target, s.NameFormat)
	// The name is split before it is filled in, so that a dot or a quote in the source's names stays text.
	parts := targetParts.FindStringSubmatch(target)
	if parts == nil {
		return "", target
	}
	part := func(text string) string {
		if len(text) > 1 && text[0] == '"' {
			return expand(strings.ReplaceAll(text[1:len(text)-1], `""`, `"`))
		} else if s.FoldNames {
			return strings.ToLower(expand(text))
		}
		return expand(text)
	}
	return part(parts[1]), part(parts[2])
}

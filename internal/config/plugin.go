package config

import (
	"slices"
	"strings"
)

// Plugin is a connector class that walpost stands in for.
type Plugin struct {
	Class  string
	IsSink bool
}

// Plugins returns them all.
func Plugins() []Plugin { return []Plugin{{sinkClass, true}, {sourceClass, false}} }

// FindPlugin goes by a class's name, or by the shorter forms that Kafka Connect allows.
func FindPlugin(name string) (Plugin, bool) {
	for _, plugin := range Plugins() {
		if isClass(strings.TrimSpace(name), plugin.Class) {
			return plugin, true
		}
	}
	return Plugin{}, false
}

// Definition describes a property to a program that builds forms.
type Definition struct {
	Name, Group, Default, Doc string
	Choices                   []string
	Required, Secret          bool
}

var requiredProperties = []string{"name", "connector.class", "topic.prefix", "database.hostname", "database.user", "database.dbname", "connection.url"}

// Definitions lists the plugin's supported properties that have a fixed name, in the order of the manual.
func (p Plugin) Definitions() []Definition {
	sections := slices.Concat(connectProperties, sourceProperties)
	if p.IsSink {
		sections = slices.Concat(connectProperties, targetProperties, sinkProperties)
	}
	var definitions []Definition
	for _, s := range sections {
		for _, row := range s.rows {
			if row.support == isSupported && !strings.Contains(row.name, "<") && row.name != "config.providers" {
				definitions = append(definitions, Definition{
					Name: row.name, Group: s.title, Default: row.def, Doc: row.doc, Choices: row.values,
					Required: slices.Contains(requiredProperties, row.name), Secret: row.secret,
				})
			}
		}
	}
	return definitions
}

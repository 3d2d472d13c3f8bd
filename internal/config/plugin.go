package config

import (
	"slices"
	"strings"
	"sync"
)

// Plugin is a Java class that walpost stands in for.
type Plugin struct {
	Class string
	// Type is Kafka Connect's word for it, such as source or transformation.
	Type     string
	sections []section
}

// The types of the plugins that are connectors.
const (
	SourcePlugin = "source"
	SinkPlugin   = "sink"
)

// ConnectorPlugins returns the plugins that are connectors. The caller must not change them.
var ConnectorPlugins = sync.OnceValue(func() []Plugin {
	return []Plugin{
		{sinkClass, SinkPlugin, slices.Concat(connectProperties, targetProperties, sinkProperties)},
		{sourceClass, SourcePlugin, slices.Concat(connectProperties, sourceProperties, chainProperties)},
	}
})

// Plugins returns them all.
func Plugins() []Plugin {
	return slices.Concat(ConnectorPlugins(), pluginsOf("transformation", transformClasses), pluginsOf("predicate", predicateClasses), []Plugin{
		{jsonConverter, "converter", jsonProperties}, {avroConverter, "converter", registryProperties[:1]}, {apicurioAvro, "converter", registryProperties[1:]},
		{stringConverter, "converter", nil}, {bytesConverter, "converter", nil}, {binaryConverter, "converter", nil},
	})
}

func pluginsOf[T any](typeName string, classes []pluginClass[T]) []Plugin {
	var plugins []Plugin
	for _, class := range classes {
		sides := []string{""}
		if class.sided {
			sides = []string{"$Key", "$Value"}
		}
		for _, side := range sides {
			plugins = append(plugins, Plugin{class.name + side, typeName, []section{{title: simpleName(class.name), rows: class.options}}})
		}
	}
	return plugins
}

// FindPlugin goes by a class's name, or by the shorter forms that Kafka Connect allows. The result's Class is empty if there is none.
func FindPlugin(among []Plugin, name string) Plugin {
	if i := slices.IndexFunc(among, func(p Plugin) bool { return isClass(strings.TrimSpace(name), p.Class) }); i >= 0 {
		return among[i]
	}
	return Plugin{}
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
	var definitions []Definition
	for _, s := range p.sections {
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

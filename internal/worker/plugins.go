package worker

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/walpost/walpost/internal/config"
)

func (w *worker) plugins(r *http.Request) (reply, error) {
	type pluginInfo struct {
		Class   string `json:"class"`
		Type    string `json:"type"`
		Version string `json:"version"`
	}
	plugins := config.ConnectorPlugins()
	if strings.EqualFold(r.URL.Query().Get("connectorsOnly"), "false") {
		plugins = config.Plugins()
	}
	var all []pluginInfo
	for _, plugin := range plugins {
		all = append(all, pluginInfo{plugin.Class, plugin.Type, w.version})
	}
	return okay(all)
}

// definition is Kafka Connect's description of a property.
type definition struct {
	Name       string   `json:"name"`
	Type       string   `json:"type"`
	Required   bool     `json:"required"`
	Default    *string  `json:"default_value"`
	Importance string   `json:"importance"`
	Doc        string   `json:"documentation"`
	Group      string   `json:"group"`
	Order      int      `json:"order_in_group"`
	Width      string   `json:"width"`
	Display    string   `json:"display_name"`
	Dependents []string `json:"dependents"`

	choices []string
}

func define(properties []config.Definition) []definition {
	definitions := make([]definition, len(properties))
	inGroup := map[string]int{}
	for i, p := range properties {
		inGroup[p.Group]++
		d := definition{
			Name: p.Name, Type: "STRING", Required: p.Required, Importance: "MEDIUM", Doc: p.Doc, Group: p.Group, Order: inGroup[p.Group],
			Width: "MEDIUM", Display: p.Name, Dependents: []string{}, choices: p.Choices,
		}
		if p.Default != "" {
			d.Default = &p.Default
		}
		if p.Required {
			d.Importance = "HIGH"
		}
		if p.Secret {
			d.Type = "PASSWORD"
		} else if p.Default == "true" || p.Default == "false" {
			d.Type = "BOOLEAN"
		}
		definitions[i] = d
	}
	return definitions
}

func (w *worker) pluginConfig(r *http.Request) (reply, error) {
	plugin := config.FindPlugin(config.Plugins(), r.PathValue("plugin"))
	if plugin.Class == "" {
		return reply{}, refusef(http.StatusNotFound, "Unknown plugin %s.", r.PathValue("plugin"))
	}
	return okay(define(plugin.Definitions()))
}

type validation struct {
	Name    string      `json:"name"`
	Errors  int         `json:"error_count"`
	Groups  []string    `json:"groups"`
	Configs []validated `json:"configs"`
}

type validated struct {
	Definition definition `json:"definition"`
	Value      struct {
		Name        string   `json:"name"`
		Value       *string  `json:"value"`
		Recommended []string `json:"recommended_values"`
		Errors      []string `json:"errors"`
		Visible     bool     `json:"visible"`
	} `json:"value"`
}

func (w *worker) validate(r *http.Request) (reply, error) {
	var body properties
	if err := readBody(r, &body, propertiesShape); err != nil {
		return reply{}, err
	}
	posted, asked := body.over(nil), r.PathValue("plugin")
	posted["connector.class"] = cmp.Or(posted["connector.class"], asked)
	plugin, err := pluginOf(posted)
	if config.FindPlugin(config.ConnectorPlugins(), asked).Class != plugin.Class {
		return reply{}, refusef(http.StatusBadRequest, "Included connector type %s does not match request type %s", posted["connector.class"], asked)
	} else if err != nil {
		return reply{}, err
	}
	// A form validates what it has read, asterisks and all, before it puts that back.
	posted["name"] = strings.TrimSpace(posted["name"])
	_, mistakes := w.check(r.Context(), posted, w.store.wish(posted["name"]), true)
	if err := w.rivalry(posted["name"], &wish{Config: posted}); err != nil {
		mistakes = append(mistakes, config.Remark{Key: "slot.name", Message: err.Error()})
	}
	return okay(newValidation(plugin, config.Mask(posted), mistakes))
}

// newValidation lists every property of a plugin, and any other that has a mistake.
func newValidation(plugin config.Plugin, shown map[string]string, mistakes []config.Remark) validation {
	properties, messages := plugin.Definitions(), map[string][]string{}
	for _, mistake := range mistakes {
		name := cmp.Or(mistake.Key, "connector.class") // A mistake must stand under some property.
		if !slices.ContainsFunc(properties, func(p config.Definition) bool { return p.Name == name }) {
			properties = append(properties, config.Definition{Name: name, Group: "Other"})
		}
		messages[name] = append(messages[name], mistake.String())
	}
	result := validation{Name: plugin.Class, Errors: len(mistakes)}
	for _, d := range define(properties) {
		v := validated{Definition: d}
		v.Value.Name, v.Value.Value, v.Value.Visible = d.Name, d.Default, true
		v.Value.Recommended, v.Value.Errors = append([]string{}, d.choices...), append([]string{}, messages[d.Name]...)
		if text, ok := shown[d.Name]; ok {
			v.Value.Value = &text
		}
		if result.Configs = append(result.Configs, v); !slices.Contains(result.Groups, d.Group) {
			result.Groups = append(result.Groups, d.Group)
		}
	}
	return result
}

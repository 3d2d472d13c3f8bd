package config

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// entry is one property as it was written.
type entry struct {
	key, value string
	at         Place
	layer      layer
	// literal is set for a part of another entry, whose placeholders are resolved already.
	literal bool
	// used is set once any connector has read the entry.
	used bool
}

// layer orders the places where a property can be set. A higher one wins.
type layer int

const (
	workerLayer layer = iota // --worker-config
	sharedLayer              // kafka: in a pipeline
	ownLayer
	flagLayer // --set
)

// document is a file of any form, reduced to properties.
type document struct {
	isPipeline bool
	shared     []*entry
	parts      []*part
}

// part is the properties of one connector.
type part struct {
	at      Place
	isSink  bool
	entries []*entry
}

func (p *part) get(key string) string {
	for _, e := range slices.Backward(p.entries) {
		if e.key == key {
			return strings.TrimSpace(e.value)
		}
	}
	return ""
}

// connectorPart is a part whose file does not say which kind it is.
func connectorPart(at Place, entries []*entry) *part {
	p := &part{at: at, entries: entries}
	class := p.get("connector.class")
	p.isSink = strings.Contains(strings.ToLower(class), "sink") || (class == "" && p.get("connection.url") != "")
	return p
}

// parseDocument goes by the content first, since files get their names by accident, and pipes have none.
func parseDocument(file, text string, r *report) *document {
	t := &tree{report: r, file: file}
	before := len(r.mistakes)
	var roots []*yaml.Node
	switch first := firstContent(text); {
	case first == "":
	case strings.HasPrefix(first, "```"):
		r.fail(Place{File: file}, "", "the file begins with a Markdown fence; remove the lines that start with ```")
	case isJSON(first):
		if root := parseJSON(file, text, r); root != nil {
			roots = append(roots, root)
		}
	case isProperties(file, first):
		if entries := parseProperties(file, text, r); entries != nil {
			return &document{parts: []*part{connectorPart(Place{File: file}, entries)}}
		}
	default:
		roots = parseYAML(file, text, r)
	}

	d := &document{}
	for _, root := range roots {
		d.add(t, root)
	}
	if len(d.parts) == 0 && len(r.mistakes) == before {
		r.fail(Place{File: file}, "", "the file describes no connector")
	}
	if len(r.mistakes) > before && len(d.parts) == 0 || t.overflows() {
		return nil
	}
	return d
}

var propertyLine = regexp.MustCompile(`^(!|[\w.-]+[ \t]*=)`)

func isJSON(first string) bool { return strings.HasPrefix(first, "{") || strings.HasPrefix(first, "[") }

// isProperties takes a file's name and its [firstContent].
func isProperties(file, first string) bool {
	return !isJSON(first) && (propertyLine.MatchString(first) || strings.EqualFold(filepath.Ext(file), ".properties"))
}

// firstContent returns the text after any comments at the start.
func firstContent(text string) string {
	for {
		text = strings.TrimSpace(text)
		length := commentLength(text)
		if length == 0 {
			return text
		}
		text = text[length:]
	}
}

func (d *document) add(t *tree, root *yaml.Node) {
	members := t.members(root, "the file", 0)
	has := func(key string) bool { return find(members, key) != nil }
	switch {
	case len(members) == 0:
	case has("kind") && has("apiVersion"):
		d.addResource(t, members)
	case has("source") || has("sinks") || has("sink") || has("kafka"):
		d.addPipeline(t, members)
	case has("config"):
		d.addRequest(t, members)
	default:
		d.parts = append(d.parts, connectorPart(Place{File: t.file}, t.entries(members, "", 1)))
	}
}

func find(members []member, key string) *member {
	if i := slices.IndexFunc(members, func(m member) bool { return m.key == key }); i >= 0 {
		return &members[i]
	}
	return nil
}

// section flattens the mapping that is m's value.
func (t *tree) section(m member) []*entry { return t.entries(t.members(m.value, m.key, 1), "", 2) }

// renamed flattens m under another key.
func (t *tree) renamed(m *member, key string) []*entry {
	if m == nil {
		return nil
	}
	return t.entries([]member{{key, m.at, m.value}}, "", 2)
}

// addRequest reads the body of Kafka Connect's POST /connectors, or its answer to GET /connectors/NAME.
func (d *document) addRequest(t *tree, members []member) {
	var entries []*entry
	for _, m := range members {
		switch m.key {
		case "name":
			entries = append(entries, t.renamed(&m, "name")...)
		case "config":
			entries = append(entries, t.section(m)...)
		case "tasks", "type", "initial_state":
		default:
			t.fail(m.at, m.key, `only "name" and "config" belong at the top; properties go inside "config"`)
		}
	}
	d.parts = append(d.parts, connectorPart(Place{File: t.file}, entries))
}

// addResource reads a Strimzi KafkaConnector, and passes over the other resources of a manifest.
func (d *document) addResource(t *tree, members []member) {
	kind := find(members, "kind")
	if kind.value.Value != "KafkaConnector" {
		t.warn(kind.at, "", "this resource is not a KafkaConnector, and is passed over")
		return
	}
	inside := func(key string) []member {
		if m := find(members, key); m != nil {
			return t.members(m.value, key, 1)
		}
		return nil
	}
	spec := inside("spec")
	entries := slices.Concat(t.renamed(find(inside("metadata"), "name"), "name"), t.renamed(find(spec, "class"), "connector.class"))
	if config := find(spec, "config"); config != nil {
		entries = append(entries, t.section(*config)...)
	}
	d.parts = append(d.parts, connectorPart(kind.at, entries))
}

func (d *document) addPipeline(t *tree, members []member) {
	d.isPipeline = true
	for _, m := range members {
		switch m.key {
		case "name":
		case "kafka":
			d.shared = append(d.shared, t.section(m)...)
		case "source":
			source := &part{at: m.at, entries: t.section(m)}
			if source.get("name") == "" {
				source.entries = append(source.entries, t.renamed(find(members, "name"), "name")...)
			}
			d.parts = append(d.parts, source)
		case "sinks":
			if m.value.Kind != yaml.SequenceNode && !isNull(m.value) {
				t.fail(m.at, m.key, `must be a list: start each sink with "- name:"`)
				continue
			}
			for _, item := range m.value.Content {
				d.parts = append(d.parts, &part{at: t.place(item), isSink: true, entries: t.section(member{key: "a sink", value: item})})
			}
		default:
			if meant := map[string]string{"sources": "source", "sink": "sinks"}[m.key]; meant != "" {
				t.fail(m.at, m.key, "is written %s: a pipeline has one source, and a list of sinks", meant)
			} else if !strings.HasPrefix(m.key, "x-") { // As in Compose files, these hold anchors.
				t.fail(m.at, m.key, "a pipeline has only name, kafka, source and sinks at the top; is this line indented too little?")
			}
		}
	}
}

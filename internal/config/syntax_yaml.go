package config

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseYAML returns the root of each document that is not empty, or nil on a mistake.
func parseYAML(file, text string, r *report) []*yaml.Node {
	var roots []*yaml.Node
	for in := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		switch err := in.Decode(&document); {
		case errors.Is(err, io.EOF):
			return roots
		case err != nil:
			line, cause := describeYAML(err)
			if before, _, found := strings.Cut(text, "\u00A0"); found {
				cause += fmt.Sprintf(" (line %d has a no-break space, which YAML does not take for a space)", 1+strings.Count(before, "\n"))
			}
			r.fail(Place{file, line}, "", "not valid YAML: %s", cause)
			return nil
		case len(document.Content) > 0 && !isNull(document.Content[0]):
			roots = append(roots, document.Content[0])
		}
	}
}

var yamlLine = regexp.MustCompile(`^line (\d+): `)

func describeYAML(err error) (line int, cause string) {
	cause = strings.TrimPrefix(err.Error(), "yaml: ")
	if found := yamlLine.FindStringSubmatch(cause); found != nil {
		line, _ = strconv.Atoi(found[1])
		cause = cause[len(found[0]):]
	}
	switch {
	case strings.Contains(cause, "anchor"): // The library would quote it, and it may be a password.
		cause = "a value starts with * but names no anchor; put it in single quotes"
	case strings.Contains(cause, "escape"):
		cause += "; put a value with backslashes in single quotes"
	case strings.Contains(cause, "cannot start any token"), strings.Contains(cause, "tab character"):
		cause += "; indent with spaces, and put a value that starts with a sign in single quotes"
	default:
		cause += "; check the indentation, and put a value that holds a colon or starts with a sign in single quotes"
	}
	return line, cause
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// tree turns the nodes of one JSON or YAML file into entries.
type tree struct {
	*report
	file string
	// visited counts nodes, and size their text, since aliases can make a small file stand for a huge one.
	visited, size int
}

func (t *tree) overflows() bool { return t.visited > maxProperties || t.size > 2*maxFileSize }

type member struct {
	key   string
	at    Place
	value *yaml.Node
}

func (t *tree) place(n *yaml.Node) Place { return Place{t.file, n.Line} }

// enter follows an alias. It returns nil once a limit is passed.
func (t *tree) enter(n *yaml.Node, depth int) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if t.visited, t.size = t.visited+1, t.size+len(n.Value); t.overflows() {
		t.fail(Place{File: t.file}, "", "there are more than %d properties, or aliases make them too long", maxProperties)
		return nil
	}
	if depth > maxDepth {
		t.fail(t.place(n), "", "%v", errTooDeep)
		return nil
	}
	return n
}

// members lists a mapping, with YAML's merge keys applied.
func (t *tree) members(n *yaml.Node, what string, depth int) []member {
	if n = t.enter(n, depth); n == nil || isNull(n) {
		return nil
	}
	if n.Kind != yaml.MappingNode {
		t.fail(t.place(n), "", "%s must consist of keys with values", what)
		return nil
	}
	var own, merged []member
	for i := 0; i+1 < len(n.Content); i += 2 {
		switch key, value := n.Content[i], n.Content[i+1]; {
		case key.Tag != "!!merge":
			own = append(own, member{strings.TrimSpace(key.Value), t.place(key), value})
		case value.Kind == yaml.SequenceNode:
			for _, item := range value.Content {
				merged = append(merged, t.members(item, "what << refers to", depth+1)...)
			}
		default:
			merged = append(merged, t.members(value, "what << refers to", depth+1)...)
		}
	}
	taken := map[string]bool{}
	for _, m := range own {
		taken[m.key] = true
	}
	for _, m := range merged {
		if !taken[m.key] {
			own, taken[m.key] = append(own, m), true
		}
	}
	return own
}

// entries flattens members: nested keys are joined by dots, and the items of a list by commas.
func (t *tree) entries(members []member, prefix string, depth int) []*entry {
	var entries []*entry
	for _, m := range members {
		key := prefix + m.key
		t.size += len(key)
		switch value := t.enter(m.value, depth); {
		case value == nil:
			return entries
		case value.Kind == yaml.MappingNode:
			entries = append(entries, t.entries(t.members(value, key, depth), key+".", depth+1)...)
		default:
			entries = append(entries, &entry{key: key, value: t.text(key, value, depth), at: m.at})
		}
	}
	return entries
}

// text keeps a scalar as it was written, so that 007, 1.10 and no stay what they are.
func (t *tree) text(key string, n *yaml.Node, depth int) string {
	switch {
	case n.Kind == yaml.MappingNode:
		t.fail(t.place(n), key, "the items of this list must be plain values")
	case n.Kind == yaml.SequenceNode:
		var items []string
		for _, item := range n.Content {
			if item = t.enter(item, depth+1); item == nil {
				break
			}
			items = append(items, t.text(key, item, depth+1))
		}
		return strings.Join(items, ",")
	case !strings.HasPrefix(n.Tag, "!!"), n.Anchor != "" && n.Value == "":
		t.fail(t.place(n), key, "YAML gives a meaning to a value that starts with ! or &; put it in single quotes")
	case !isNull(n):
		return n.Value
	}
	return ""
}

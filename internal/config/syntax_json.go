package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseJSON reads JSON, with comments and trailing commas, into the same tree as YAML. It returns nil on a mistake.
func parseJSON(file, text string, r *report) *yaml.Node {
	data := standardJSON(text)
	p := jsonParser{data: data, in: json.NewDecoder(bytes.NewReader(data)), line: 1}
	p.in.UseNumber()
	root, err := p.value(0)
	if err == nil {
		if _, end := p.in.Token(); !errors.Is(end, io.EOF) {
			err = errors.New("there is more text after the closing bracket; a file holds one connector")
		}
	}
	if err == nil {
		return root
	}
	// The decoder's tokens have no exact offsets for mistakes, but those of a whole pass do.
	offset, cause := p.in.InputOffset(), err.Error()
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok && root == nil && !errors.Is(err, errTooDeep) {
		offset, cause = max(syntax.Offset-1, 0), describeSyntax(syntax.Error())
	}
	r.fail(Place{file, 1 + bytes.Count(data[:offset], []byte("\n"))}, "", "not valid JSON: %s", cause)
	return nil
}

var errTooDeep = fmt.Errorf("it is nested more than %d levels deep", maxDepth)

// describeSyntax gives the cure, and leaves out the offending character, which may be part of a secret.
func describeSyntax(message string) string {
	for _, known := range [][2]string{
		{"unexpected end", "the file ends before every bracket and quote is closed"},
		{"escape", `a backslash in a string must be doubled, as in "public\\.orders"`},
		{"in string literal", `a string is not closed, or holds a line break or tab that should be written \n or \t`},
		{"after object key:value pair", "a comma is missing before this point, or a quote inside a string is not escaped"},
		{"after array element", "a comma is missing before this point"},
		{"after object key", "a colon is missing after the key"},
		{"object key string", "a key in straight double quotes is expected"},
	} {
		if strings.Contains(message, known[0]) {
			return known[1]
		}
	}
	return "a value is expected; text goes in straight double quotes"
}

type jsonParser struct {
	data []byte
	in   *json.Decoder
	// line is that of the byte at counted.
	line    int
	counted int64
}

func (p *jsonParser) value(depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	token, err := p.in.Token()
	if err != nil {
		return nil, err
	}
	p.line += bytes.Count(p.data[p.counted:p.in.InputOffset()], []byte("\n"))
	p.counted = p.in.InputOffset()

	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Line: p.line}
	switch token {
	case nil:
		node.Tag = "!!null"
		return node, nil
	case json.Delim('{'):
		node.Kind = yaml.MappingNode
	case json.Delim('['):
		node.Kind = yaml.SequenceNode
	default:
		node.Value = fmt.Sprint(token)
		return node, nil
	}
	for p.in.More() {
		child, err := p.value(depth + 1)
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, child)
	}
	if _, err := p.in.Token(); err != nil {
		return nil, err
	}
	return node, nil
}

// standardJSON blanks comments and trailing commas, so that every other byte keeps its offset.
func standardJSON(text string) []byte {
	out := []byte(text)
	comma := -1 // the last comma, while only blanks follow it
	for i := 0; i < len(out); i++ {
		if length := commentLength(text[i:]); length > 0 {
			for end := i + length; i < end; i++ {
				if out[i] != '\n' {
					out[i] = ' '
				}
			}
			i--
			continue
		}
		switch out[i] {
		case ' ', '\t', '\n':
			continue
		case ',':
			comma = i
			continue
		case '}', ']':
			if comma >= 0 {
				out[comma] = ' '
			}
		case '"':
			for i++; i < len(out) && out[i] != '"'; i++ {
				if out[i] == '\\' {
					i++
				}
			}
		}
		comma = -1
	}
	return out
}

// commentLength measures the comment that text starts with, if any. One that is never closed takes all the rest.
func commentLength(text string) int {
	for _, marks := range [][2]string{{"//", "\n"}, {"#", "\n"}, {"/*", "*/"}} {
		if body, ok := strings.CutPrefix(text, marks[0]); ok {
			_, rest, _ := strings.Cut(body, marks[1])
			return len(text) - len(rest)
		}
	}
	return 0
}

package config

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/datepattern"
)

func readRegexRouter(s *settings) Operation { return RegexRouter{s.rewrite("regex", "replacement")} }

func readFilter(s *settings) Operation {
	if !s.isSet("predicate") {
		s.note("type", "has no predicate, so it drops every record")
	}
	return DropRecord{}
}

func readReplaceField(s *settings) Operation {
	either := func(name, older string) string {
		if s.isSet(name) {
			return name
		}
		return older
	}
	replace := ReplaceField{
		Include: s.list(either("include", "whitelist")), Exclude: s.hiddenNames(either("exclude", "blacklist")),
		Renames: map[string]string{},
	}
	for _, item := range s.list("renames") {
		from, to := s.pair("renames", item, "old:new")
		replace.Renames[from] = to
	}
	return replace
}

func readExtractField(s *settings) Operation {
	s.require("field")
	return ExtractField{s.fieldPath("field", s.text("field"))}
}

func readValueToKey(s *settings) Operation {
	s.require("fields")
	var paths []FieldPath
	for _, item := range s.list("fields") {
		paths = append(paths, s.fieldPath("fields", item))
	}
	return ValueToKey{paths}
}

func (s *settings) fieldPath(name, text string) FieldPath {
	if choice[string](s, syntaxOption.name) == "V1" {
		return FieldPath{text, []string{text}}
	}
	steps, err := splitFieldPath(text)
	if err != nil {
		s.fail(name, "%q is no path to a field: %v", text, err)
	}
	return FieldPath{text, steps}
}

// splitFieldPath cuts at dots. A step in backticks ends at one that stands before a dot or at the end, and is not escaped.
func splitFieldPath(text string) ([]string, error) {
	var steps []string
	for rest := text + "."; rest != ""; {
		quoted, isQuoted := strings.CutPrefix(rest, "`")
		var step string
		if !isQuoted {
			step, rest, _ = strings.Cut(rest, ".")
		}
		for isQuoted {
			piece, after, closed := strings.Cut(quoted, "`.")
			if !closed {
				return nil, errors.New("a backtick is not closed")
			}
			if piece, isQuoted = strings.CutSuffix(piece, `\`); isQuoted {
				piece += "`."
			}
			step, quoted, rest = step+piece, after, after
		}
		steps = append(steps, step)
	}
	return steps, nil
}

func readHoistField(s *settings) Operation {
	s.require("field")
	return HoistField{s.text("field")}
}

func readMaskField(s *settings) Operation {
	s.require("fields")
	return MaskField{s.hiddenNames("fields"), s.text("replacement")}
}

func readInsertField(s *settings) Operation {
	field := func(name string) NewField {
		text, required := strings.CutSuffix(s.text(name), "!")
		if !required {
			text = strings.TrimSuffix(text, "?")
		}
		return NewField{text, required}
	}
	insert := InsertField{
		Topic: field("topic.field"), Partition: field("partition.field"), Timestamp: field("timestamp.field"), Static: field("static.field"),
	}
	if insert == (InsertField{}) && !s.isSet("offset.field") {
		s.fail("type", "inserts nothing; set static.field, topic.field, partition.field or timestamp.field")
	}
	if insert.StaticValue = s.text("static.value"); insert.Static.Name != "" && s.lookup("static.value") == nil {
		s.fail("static.field", "needs static.value")
	}
	return insert
}

var castTypes = map[string]envelope.Type{
	"int8": envelope.Int8, "int16": envelope.Int16, "int32": envelope.Int32, "int64": envelope.Int64,
	"float32": envelope.Float32, "float64": envelope.Float64, "boolean": envelope.Boolean, "string": envelope.String,
}

func readCast(s *settings) Operation {
	s.require("spec")
	cast, items := Cast{Fields: map[string]envelope.Type{}}, s.list("spec")
	for _, item := range items {
		field, target := "", item
		if len(items) > 1 || strings.Contains(item, ":") {
			field, target = s.pair("spec", item, "field:type")
		}
		switch to, known := castTypes[strings.ToLower(target)]; {
		case target == "":
		case !known:
			s.fail("spec", "%q is no type to cast to; use int8, int16, int32, int64, float32, float64, boolean or string", target)
		case field == "":
			cast.Whole = to
		default:
			cast.Fields[field] = to
		}
	}
	return cast
}

func readTimestampConverter(s *settings) Operation {
	s.require("target.type")
	converter := TimestampConverter{Field: s.text("field"), Target: choice[TimestampForm](s, "target.type"), Unit: map[string]time.Duration{
		"seconds": time.Second, "milliseconds": time.Millisecond, "microseconds": time.Microsecond, "nanoseconds": time.Nanosecond,
	}[choice[string](s, "unix.precision")]}
	if converter.Target == AsString {
		s.require("format")
	}
	if format := s.text("format"); format != "" {
		var err error
		if converter.Format, err = datepattern.Compile(format); err != nil {
			s.fail("format", "%q is no date pattern: %v", format, err)
		}
	}
	return converter
}

func readFlatten(s *settings) Operation { return Flatten{s.textOrEmpty("delimiter")} }

func readSchemaMetadata(s *settings) Operation {
	if !s.isSet("schema.name") && !s.isSet("schema.version") {
		s.fail("type", "sets nothing; set schema.name or schema.version")
	}
	return SetSchemaMetadata{s.text("schema.name"), s.integer("schema.version", 1, math.MaxInt32)}
}

func readInsertHeader(s *settings) Operation {
	if s.require("header"); s.lookup("value.literal") == nil {
		s.require("value.literal")
	}
	return InsertHeader{s.text("header"), s.text("value.literal")}
}

func readDropHeaders(s *settings) Operation {
	s.require("headers")
	return DropHeaders{s.hiddenNames("headers")}
}

package envelope

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hamba/avro/v2"
)

// The limits of an Avro schema. A table of 1,600 columns of the most deeply nested type stays well within them.
const (
	maxAvroText       = 8 << 20
	maxAvroDepth      = 32
	maxAvroReferences = 32
	// maxAvroTypes counts a named type each time it is used, since a short text can use one exponentially often.
	maxAvroTypes = 100_000
)

var errAvroDepth = fmt.Errorf("it is recursive, or nested more than %d deep", maxAvroDepth)

// AvroSchema is an Avro schema that has been parsed into a plan for reading its data. It is safe for concurrent use.
type AvroSchema struct{ root *avroType }

// avroType is a Connect schema and what more it takes to read its values. Every value takes up at least one byte,
// so that reading takes time in proportion to the data.
type avroType struct {
	*Schema
	// parsed is the type as it was declared, with its union.
	parsed avro.Schema
	// branches is how many the union around the type has, or zero. null is the branch that is null, or -1.
	branches, null int64
	// members are the fields of a struct, the item of an array, or the key and the value of a map.
	members []*avroType
	symbols [][]byte // of an enum
	size    int      // of a fixed
	// defaulted is set for the type of a field that has a default, even of null.
	defaulted bool
}

// ParseAvro parses an Avro schema, which may use the named types of other schemas that are given in order of definition.
//
// It refuses what no change event needs: recursion, unions of more than a type and null, values of no width,
// nesting beyond 32 levels, more than 32 references, more than 100,000 types and more than 8 MiB of text.
func ParseAvro(text string, referenced ...string) (*AvroSchema, error) {
	root, err := parseAvro(append(slices.Clip(referenced), text))
	if err != nil {
		return nil, fmt.Errorf("unusable Avro schema: %w", err)
	}
	return &AvroSchema{root}, nil
}

// Schema returns the Connect schema that Confluent's AvroConverter would make of it. The caller must not change it.
func (a *AvroSchema) Schema() *Schema { return a.root.Schema }

func parseAvro(texts []string) (*avroType, error) {
	if len(texts)-1 > maxAvroReferences {
		return nil, fmt.Errorf("it refers to more than %d others", maxAvroReferences)
	}
	var (
		parsed avro.Schema
		size   int
		// The library's default cache would share names between all the schemas of the process.
		names avro.SchemaCache
	)
	for _, text := range texts {
		if size += len(text); size > maxAvroText {
			return nil, fmt.Errorf("it is longer than %d MiB", maxAvroText>>20)
		}
		var declared json.RawMessage
		if err := json.Unmarshal([]byte(text), &declared); err != nil {
			return nil, err
		}
		adapted, err := adaptAvro(declared, 0)
		if err != nil {
			return nil, err
		}
		adaptedText, err := json.Marshal(adapted)
		if err != nil {
			return nil, err
		}
		if parsed, err = avro.ParseBytesWithCache(adaptedText, "", &names); err != nil {
			return nil, err
		}
	}
	return new(avroPlanner).plan(parsed, 0)
}

type avroPlanner struct{ types int }

func (p *avroPlanner) plan(parsed avro.Schema, depth int) (*avroType, error) {
	if depth > maxAvroDepth {
		return nil, errAvroDepth
	}
	if p.types++; p.types > maxAvroTypes {
		return nil, fmt.Errorf("it has more than %d types", maxAvroTypes)
	}
	t := &avroType{Schema: &Schema{}, parsed: parsed, null: -1}
	if union, ok := parsed.(*avro.UnionSchema); ok {
		branches := union.Types()
		t.branches = int64(len(branches))
		t.null = int64(slices.IndexFunc(branches, func(s avro.Schema) bool { return s.Type() == avro.Null }))
		if t.Optional = t.null >= 0; t.Optional && t.branches != 2 || !t.Optional && t.branches != 1 {
			return nil, errors.New("it has a union of something else than a type and null")
		}
		parsed = branches[(t.null+1)%2]
	}
	if reference, ok := parsed.(*avro.RefSchema); ok {
		parsed = reference.Schema()
	}
	if err := p.shape(t, parsed, depth); err != nil {
		return nil, err
	}
	describeAvro(t.Schema, parsed)
	return t, nil
}

// shape fills in the type and its members.
func (p *avroPlanner) shape(t *avroType, parsed avro.Schema, depth int) error {
	switch parsed := parsed.(type) {
	case *avro.RecordSchema:
		return p.record(t, parsed, depth)
	case *avro.ArraySchema:
		item, err := p.plan(parsed.Items(), depth+1)
		if err != nil {
			return err
		}
		if isAvroMapEntry(item) {
			t.Type, t.members, t.Keys, t.Values = Map, item.members, item.members[0].Schema, item.members[1].Schema
		} else {
			t.Type, t.members, t.Items = Array, []*avroType{item}, item.Schema
		}
	case *avro.MapSchema:
		value, err := p.plan(parsed.Values(), depth+1)
		if err != nil {
			return err
		}
		key := &avroType{Schema: &Schema{Type: String}, parsed: avro.NewPrimitiveSchema(avro.String, nil), null: -1}
		t.Type, t.members, t.Keys, t.Values = Map, []*avroType{key, value}, key.Schema, value.Schema
	case *avro.EnumSchema:
		var symbols []string
		if json.Unmarshal(avroAttribute(parsed, "symbols"), &symbols) != nil || len(symbols) == 0 {
			return errors.New("it has an enum without symbols")
		}
		t.Type = String
		for _, symbol := range symbols {
			t.symbols = append(t.symbols, []byte(symbol))
		}
	case *avro.FixedSchema:
		if t.Type, t.size = Bytes, parsed.Size(); t.size <= 0 {
			return errors.New("it has a fixed of no size")
		}
	default:
		if t.Type = connectPrimitive(parsed); t.Type == "" {
			return fmt.Errorf("it has a value of type %s", parsed.Type())
		}
	}
	return nil
}

func (p *avroPlanner) record(t *avroType, parsed *avro.RecordSchema, depth int) error {
	if len(parsed.Fields()) == 0 && t.branches == 0 {
		return fmt.Errorf("its record %s has no fields", parsed.FullName())
	}
	t.Type = Struct
	if !strings.HasPrefix(parsed.FullName(), avroUnnamed) {
		t.Name = parsed.FullName()
	}
	for _, field := range parsed.Fields() {
		member, err := p.plan(field.Type(), depth+1)
		if err != nil {
			return err
		}
		declared := avroAttribute(field, "default")
		if member.defaulted = declared != nil; member.Default == nil {
			member.Default = connectDefault(member.Type, declared)
		}
		t.members = append(t.members, member)
		t.Fields = append(t.Fields, Field{Name: avroText(field, "name"), Schema: member.Schema})
	}
	return nil
}

func isAvroMapEntry(t *avroType) bool {
	parsed := t.parsed
	if reference, ok := parsed.(*avro.RefSchema); ok {
		parsed = reference.Schema()
	}
	marked := t.Name == avroMapEntry || avroText(parsed, "connect.internal.type") == "MapEntry"
	return marked && t.branches == 0 && len(t.Fields) == 2 && t.Fields[0].Name == "key" && t.Fields[1].Name == "value"
}

func connectPrimitive(parsed avro.Schema) Type {
	if parsed.Type() == avro.Int {
		if narrow := Type(avroText(parsed, "connect.type")); narrow == Int8 || narrow == Int16 {
			return narrow
		}
		return Int32
	}
	for connect, primitive := range avroPrimitives {
		if primitive == string(parsed.Type()) {
			return connect
		}
	}
	return ""
}

// describeAvro fills in what a type's attributes say of it.
func describeAvro(s *Schema, parsed avro.Schema) {
	s.Doc = avroText(parsed, "connect.doc")
	s.Version, _ = strconv.Atoi(avroText(parsed, "connect.version"))
	s.Default = connectDefault(s.Type, avroAttribute(parsed, "connect.default"))
	_ = (*parametersForm)(&s.Parameters).UnmarshalJSON(avroAttribute(parsed, "connect.parameters")) // What is malformed is passed over.
	for name, logical := range avroLogicalTypes {
		if logical == avroText(parsed, "logicalType") {
			s.Name, s.Version = name, 1
		}
	}
	s.Name = cmp.Or(avroText(parsed, "connect.name"), s.Name)
	if s.Name == connectDecimal && s.Parameters == nil {
		s.Parameters = []Parameter{{"scale", cmp.Or(avroText(parsed, "scale"), "0")}}
		if precision := avroText(parsed, "precision"); precision != "" && precision != avroDefaultPrecision {
			s.Parameters = append(s.Parameters, Parameter{avroPrecisionName, precision})
		}
	}
}

// connectDefault undoes avroDefault.
func connectDefault(t Type, declared []byte) []byte {
	var points string
	if string(declared) == "null" {
		return nil
	}
	if t != Bytes || json.Unmarshal(declared, &points) != nil {
		return declared
	}
	octets := []byte{}
	for _, point := range points {
		octets = append(octets, byte(point))
	}
	text, _ := json.Marshal(octets)
	return text
}

package envelope

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
)

// MarshalJSON returns the schema as Kafka Connect's JsonConverter writes it, byte for byte.
func (s *Schema) MarshalJSON() ([]byte, error) { return append(s.appendMembers(nil), '}'), nil }

// appendMembers leaves the object open, since a struct's field has its name as a further member.
func (s *Schema) appendMembers(dst []byte) []byte {
	dst = appendJSONString(append(dst, `{"type":`...), []byte(s.Type))
	switch s.Type {
	case Array:
		dst = append(s.Items.appendMembers(append(dst, `,"items":`...)), '}')
	case Map:
		dst = append(s.Keys.appendMembers(append(dst, `,"keys":`...)), '}')
		dst = append(s.Values.appendMembers(append(dst, `,"values":`...)), '}')
	case Struct:
		dst = append(dst, `,"fields":[`...)
		for i, f := range s.Fields {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = append(appendStringMember(f.Schema.appendMembers(dst), ',', "field", f.Name), '}')
		}
		dst = append(dst, ']')
	default:
	}
	dst = strconv.AppendBool(append(dst, `,"optional":`...), s.Optional)
	if s.Name != "" {
		dst = appendStringMember(dst, ',', "name", s.Name)
	}
	if s.Version != 0 {
		dst = strconv.AppendInt(append(dst, `,"version":`...), int64(s.Version), 10)
	}
	if s.Doc != "" {
		dst = appendStringMember(dst, ',', "doc", s.Doc)
	}
	if len(s.Parameters) > 0 {
		dst = append(dst, `,"parameters":`...)
		lead := byte('{')
		for _, p := range s.Parameters {
			dst, lead = appendStringMember(dst, lead, p.Name, p.Value), ','
		}
		dst = append(dst, '}')
	}
	if s.Default != nil {
		dst = append(append(dst, `,"default":`...), s.Default...)
	}
	return dst
}

func appendStringMember(dst []byte, lead byte, name, value string) []byte {
	dst = appendJSONString(append(dst, lead), []byte(name))
	return appendJSONString(append(dst, ':'), []byte(value))
}

// maxSchemaNesting is far beyond any schema of a table, and keeps the work on a hostile one small.
const maxSchemaNesting = 32

// UnmarshalJSON reads a schema in JsonConverter's form. It refuses one nested more than 32 deep.
func (s *Schema) UnmarshalJSON(text []byte) error {
	var form schemaForm
	if err := json.Unmarshal(text, &form); err != nil {
		return err
	}
	schema, err := form.schema(1)
	if err != nil {
		return err
	}
	*s = *schema
	return nil
}

type schemaForm struct {
	Type                Type
	Optional            bool
	Name, Doc, Field    string
	Version             int
	Parameters          parametersForm
	Default             json.RawMessage
	Fields              []*schemaForm
	Items, Keys, Values *schemaForm
}

func (f *schemaForm) schema(depth int) (*Schema, error) {
	if f == nil {
		return nil, errors.New("a schema lacks the type of its items, keys, values or of a field")
	}
	if depth > maxSchemaNesting {
		return nil, fmt.Errorf("a schema is nested more than %d deep", maxSchemaNesting)
	}
	s := &Schema{Type: f.Type, Optional: f.Optional, Name: f.Name, Version: f.Version, Doc: f.Doc, Parameters: f.Parameters}
	if string(f.Default) != "null" {
		s.Default = f.Default
	}
	var err error
	switch f.Type {
	case Boolean, Int8, Int16, Int32, Int64, Float32, Float64, String, Bytes:
	case Array:
		s.Items, err = f.Items.schema(depth + 1)
	case Map:
		if s.Keys, err = f.Keys.schema(depth + 1); err == nil {
			s.Values, err = f.Values.schema(depth + 1)
		}
	case Struct:
		for _, field := range f.Fields {
			schema, err := field.schema(depth + 1)
			if err != nil {
				return nil, err
			}
			s.Fields = append(s.Fields, Field{Name: field.Field, Schema: schema})
		}
	default:
		err = fmt.Errorf("%.32q is not one of Kafka Connect's types", f.Type)
	}
	return s, err
}

// parametersForm keeps the order of an object's members, which a map would lose.
type parametersForm []Parameter

func (p *parametersForm) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	if open, err := decoder.Token(); err != nil || open == nil {
		return err
	} else if open != json.Delim('{') {
		return errors.New("a schema's parameters are not an object")
	}
	for decoder.More() {
		name, err := decoder.Token()
		if err != nil {
			return err
		}
		parameter := Parameter{Name: fmt.Sprint(name)}
		if err := decoder.Decode(&parameter.Value); err != nil {
			return err
		}
		*p = append(*p, parameter)
	}
	return nil
}

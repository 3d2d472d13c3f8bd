package envelope

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"unicode"
)

// AvroOptions are the settings of Confluent's AvroConverter that shape a schema. The zero value has its defaults.
type AvroOptions struct {
	// OmitMetadata is connect.meta.data=false: the connect.* attributes, and with them Debezium's logical types,
	// are left out.
	OmitMetadata bool
	// Scrub is scrub.invalid.names.
	Scrub bool
}

// The names that Confluent's converter gives to what Connect leaves unnamed.
const (
	avroUnnamed  = "io.confluent.connect.avro.ConnectDefault"
	avroMapEntry = "io.confluent.connect.avro.MapEntry"
)

// The parameter that holds a decimal's precision, and what stands for it where there is none.
const (
	avroPrecisionName    = "connect.decimal.precision"
	avroDefaultPrecision = "64"
)

// Connect's own logical types are the only ones that become Avro's.
var avroLogicalTypes = map[string]string{
	connectDecimal: "decimal", connectDate: "date", connectTime: "time-millis", connectTimestamp: "timestamp-millis",
}

var avroPrimitives = map[Type]string{
	Boolean: "boolean", Int8: "int", Int16: "int", Int32: "int", Int64: "long",
	Float32: "float", Float64: "double", String: "string", Bytes: "bytes",
}

// Avro returns the Avro schema that Confluent's AvroConverter derives from s.
//
// The attributes are in that converter's order too. A registry takes any other order for another schema and gives
// it another id, and since the id is part of a record's key, every row would move to another partition.
func (s *Schema) Avro(options AvroOptions) (string, error) {
	d := avroDeriver{AvroOptions: options, records: map[string][]Field{}}
	derived, err := d.derive(s, "")
	if err != nil {
		return "", err
	}
	text, err := marshalAvro(derived)
	return string(text), err
}

type avroDeriver struct {
	AvroOptions
	// records holds the records defined so far, by full name. Avro defines a name once, and then refers to it.
	records map[string][]Field
	unnamed int
}

// derive returns the JSON of an Avro type that stands inside a record of this namespace.
func (d *avroDeriver) derive(s *Schema, namespace string) (any, error) {
	derived, err := d.required(s, namespace)
	switch {
	case err != nil || !s.Optional:
		return derived, err
	case s.hasAvroDefault():
		// A union's default belongs to its first branch.
		return []any{derived, "null"}, nil
	default:
		return []any{"null", derived}, nil
	}
}

func (d *avroDeriver) required(s *Schema, namespace string) (any, error) {
	switch s.Type {
	case Struct:
		return d.record(d.recordName(s), s.Fields, d.attributes(s), namespace)
	case Array:
		items, err := d.derive(s.Items, namespace)
		return append(avroObject{{"type", "array"}, {"items", items}}, d.attributes(s)...), err
	case Map:
		return d.mapping(s, namespace)
	default:
		return d.primitive(s)
	}
}

func (d *avroDeriver) primitive(s *Schema) (any, error) {
	primitive, ok := avroPrimitives[s.Type]
	if !ok {
		return nil, fmt.Errorf("%q is not one of Kafka Connect's types", s.Type)
	}
	if attributes := d.attributes(s); len(attributes) > 0 {
		return append(avroObject{{"type", primitive}}, attributes...), nil
	}
	return primitive, nil
}

// mapping derives an Avro map if the keys allow one, and else an array of entries.
func (d *avroDeriver) mapping(s *Schema, namespace string) (any, error) {
	if s.Keys.Type == String && !s.Keys.Optional {
		values, err := d.derive(s.Values, namespace)
		return append(avroObject{{"type", "map"}, {"values", values}}, d.attributes(s)...), err
	}
	var mark avroObject
	if s.Name != "" {
		mark = avroObject{{"connect.internal.type", "MapEntry"}}
	}
	entry, err := d.record(cmp.Or(s.Name, avroMapEntry), []Field{{"key", s.Keys}, {"value", s.Values}}, mark, namespace)
	return append(avroObject{{"type", "array"}, {"items", entry}}, d.attributes(s)...), err
}

func (d *avroDeriver) recordName(s *Schema) string {
	if s.Name != "" {
		return s.Name
	}
	if d.unnamed++; d.unnamed == 1 {
		return avroUnnamed
	}
	return avroUnnamed + strconv.Itoa(d.unnamed)
}

func (d *avroDeriver) record(fullName string, fields []Field, attributes avroObject, outer string) (any, error) {
	parts := strings.Split(fullName, ".")
	for i := range parts {
		parts[i] = d.scrub(parts[i])
	}
	fullName = strings.Join(parts, ".")
	name, namespace := parts[len(parts)-1], strings.Join(parts[:len(parts)-1], ".")
	// Avro up to 1.11 does not check namespaces, and many a topic.prefix has a hyphen: those are for the registry to judge.
	if !isAvroName(name) {
		return nil, fmt.Errorf("%q is not an Avro name: set schema.name.adjustment.mode=avro", name)
	}
	if defined, ok := d.records[fullName]; ok {
		if !reflect.DeepEqual(defined, fields) {
			return nil, fmt.Errorf("two different records are named %s", fullName)
		}
		if namespace == outer {
			return name, nil
		}
		return fullName, nil
	}
	d.records[fullName] = fields

	record := avroObject{{"type", "record"}, {"name", name}}
	if namespace != outer {
		record = append(record, avroMember{"namespace", namespace})
	}
	derived, err := d.fields(fields, namespace)
	return append(append(record, avroMember{"fields", derived}), attributes...), err
}

func (d *avroDeriver) fields(fields []Field, namespace string) ([]avroObject, error) {
	derived := make([]avroObject, len(fields))
	taken := make(map[string]string, len(fields))
	for i, field := range fields {
		name := d.scrub(field.Name)
		if !isAvroName(name) {
			return nil, fmt.Errorf("%q is not an Avro name: set field.name.adjustment.mode=avro", name)
		}
		if other, ok := taken[name]; ok {
			return nil, fmt.Errorf("%q and %q have the same Avro name: set field.name.adjustment.mode=avro_unicode", other, field.Name)
		}
		taken[name] = field.Name

		fieldType, err := d.derive(field.Schema, namespace)
		if err != nil {
			return nil, err
		}
		derived[i] = avroObject{{"name", name}, {"type", fieldType}}
		if field.Schema.Optional || field.Schema.hasAvroDefault() {
			derived[i] = append(derived[i], avroMember{"default", avroFieldDefault(field.Schema)})
		}
	}
	return derived, nil
}

func (d *avroDeriver) attributes(s *Schema) avroObject {
	var attributes avroObject
	add := func(when bool, name string, value any) {
		if when {
			attributes = append(attributes, avroMember{name, value})
		}
	}
	parameters := make(avroObject, len(s.Parameters))
	scale, precision := "0", avroDefaultPrecision
	for i, parameter := range s.Parameters {
		parameters[i] = avroMember{parameter.Name, parameter.Value}
		switch parameter.Name {
		case "scale":
			scale = parameter.Value
		case avroPrecisionName:
			precision = parameter.Value
		}
	}
	add(s.Name == connectDecimal, "scale", json.Number(scale))
	add(s.Name == connectDecimal, "precision", json.Number(precision))
	if !d.OmitMetadata {
		add(s.Doc != "", "connect.doc", s.Doc)
		add(s.Version != 0, "connect.version", s.Version)
		add(len(parameters) > 0, "connect.parameters", parameters)
		add(s.hasAvroDefault(), "connect.default", avroDefault(s))
		add(s.Name != "", "connect.name", s.Name)
		add(s.Type == Int8 || s.Type == Int16, "connect.type", s.Type)
	}
	add(avroLogicalTypes[s.Name] != "", "logicalType", avroLogicalTypes[s.Name])
	return attributes
}

// hasAvroDefault leaves out a struct's default, which Debezium never has and the converter mishandles.
func (s *Schema) hasAvroDefault() bool { return s.Default != nil && s.Type != Struct }

// avroDefault returns the default of s in Avro's JSON, where bytes are code points instead of base64.
func avroDefault(s *Schema) any {
	if !s.hasAvroDefault() {
		return nil
	}
	var octets []byte
	if s.Type != Bytes || json.Unmarshal(s.Default, &octets) != nil {
		return json.RawMessage(s.Default)
	}
	points := make([]rune, len(octets))
	for i, octet := range octets {
		points[i] = rune(octet)
	}
	return string(points)
}

// avroFieldDefault differs from avroDefault in that Java's Avro widens a field's float to a double.
func avroFieldDefault(s *Schema) any {
	if s.Type == Float32 {
		if narrow, err := strconv.ParseFloat(string(s.Default), 32); err == nil {
			return json.RawMessage(appendJSONFloat(nil, narrow, 64))
		}
	}
	return avroDefault(s)
}

func (d *avroDeriver) scrub(name string) string {
	if !d.Scrub || name == "" {
		return name
	}
	// Java's URLEncoder and Go's differ in these two characters.
	name = strings.NewReplacer("%2A", "*", "~", "%7E").Replace(url.QueryEscape(name))
	if unicode.IsDigit(rune(name[0])) {
		name = "x" + name
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return '_'
	}, name)
}

// isAvroName follows Java's Avro, which unlike the specification takes letters of any script.
func isAvroName(name string) bool {
	for i, r := range name {
		if r != '_' && !unicode.IsLetter(r) && (i == 0 || !unicode.IsDigit(r)) {
			return false
		}
	}
	return name != ""
}

// avroObject is a JSON object that keeps the order of its members.
type avroObject []avroMember

type avroMember struct {
	name  string
	value any
}

func (o avroObject) MarshalJSON() ([]byte, error) {
	members := make([][]byte, len(o))
	for i, member := range o {
		name, _ := marshalAvro(member.name)
		value, err := marshalAvro(member.value)
		if err != nil {
			return nil, err
		}
		members[i] = fmt.Appendf(nil, "%s:%s", name, value)
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(","))), nil
}

func marshalAvro(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes()), err
}

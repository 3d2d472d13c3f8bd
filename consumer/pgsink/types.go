package pgsink

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

// typeSyntax is what format_type prints. A type comes from the topic and goes into DDL, so nothing else passes.
var typeSyntax = regexp.MustCompile(`^((?:\w+|"(?:[^"]|"")+")(?:\.(?:\w+|"(?:[^"]|"")+"))?(?: [a-z]+)*)(?:\((\w+(?:,-?\d+)?)\))?((?: [a-z]+)*)(\[\])?$`)

// sqlType is a type taken apart: timestamp(3) with time zone[] has the base "timestamp with time zone".
type sqlType struct {
	base      string
	modifiers []string
	array     bool
}

func parseType(text string) (sqlType, bool) {
	parts := typeSyntax.FindStringSubmatch(text)
	if parts == nil {
		return sqlType{}, false
	}
	t := sqlType{base: parts[1] + parts[3], array: parts[4] != ""}
	if parts[2] != "" {
		t.modifiers = strings.Split(parts[2], ",")
	}
	return t, true
}

// modifier returns the nth number in brackets.
func (t sqlType) modifier(n, otherwise int) int {
	if n < len(t.modifiers) {
		if number, err := strconv.Atoi(t.modifiers[n]); err == nil {
			return number
		}
	}
	return otherwise
}

func (t sqlType) isText() bool { return t.base == "text" || t.base == "character varying" }

// localTypes have values that another database may refuse. They name objects or roles, which the target need not have,
// or they are internal and take no input.
var localTypes = []string{
	"regclass", "regcollation", "regconfig", "regdatabase", "regdictionary", "regnamespace", "regoper", "regoperator",
	"regproc", "regprocedure", "regrole", "regtype", "aclitem",
	"pg_node_tree", "pg_ndistinct", "pg_dependencies", "pg_mcv_list", "gtsvector",
}

// storable returns the type for a new column: the source's own if the target has it and it takes every value,
// and otherwise text.
func storable(ctx context.Context, conn *pgx.Conn, source string) (string, error) {
	t, exists := parseType(source)
	exists = exists && !slices.Contains(localTypes, t.base)
	if exists {
		if err := conn.QueryRow(ctx, "SELECT to_regtype($1) IS NOT NULL", source).Scan(&exists); err != nil {
			return "", fmt.Errorf("looking for type %s: %w", source, err)
		}
	}
	switch {
	case exists:
		return source, nil
	case t.array:
		return "text[]", nil
	default:
		return "text", nil
	}
}

var integerDigits = map[string]int{"smallint": 5, "integer": 10, "bigint": 19}

// holds reports whether a column of type wide takes every value of type narrow, and gives it back the same.
func holds(wide, narrow string) bool {
	w, wideOK := parseType(wide)
	n, narrowOK := parseType(narrow)
	if wide == narrow || !wideOK || !narrowOK || w.array != n.array {
		return wide == narrow
	}
	const unlimited = 1 << 30
	switch w.base {
	case "integer", "bigint":
		return integerDigits[n.base] > 0 && integerDigits[n.base] < integerDigits[w.base]
	case "numeric":
		whole, scale := integerDigits[n.base], 0
		if n.base == "numeric" {
			whole, scale = n.modifier(0, unlimited)-n.modifier(1, 0), n.modifier(1, 0)
		} else if whole == 0 {
			return false
		}
		return w.modifiers == nil || w.modifier(0, 0)-w.modifier(1, 0) >= whole && w.modifier(1, 0) >= scale
	case "double precision":
		return slices.Contains([]string{"real", "smallint", "integer"}, n.base)
	case "text", "character varying":
		return (n.base == "text" || n.base == "character varying") && w.modifier(0, unlimited) >= n.modifier(0, unlimited)
	case "bit varying", "interval", "time without time zone", "time with time zone", "timestamp without time zone", "timestamp with time zone":
		return w.base == n.base && w.modifier(0, unlimited) >= n.modifier(0, unlimited)
	default:
		return false
	}
}

var logicalTypes = map[string]string{
	"data.Json": "json", "data.Xml": "xml", "data.Uuid": "uuid", "data.Ltree": "ltree", "data.Tsvector": "tsvector",
	"data.VariableScaleDecimal": "numeric", "data.DoubleVector": "vector", "data.FloatVector": "halfvec", "data.SparseDoubleVector": "sparsevec",
	"data.geometry.Point": "point", "data.geometry.Circle": "circle", "data.geometry.Line": "line",
	"data.geometry.Geography": "geography", "data.geometry.Geometry": "text", // which is also PostgreSQL's own shapes
	"time.MicroDuration": "interval", "time.Interval": "interval", "time.StructuredDuration": "interval",
}

var plainTypes = map[envelope.Type]string{
	envelope.Boolean: "boolean", envelope.Int8: "smallint", envelope.Int16: "smallint", envelope.Int32: "integer", envelope.Int64: "bigint",
	envelope.Float32: "real", envelope.Float64: "double precision", envelope.String: "text", envelope.Bytes: "bytea",
	envelope.Map: "hstore", envelope.Struct: "json",
}

// typeOf returns the nearest type to a Connect schema, for a topic that Debezium wrote.
func typeOf(s *envelope.Schema) string {
	parameter := func(name string) string {
		for _, p := range s.Parameters {
			if p.Name == name {
				return p.Value
			}
		}
		return ""
	}
	name := strings.TrimPrefix(strings.TrimPrefix(s.Name, "io.debezium."), "org.apache.kafka.connect.")
	declared := strings.ToLower(parameter("__debezium.source.column.type"))
	temporal := strings.HasPrefix(name, "time.") || strings.HasPrefix(s.Name, "org.apache.kafka.connect.")
	zone := " without time zone"
	if strings.Contains(name, "Zoned") {
		zone = " with time zone"
	}
	switch {
	case slices.Contains(declaredTypes, declared):
		return declared
	case logicalTypes[name] != "":
		return logicalTypes[name]
	case name == "data.Decimal" && parameter("connect.decimal.precision") != "":
		return "numeric(" + parameter("connect.decimal.precision") + "," + cmp.Or(parameter("scale"), "0") + ")"
	case name == "data.Decimal", declared == "numeric" && s.Type != envelope.Array:
		return "numeric"
	case name == "data.Bits":
		return "bit varying"
	case temporal && strings.HasSuffix(name, "Date"):
		return "date"
	case temporal && strings.HasSuffix(name, "Time"):
		return "time" + zone
	case temporal && strings.HasSuffix(name, "Timestamp"):
		return "timestamp" + zone
	case s.Type == envelope.Array:
		return strings.TrimSuffix(typeOf(s.Items), "[]") + "[]"
	default:
		return plainTypes[s.Type]
	}
}

// declaredTypes are those that only column.propagate.source.type tells from others with the same schema.
var declaredTypes = []string{
	"jsonb", "hstore", "citext", "inet", "cidr", "macaddr", "macaddr8", "money", "oid", "geometry", "box", "lseg", "path", "polygon",
	"int4range", "int8range", "numrange", "tsrange", "tstzrange", "daterange",
}

// schemaOf returns the schema that Debezium, in the given modes, has for a type. It is for JSON without schemas,
// where only the target's column can say what a number or a string means. Nil is a value that is its own text.
func schemaOf(typeName string, modes config.Values) *envelope.Schema {
	t, _ := parseType(typeName)
	s := elementSchemaOf(t, modes)
	if t.array {
		return &envelope.Schema{Type: envelope.Array, Items: s}
	}
	return s
}

func elementSchemaOf(t sqlType, modes config.Values) *envelope.Schema {
	logical := func(name string, parameters ...envelope.Parameter) *envelope.Schema {
		return &envelope.Schema{Type: envelope.String, Name: "io.debezium." + name, Parameters: parameters}
	}
	decimal := func(scale int) *envelope.Schema {
		return &envelope.Schema{Type: envelope.Bytes, Name: "org.apache.kafka.connect.data.Decimal",
			Parameters: []envelope.Parameter{{Name: "scale", Value: strconv.Itoa(scale)}}}
	}
	switch base := t.base[strings.LastIndexByte(t.base, '.')+1:]; base {
	case "numeric", "money":
		switch {
		case modes.Decimal != config.DecimalPrecise:
			return &envelope.Schema{Type: envelope.String}
		case base == "money":
			return decimal(2)
		case t.modifiers == nil:
			return logical("data.VariableScaleDecimal")
		}
		return decimal(t.modifier(1, 0))
	case "bytea":
		return &envelope.Schema{Type: envelope.Bytes}
	case "bit", "bit varying":
		if t.modifier(0, 0) == 1 {
			return &envelope.Schema{Type: envelope.Boolean}
		}
		return logical("data.Bits", envelope.Parameter{Name: "length", Value: strconv.Itoa(t.modifier(0, 0))})
	case "geometry", "box", "lseg", "path", "polygon":
		return logical("data.geometry.Geometry")
	case "hstore":
		return logical("data.Json")
	case "point", "circle", "line", "geography", "vector", "halfvec", "sparsevec":
		for name, typeName := range logicalTypes {
			if typeName == base {
				return logical(name)
			}
		}
	}
	if name := timeSchemaName(t, modes); name != "" {
		return logical("time." + name)
	}
	return nil
}

func timeSchemaName(t sqlType, modes config.Values) string {
	kind := map[string]string{
		"date": "Date", "time without time zone": "Time", "timestamp without time zone": "Timestamp",
		"time with time zone": "ZonedTime", "timestamp with time zone": "ZonedTimestamp",
	}[t.base]
	if strings.HasPrefix(t.base, "interval") {
		kind = "Duration"
	}
	switch mode := modes.Time; {
	case kind == "":
		return ""
	case mode == config.TimeStructured:
		return "Structured" + kind
	case kind == "Duration" && modes.IntervalAsString:
		return "Interval"
	case kind == "Duration":
		return "MicroDuration"
	case strings.HasPrefix(kind, "Zoned"):
		return kind
	case mode == config.TimeISOString:
		return "Iso" + kind
	case kind == "Date", mode == config.TimeConnect:
		return kind
	case mode == config.TimeNanoseconds:
		return "Nano" + kind
	case t.modifier(0, 6) <= 3 && (mode == config.TimeAdaptive || mode == config.TimeAdaptiveMicroseconds && kind == "Timestamp"):
		return kind
	default:
		return "Micro" + kind
	}
}

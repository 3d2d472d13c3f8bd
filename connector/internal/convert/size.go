package convert

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/walpost/walpost/connector/internal/catalog"
)

// fixedSizes holds the length and scale that the JDBC driver reports for types without a modifier,
// and for temporal types the length without a fraction.
var fixedSizes = map[string][2]int{
	"bool": {1}, "char": {1}, "int2": {5}, "int4": {10}, "oid": {10}, "int8": {19}, "float4": {8, 8}, "float8": {17, 17},
	"date": {13}, "time": {8}, "timetz": {14}, "timestamp": {22}, "timestamptz": {28},
}

// Size returns a type's length and scale as Debezium has them.
func Size(t *catalog.Type) (length, scale int) {
	if t.Element != nil {
		t = t.Element
	}
	size, fixed := fixedSizes[t.Name]
	switch digits := fractionDigits(t); {
	case t.Name == "interval":
		return 49, digits
	case temporalTypes[t.Name].has&hasClock != 0 && digits > 0:
		return size[0] + 1 + digits, digits
	case fixed:
		return size[0], size[1]
	case t.Name == "numeric" && t.Mod >= 0:
		return numericMod(t.Mod)
	case t.Name == "numeric":
		return 131089, 0
	case t.Mod >= 0 && (t.Name == "varchar" || t.Name == "bpchar"):
		return int(t.Mod) - 4, 0
	case t.Mod >= 0 && (t.Name == "bit" || t.Name == "varbit"):
		return int(t.Mod), 0
	}
	return math.MaxInt32, 0
}

// MayExceed reports whether a value of a type can be longer than length.
func MayExceed(t *catalog.Type, length int) bool {
	size, _ := Size(t)
	return t.Element != nil || size > length
}

// IsCharacter reports whether a type takes any text.
func IsCharacter(t *catalog.Type) bool {
	return slices.Contains([]string{"text", "varchar", "bpchar", "char", "name", "citext"}, t.Name)
}

// Propagate adds the parameters that tell a column's type at the source.
func (c *Converter) Propagate(column catalog.Column) {
	const prefix = "__debezium.source.column."
	length, scale := Size(column.Type)
	c.addParameter(prefix+"type", strings.ToUpper(column.DeclaredType()))
	c.addParameter(prefix+"length", strconv.Itoa(length))
	c.addParameter(prefix+"scale", strconv.Itoa(scale))
	c.addParameter(prefix+"name", column.Name)
}

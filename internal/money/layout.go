package money

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Layout says where the values of a type hold money. It is nil for a type that holds none.
type Layout struct {
	kind kind
	// parts has a layout for each field of a composite, or else the one for all elements or bounds.
	parts []*Layout
}

// kind is a type's pg_type.typtype, with a letter of its own for arrays.
type kind byte

const (
	scalarKind     kind = 'b'
	arrayKind      kind = 'a'
	compositeKind  kind = 'c'
	domainKind     kind = 'd'
	rangeKind      kind = 'r'
	multirangeKind kind = 'm'
)

// The layouts of money and money[].
var (
	Scalar = &Layout{kind: scalarKind}
	Array  = &Layout{kind: arrayKind, parts: []*Layout{Scalar}}
)

// MayHold reports whether a type, as format_type prints it, may hold money. It spares most tables a query.
func MayHold(typeName string) bool {
	first := typeName[:strings.IndexAny(typeName+" ", " ([")]
	return !slices.Contains(commonTypes, first)
}

// commonTypes has the first words of the names of common types that hold no money.
var commonTypes = []string{
	"bigint", "bit", "boolean", "bytea", "character", "date", "double", "integer", "interval", "json", "jsonb",
	"numeric", "real", "smallint", "text", "time", "timestamp", "uuid",
}

// layoutsQuery returns the wanted types and all that they are made of. The row with OID 0 lists the wanted types.
const layoutsQuery = `
	WITH RECURSIVE made (oid, kind, parts) AS (
		SELECT 0::oid, 'c'::"char", $1::text[]::regtype[]::oid[]
		UNION
		SELECT t.oid, CASE WHEN typtype = 'b' AND typinput = 'array_in'::regproc THEN 'a'::"char" ELSE typtype END,
			CASE typtype
				WHEN 'd' THEN ARRAY[typbasetype]
				WHEN 'c' THEN ARRAY(SELECT atttypid FROM pg_catalog.pg_attribute
					WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum)
				WHEN 'b' THEN ARRAY[typelem]
				ELSE ARRAY(SELECT rngsubtype FROM pg_catalog.pg_range WHERE t.oid IN (rngtypid, rngmultitypid))
			END
		FROM made JOIN pg_catalog.pg_type t ON t.oid = ANY (made.parts))
	SELECT * FROM made`

type typeRow struct {
	OID   uint32
	Kind  byte
	Parts []uint32
}

// ReadLayouts returns the layout of each type, which is given by its name or by its OID in decimal.
func ReadLayouts(ctx context.Context, conn *pgx.Conn, types []string) ([]*Layout, error) {
	result, _ := conn.Query(ctx, layoutsQuery, types) // CollectRows returns the error.
	rows, err := pgx.CollectRows(result, pgx.RowToStructByPos[typeRow])
	if err != nil {
		return nil, fmt.Errorf("looking for types that hold money: %w", err)
	}
	known := make(typeRows, len(rows))
	for _, row := range rows {
		known[row.OID] = row
	}
	return known.parts(0), nil
}

const moneyOID = 790

type typeRows map[uint32]typeRow

func (known typeRows) parts(oid uint32) []*Layout {
	parts := make([]*Layout, len(known[oid].Parts))
	for i, part := range known[oid].Parts {
		parts[i] = known.layout(part)
	}
	return parts
}

// layout ends, since PostgreSQL allows no type to contain itself.
func (known typeRows) layout(oid uint32) *Layout {
	k := kind(known[oid].Kind)
	switch {
	case oid == moneyOID:
		return Scalar
	case k == scalarKind:
		return nil
	}
	parts := known.parts(oid)
	switch {
	case !slices.ContainsFunc(parts, func(part *Layout) bool { return part != nil }):
		return nil
	case k == domainKind:
		return parts[0]
	case k == arrayKind && parts[0] == Scalar:
		return Array
	}
	return &Layout{k, parts}
}

// punctuation has the characters that stand between the items of a value.
var punctuation = map[kind]string{arrayKind: "{},", compositeKind: "(),", rangeKind: "[](),", multirangeKind: "{}[](),"}

// Rewrite appends the text of a value with all of its money replaced by what change makes of it.
func (l *Layout) Rewrite(dst, text []byte, change Func) ([]byte, error) {
	switch {
	case l == nil, l.kind == rangeKind && string(text) == "empty":
		return append(dst, text...), nil
	case l.kind == scalarKind:
		return change(dst, text)
	case l.kind == arrayKind && bytes.HasPrefix(text, []byte("[")):
		bounds := bytes.IndexByte(text, '=') + 1
		dst, text = append(dst, text[:bounds]...), text[bounds:]
	}
	marks, place := punctuation[l.kind], 0
	for len(text) > 0 {
		if strings.IndexByte(marks, text[0]) >= 0 {
			if l.kind == compositeKind && text[0] == ',' {
				place++
			}
			dst, text = append(dst, text[0]), text[1:]
			continue
		}
		item, length := readItem(text, marks)
		if length == 0 || place >= len(l.parts) {
			return dst, ErrSyntax
		}
		if l.parts[place] == nil || l.kind == arrayKind && string(text[:length]) == "NULL" {
			dst, text = append(dst, text[:length]...), text[length:]
			continue
		}
		item, err := l.parts[place].Rewrite(nil, item, change)
		if err != nil {
			return dst, err
		}
		dst, text = appendItem(dst, item), text[length:]
	}
	return dst, nil
}

// readItem returns the first item of text without its quotes, and its length in text. The length is zero if a
// closing quote is missing.
func readItem(text []byte, marks string) (item []byte, length int) {
	if text[0] != '"' {
		length = bytes.IndexAny(text, marks)
		if length < 0 {
			length = len(text)
		}
		return text[:length], length
	}
	for i := 1; i < len(text); i++ {
		escaped := i+1 < len(text) && (text[i] == '\\' || text[i] == '"' && text[i+1] == '"')
		if escaped {
			i++
		} else if text[i] == '"' {
			return item, i + 1
		}
		item = append(item, text[i])
	}
	return nil, 0
}

// appendItem quotes with backslashes, which arrays, composites and ranges all read.
func appendItem(dst, item []byte) []byte {
	if len(item) > 0 && !bytes.ContainsAny(item, "\"\\{}[](), \t\n") {
		return append(dst, item...)
	}
	dst = append(dst, '"')
	for _, c := range item {
		if c == '"' || c == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, c)
	}
	return append(dst, '"')
}

package convert

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

// The geometry types of well-known binary.
const (
	wkbPoint      = 1
	wkbLineString = 2
	wkbPolygon    = 3
)

const emptyCollection = "010700000000000000"

func spatial(t *catalog.Type, _ *config.Values) *Converter {
	switch t.Name {
	case "point":
		return point().withZero("(0,0)")
	case "circle":
		center := point().Schema
		return structure("data.geometry.Circle", "Geometry (CIRCLE)", fromCoordinates(3, func(s *Scratch, xyr []float64) datum {
			return s.group(s.point(xyr[:2]), datum{Float: xyr[2]})
		}), envelope.Field{Name: "center", Schema: &center}, required("radius", envelope.Float64)).withZero("<(0,0),0>").alwaysOptional()
	case "line":
		return structure("data.geometry.Line", "Geometry (LINE)", fromCoordinates(3, func(s *Scratch, abc []float64) datum {
			return s.group(datum{Float: abc[0]}, datum{Float: abc[1]}, datum{Float: abc[2]})
		}), required("a", envelope.Float64), required("b", envelope.Float64), required("c", envelope.Float64)).withZero("{0,1,0}").alwaysOptional()
	case "box":
		return geometry(toShape(t.Name)).withZero("(0,0),(1,1)")
	case "lseg", "path":
		return geometry(toShape(t.Name)).withZero("0,0,1,0") // neither open nor closed
	case "polygon":
		return geometry(toShape(t.Name)).withZero("((0,0),(1,0),(0,1))").mergesIf(isClosedRing)
	case "geometry":
		return geometry(func(s *Scratch, text []byte) (datum, error) {
			wkb, srid, err := extendedWKB(s, text)
			return s.group(wkb, srid, null), err
		}).withZero(emptyCollection)
	case "geography":
		return structure("data.geometry.Geography", "Geography", func(s *Scratch, text []byte) (datum, error) {
			wkb, srid, err := extendedWKB(s, text)
			return s.group(wkb, srid), err
		}, required("wkb", envelope.Bytes), optional("srid", envelope.Int32)).withZero(emptyCollection)
	}
	return nil
}

func (c *Converter) alwaysOptional() *Converter {
	c.Schema.Optional = true
	return c
}

func point() *Converter {
	return structure("data.geometry.Point", "Geometry (POINT)", fromCoordinates(2, (*Scratch).point),
		required("x", envelope.Float64), required("y", envelope.Float64),
		optional("wkb", envelope.Bytes), optional("srid", envelope.Int32))
}

func (s *Scratch) point(xy []float64) datum {
	return s.group(datum{Float: xy[0]}, datum{Float: xy[1]}, s.wkb(xy, wkbPoint), null)
}

func geometry(convert Func) *Converter {
	word := &envelope.Schema{Type: envelope.String}
	c := structure("data.geometry.Geometry", "Geometry", convert, required("wkb", envelope.Bytes), optional("srid", envelope.Int32),
		envelope.Field{Name: "extensions", Schema: &envelope.Schema{Type: envelope.Map, Keys: word, Values: word, Optional: true}})
	c.Schema.Version = 2
	return c.alwaysOptional()
}

// wkb returns little-endian well-known binary: the type and the counts that make its head, and the coordinates.
func (s *Scratch) wkb(coordinates []float64, head ...int) datum {
	out := s.bytes
	out = append(out, 1)
	for _, n := range head {
		out = binary.LittleEndian.AppendUint32(out, uint32(n))
	}
	for _, f := range coordinates {
		bits := math.Float64bits(f)
		if math.IsNaN(f) {
			bits = 0x7ff8 << 48 // Java's, which is not Go's
		}
		out = binary.LittleEndian.AppendUint64(out, bits)
	}
	return s.keep(out)
}

// coordinates returns the numbers of a geometric value or a vector, whatever brackets stand around them.
// They last until the next call.
func (s *Scratch) coordinates(text []byte, bits int) ([]float64, error) {
	s.floats = s.floats[:0]
	for part := range bytes.SplitSeq(text, []byte(",")) {
		d, err := parseFloat(bytes.Trim(part, "()[]<>{}"), bits)
		if err != nil {
			return nil, errSyntax
		}
		s.floats = append(s.floats, d.Float)
	}
	return s.floats, nil
}

func fromCoordinates(count int, convert func(*Scratch, []float64) datum) Func {
	return func(s *Scratch, text []byte) (datum, error) {
		numbers, err := s.coordinates(text, 64)
		if err != nil || len(numbers) != count {
			return null, errSyntax
		}
		return convert(s, numbers), nil
	}
}

func toShape(name string) Func {
	return func(s *Scratch, text []byte) (datum, error) {
		xy, err := s.coordinates(text, 64)
		if err != nil || len(xy)%2 != 0 || name == "box" && len(xy) != 4 {
			return null, errSyntax
		}
		var wkb datum
		switch name {
		case "box":
			wkb = s.wkb([]float64{xy[0], xy[1], xy[0], xy[3], xy[2], xy[3], xy[2], xy[1], xy[0], xy[1]}, wkbPolygon, 1, 5)
		case "polygon":
			if last := xy[len(xy)-2:]; last[0] != xy[0] || last[1] != xy[1] {
				xy = append(xy, xy[0], xy[1])
				s.floats = xy
			}
			wkb = s.wkb(xy, wkbPolygon, 1, len(xy)/2)
		default:
			wkb = s.wkb(xy, wkbLineString, len(xy)/2)
		}
		extensions := s.group(s.text("type"), s.text(name))
		if closed := text[0] == '('; name == "path" && (closed || text[0] == '[') {
			extensions = s.group(s.text("type"), s.text(name), s.text("closed"), s.text(strconv.FormatBool(closed)))
		}
		return s.group(wkb, null, extensions), nil
	}
}

// extendedWKB reads a PostGIS value, which is printed as the hex of its binary form, and finds its SRID.
func extendedWKB(s *Scratch, text []byte) (wkb, srid datum, err error) {
	const hasSRID = 0x20000000
	wkb, err = fromHex(s, text)
	if err != nil || len(wkb.Bytes) < 9 {
		return null, null, errSyntax
	}
	var order binary.ByteOrder = binary.BigEndian
	if wkb.Bytes[0] == 1 {
		order = binary.LittleEndian
	}
	if order.Uint32(wkb.Bytes[1:])&hasSRID == 0 {
		return wkb, null, nil
	}
	return wkb, integer(int(int32(order.Uint32(wkb.Bytes[5:])))), nil
}

package envelope

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
)

// numbersText decodes a struct of numbers into a list of them.
func numbersText(opening, closing string, names ...string) TextDecoder {
	return func(dst, json []byte) ([]byte, error) {
		values, err := members(json, names...)
		dst = append(dst, opening...)
		for i := 0; i < len(values) && err == nil; i++ {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst, err = appendScalar(dst, values[i])
		}
		return append(dst, closing...), err
	}
}

func appendCircle(dst, json []byte) ([]byte, error) {
	m, err := members(json, "center", "radius")
	if err == nil {
		dst, err = numbersText("<(", "),", "x", "y")(dst, m[0])
	}
	if err == nil {
		dst, err = appendScalar(dst, m[1])
	}
	return append(dst, '>'), err
}

// appendGeometry decodes a PostGIS value, whose text is its EWKB in hex, or one of PostgreSQL's own shapes,
// which names its type among the extensions.
func appendGeometry(dst, json []byte) ([]byte, error) {
	m, err := members(json, "wkb", "extensions")
	if err != nil {
		return dst, err
	}
	wkb, err := appendBytes(nil, m[0], "")
	if err != nil {
		return dst, err
	}
	extensions := make([][]byte, 2)
	if m[1] != nil {
		if extensions, err = members(m[1], "type", "closed"); err != nil {
			return dst, err
		}
	}
	kind := string(extensions[0])
	if kind != `"box"` && kind != `"polygon"` && kind != `"lseg"` && kind != `"path"` {
		return fmt.Appendf(dst, "%X", wkb), nil
	}
	points, err := wkbPoints(wkb)
	switch {
	case err != nil:
		return dst, err
	case kind == `"box"` && len(points) > 2:
		return appendPoints(dst, "", "", points[0], points[2]), nil
	case kind == `"polygon"` && len(points) > 1: // A ring repeats its first point.
		return appendPoints(dst, "(", ")", points[:len(points)-1]...), nil
	case kind == `"polygon"`, string(extensions[1]) == `"true"`:
		return appendPoints(dst, "(", ")", points...), nil
	default:
		return appendPoints(dst, "[", "]", points...), nil
	}
}

// wkbPoints returns the points of a little-endian line string, or of a polygon with one ring.
func wkbPoints(wkb []byte) ([][2]float64, error) {
	const polygon, pointSize = 3, 16
	header := 1 + 4 + 4 // byte order, kind, number of points
	if len(wkb) > 1 && wkb[1] == polygon {
		header += 4
	}
	if len(wkb) < header || wkb[0] != 1 || (len(wkb)-header)%pointSize != 0 {
		return nil, errors.New("its wkb is not a line string or a polygon")
	}
	var points [][2]float64
	for rest := wkb[header:]; len(rest) > 0; rest = rest[pointSize:] {
		x, y := binary.LittleEndian.Uint64(rest), binary.LittleEndian.Uint64(rest[8:])
		points = append(points, [2]float64{math.Float64frombits(x), math.Float64frombits(y)})
	}
	return points, nil
}

func appendPoints(dst []byte, opening, closing string, points ...[2]float64) []byte {
	dst = append(dst, opening...)
	for i, p := range points {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = strconv.AppendFloat(append(dst, '('), p[0], 'g', -1, 64)
		dst = append(strconv.AppendFloat(append(dst, ','), p[1], 'g', -1, 64), ')')
	}
	return append(dst, closing...)
}

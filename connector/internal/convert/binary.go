package convert

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"math"
	"strconv"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

func binaryType(t *catalog.Type, v *config.Values) *Converter {
	switch {
	case t.Name == "bytea":
		c := inBinaryMode(v.Binary, toBytea)
		placeholder := EncodeBytes(new(Scratch), v.Binary, v.Placeholder)
		c.placeholder = &placeholder
		return c
	case t.Name != "bit" && t.Name != "varbit":
		return nil
	case t.Mod == 1:
		c := plain(envelope.Boolean, toBit).withDefaults("0")
		if t.Name == "varbit" {
			c.mergesIf(isEmpty)
		}
		return c
	}
	length := int(t.Mod)
	if length < 0 {
		length = math.MaxInt32
	}
	c := logical(envelope.Bytes, "data.Bits", toBits).withDefaults("0")
	c.Schema.Parameters = []envelope.Parameter{{Name: "length", Value: strconv.Itoa(length)}}
	if t.Name == "varbit" || t.Mod < 0 {
		c.mergesIf(losesBits)
	}
	return c
}

// unknown maps a type to the bytes of its text.
func unknown(mode config.BinaryMode) *Converter { return inBinaryMode(mode, toString) }

func inBinaryMode(mode config.BinaryMode, convert Func) *Converter {
	if mode == config.BinaryBytes {
		return plain(envelope.Bytes, convert)
	}
	c := plain(envelope.String, func(s *Scratch, text []byte) (datum, error) {
		d, err := convert(s, text)
		return EncodeBytes(s, mode, d.Bytes), err
	})
	c.Encoded = true
	return c
}

// EncodeBytes applies binary.handling.mode.
func EncodeBytes(s *Scratch, mode config.BinaryMode, data []byte) envelope.Datum {
	switch mode {
	case config.BinaryBase64:
		return s.keep(base64.StdEncoding.AppendEncode(s.bytes, data))
	case config.BinaryBase64URL:
		return s.keep(base64.URLEncoding.AppendEncode(s.bytes, data))
	case config.BinaryHex:
		return s.keep(hex.AppendEncode(s.bytes, data))
	default:
		return datum{Bytes: data}
	}
}

func toBytea(s *Scratch, text []byte) (datum, error) {
	digits, ok := bytes.CutPrefix(text, []byte(`\x`))
	if !ok {
		return null, errSyntax
	}
	return fromHex(s, digits)
}

func fromHex(s *Scratch, digits []byte) (datum, error) {
	out, err := hex.AppendDecode(s.bytes, digits)
	if err != nil {
		return null, errSyntax
	}
	return s.keep(out), nil
}

var errNoBit = &LossError{"a boolean cannot hold an empty varbit(1)", "a longer varbit is sent as bytes"}

func toBit(s *Scratch, text []byte) (datum, error) {
	if len(text) == 0 {
		return null, errNoBit
	}
	return toBool(s, text)
}

// toBits gives the bits as a little-endian number without high zero bytes.
func toBits(s *Scratch, text []byte) (datum, error) {
	out := s.bytes
	for text = bytes.TrimLeft(text, "0"); len(text) > 0; text = text[:max(0, len(text)-8)] {
		var b byte
		for _, c := range text[max(0, len(text)-8):] {
			if c-'0' > 1 {
				return null, errSyntax
			}
			b = b<<1 | (c - '0')
		}
		out = append(out, b)
	}
	return s.keep(out), nil
}

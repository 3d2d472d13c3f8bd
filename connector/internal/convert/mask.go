package convert

import (
	"bytes"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha3"
	"crypto/sha512"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"math"
	"slices"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

const jsonName = "io.debezium.data.Json"

// then returns a function that applies f to each value that convert does not make null.
func then(convert Func, f func(*Scratch, []byte) datum) Func {
	if convert == nil {
		return nil
	}
	return func(s *Scratch, text []byte) (datum, error) {
		d, err := convert(s, text)
		if d.Null {
			return d, err
		}
		return f(s, d.Bytes), err
	}
}

// conceal takes an enum's labels out of the schema, and adds the parameter that names the mask or truncation.
func (c *Converter) conceal(parameter, value string) {
	for schema := &c.Schema; schema != nil; schema = schema.Items {
		if schema.Name == "io.debezium.data.Enum" { // Its parameter lists the labels.
			schema.Name, schema.Version, schema.Parameters = "", 0, nil
		}
	}
	c.addParameter(parameter, value)
}

// Truncate cuts strings to a length in UTF-16 units, and plain bytes to one in bytes. It never cuts a character in two.
// A value of any other field cannot be cut, and becomes null if its text has more characters than that.
func (c *Converter) Truncate(length int) {
	c.conceal("truncateLength", strconv.Itoa(length))
	var cut func(*Scratch, []byte) datum
	switch {
	case c.Schema.Type == envelope.String:
		cut = func(_ *Scratch, text []byte) datum { return datum{Bytes: firstUnits(text, length)} }
	case c.Schema.Type == envelope.Bytes && c.Schema.Name == "":
		cut = func(_ *Scratch, data []byte) datum { return datum{Bytes: data[:min(length, len(data))]} }
	default:
		convert := c.Convert
		c.Schema.Optional, c.literal = true, nil
		c.Convert = func(s *Scratch, text []byte) (datum, error) {
			if len(text) > length && utf8.RuneCount(text) > length {
				return null, nil
			}
			return convert(s, text)
		}
		return
	}
	c.Convert, c.literal, c.Rewritten = then(c.Convert, cut), then(c.literal, cut), true
}

func firstUnits(text []byte, length int) []byte {
	end := 0
	for units := 0; end < len(text); {
		r, size := utf8.DecodeRune(text[end:])
		if units += utf16.RuneLen(r); units > length {
			break
		}
		end += size
	}
	return text[:end]
}

// Mask replaces each value with asterisks, or with null if the field is not a string.
func (c *Converter) Mask(length int) {
	if !c.maskString() {
		return
	}
	stars := bytes.Repeat([]byte("*"), length)
	if c.Schema.Name == jsonName {
		stars = slices.Concat([]byte(`"`), stars, []byte(`"`))
	}
	c.fix(datum{Bytes: stars})
}

// maskString prepares a converter for a mask or a hash, and reports whether its field is a string.
// If it is not, every value becomes null.
func (c *Converter) maskString() bool {
	c.conceal("masked", "true")
	c.literal = nil // The default is a value of the column too.
	if c.Schema.Type != envelope.String {
		c.Schema.Optional = true
		c.fix(null)
		return false
	}
	if c.Schema.Name != jsonName { // Asterisks are no UUID or timestamp.
		c.Schema.Name, c.Schema.Version = "", 0
	}
	c.Encoded, c.Rewritten = false, true
	return true
}

func (c *Converter) fix(d datum) {
	c.Fixed, c.placeholder = &d, &d
	c.Convert = func(*Scratch, []byte) (datum, error) { return d, nil }
}

var hashes = map[string]func() hash.Hash{
	"MD5": md5.New, "SHA-1": sha1.New,
	"SHA-224": sha256.New224, "SHA-256": sha256.New, "SHA-384": sha512.New384, "SHA-512": sha512.New,
	"SHA-512/224": sha512.New512_224, "SHA-512/256": sha512.New512_256,
	"SHA3-224": func() hash.Hash { return sha3.New224() }, "SHA3-256": func() hash.Hash { return sha3.New256() },
	"SHA3-384": func() hash.Hash { return sha3.New384() }, "SHA3-512": func() hash.Hash { return sha3.New512() },
}

// Hash replaces each value with the hex digits of its salted digest, or with null if the field is not a string.
// The digits are cut to the length of a character type.
func (c *Converter) Hash(rule config.HashRule, t *catalog.Type) {
	if !c.maskString() {
		return
	}
	length, quote := math.MaxInt, ""
	if IsCharacter(t) {
		length, _ = Size(t)
	} else if c.Schema.Name == jsonName {
		quote = `"`
	}
	h, salt := hashes[rule.Algorithm](), []byte(rule.Salt)
	c.Convert = then(c.Convert, func(s *Scratch, text []byte) datum {
		if !rule.V2 {
			text = s.javaSerialized(text)
		}
		h.Reset()
		h.Write(salt)
		h.Write(text)
		sum := s.keep(h.Sum(s.bytes)).Bytes
		digits := s.keep(append(hex.AppendEncode(append(s.bytes, quote...), sum), quote...)).Bytes
		return datum{Bytes: digits[:min(length, len(digits))]}
	})
}

// javaSerialized returns what Java's ObjectOutputStream writes for a string.
func (s *Scratch) javaSerialized(text []byte) []byte {
	out := s.bytes
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if text = text[size:]; size < utf8.UTFMax {
			out = utf8.AppendRune(out, r)
			continue
		}
		high, low := utf16.EncodeRune(r)
		for _, unit := range [...]rune{high, low} { // in Java's modified UTF-8, each takes three bytes
			out = append(out, 0xe0|byte(unit>>12), 0x80|byte(unit>>6&0x3f), 0x80|byte(unit&0x3f))
		}
	}
	body := s.keep(out).Bytes
	out = binary.BigEndian.AppendUint32(s.bytes, 0xaced0005) // the stream's magic number and version
	if len(body) <= math.MaxUint16 {
		out = binary.BigEndian.AppendUint16(append(out, 't'), uint16(len(body)))
	} else {
		out = binary.BigEndian.AppendUint64(append(out, '|'), uint64(len(body)))
	}
	return s.keep(append(out, body...)).Bytes
}

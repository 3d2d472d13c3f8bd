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
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

// then applies f to each value that is not null.
func (c *Converter) then(f func(*Scratch, []byte) datum) {
	convert := c.Convert
	c.Convert = func(s *Scratch, text []byte) (datum, error) {
		d, err := convert(s, text)
		if d.Null {
			return d, err
		}
		return f(s, d.Bytes), err
	}
}

// Truncate cuts strings to a length in UTF-16 units, and plain bytes to one in bytes. It never cuts a character in two.
func (c *Converter) Truncate(length int) {
	c.addParameter("truncateLength", strconv.Itoa(length))
	switch {
	case c.Schema.Type == envelope.String:
		c.then(func(_ *Scratch, text []byte) datum {
			end := 0
			for units := 0; end < len(text); {
				r, size := utf8.DecodeRune(text[end:])
				if units += utf16.RuneLen(r); units > length {
					break
				}
				end += size
			}
			return datum{Bytes: text[:end]}
		})
	case c.Schema.Type == envelope.Bytes && c.Schema.Name == "":
		c.then(func(_ *Scratch, data []byte) datum { return datum{Bytes: data[:min(length, len(data))]} })
	}
}

// Mask replaces each value of a string type with asterisks, which it returns.
func (c *Converter) Mask(length int) envelope.Datum {
	stars := datum{Bytes: bytes.Repeat([]byte("*"), length)}
	c.addParameter("masked", "true")
	c.Convert = func(*Scratch, []byte) (datum, error) { return stars, nil }
	return stars
}

var hashes = map[string]func() hash.Hash{
	"MD5": md5.New, "SHA-1": sha1.New,
	"SHA-224": sha256.New224, "SHA-256": sha256.New, "SHA-384": sha512.New384, "SHA-512": sha512.New,
	"SHA-512/224": sha512.New512_224, "SHA-512/256": sha512.New512_256,
	"SHA3-224": func() hash.Hash { return sha3.New224() }, "SHA3-256": func() hash.Hash { return sha3.New256() },
	"SHA3-384": func() hash.Hash { return sha3.New384() }, "SHA3-512": func() hash.Hash { return sha3.New512() },
}

// Hash replaces each value of a string type with at most length hex digits of its salted digest.
func (c *Converter) Hash(rule config.HashRule, length int) {
	c.addParameter("masked", "true")
	h, salt := hashes[rule.Algorithm](), []byte(rule.Salt)
	c.then(func(s *Scratch, text []byte) datum {
		if !rule.V2 {
			text = s.javaSerialized(text)
		}
		h.Reset()
		h.Write(salt)
		h.Write(text)
		sum := s.keep(h.Sum(s.bytes)).Bytes
		digits := s.keep(hex.AppendEncode(s.bytes, sum)).Bytes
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

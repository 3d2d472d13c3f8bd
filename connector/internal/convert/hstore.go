package convert

import (
	"strings"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

func hstore(v *config.Values) *Converter {
	placeholder := datum{Items: []datum{{Bytes: v.Placeholder}, {Bytes: v.Placeholder}}}
	if v.HstoreAsMap {
		c := plain(envelope.Map, toHstoreMap)
		c.Schema.Keys, c.Schema.Values = &envelope.Schema{Type: envelope.String}, &envelope.Schema{Type: envelope.String, Optional: true}
		c.placeholder = &placeholder
		return c
	}
	c := logical(envelope.String, "data.Json", func(s *Scratch, text []byte) (datum, error) {
		pairs, err := toHstoreMap(s, text)
		return s.jsonObject(pairs.Items), err
	})
	placeholder = new(Scratch).jsonObject(placeholder.Items)
	c.placeholder = &placeholder
	return c
}

// toHstoreMap reads "a"=>"1", "b"=>NULL.
func toHstoreMap(s *Scratch, text []byte) (datum, error) {
	p, start := scanner{rest: text}, len(s.items)
	for more := len(text) > 0; more && !p.bad; more = p.skipWord(", ") {
		p.expect('"')
		key, value := datum{Bytes: p.quoted(s)}, null
		if !p.skipWord("=>NULL") {
			p.bad = p.bad || !p.skipWord(`=>"`)
			value = datum{Bytes: p.quoted(s)}
		}
		s.items = append(s.items, key, value)
	}
	pairs := s.items[start:]
	SortLikeJava(s, pairs)
	return datum{Items: pairs}, p.end()
}

// jsonObject prints a map of strings. Unlike the JSON around it, it leaves all that is not ASCII as it is.
func (s *Scratch) jsonObject(pairs []datum) datum {
	out := s.bytes
	out = append(out, '{')
	for i, d := range pairs {
		if i > 0 {
			out = append(out, ",:"[i%2])
		}
		if d.Null {
			out = append(out, "null"...)
			continue
		}
		out = append(out, '"')
		for _, c := range d.Bytes {
			switch short := strings.IndexByte("\"\\\n\r\t\b\f", c); {
			case short >= 0:
				out = append(out, '\\', `"\nrtbf`[short])
			case c < ' ':
				out = append(out, '\\', 'u', '0', '0', '0'+c>>4, "0123456789ABCDEF"[c&15])
			default:
				out = append(out, c)
			}
		}
		out = append(out, '"')
	}
	return s.keep(append(out, '}'))
}

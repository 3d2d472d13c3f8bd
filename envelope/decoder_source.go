package envelope

import (
	"bytes"
	"cmp"
	"strings"
	"time"
)

// sourceMember is a member of the source block that differs from one event to the next.
type sourceMember uint8

const (
	memberMillis sourceMember = iota
	memberMicros
	memberNanos
	memberXID
	memberLSN
	memberSequence
)

var varyingMembers = map[string]sourceMember{
	"ts_ms": memberMillis, "ts_us": memberMicros, "ts_ns": memberNanos, "txId": memberXID, "lsn": memberLSN, "sequence": memberSequence,
}

// sourceValues is what those members say.
type sourceValues struct {
	millis, micros, xid int64
	lsn                 []byte
	version             Version
}

// sourceForm is a topic's last source block, with the values that vary cut out. The next block nearly always
// fits it, and is then read by comparing a few long texts instead of parsing every member.
type sourceForm struct {
	text  []byte
	holes []sourceHole
}

type sourceHole struct {
	at     int
	member sourceMember
}

// source reads the source block of an envelope.
func (d *Decoder) source(s *scanner, m *topicMemory, e *Event) {
	var v sourceValues
	if before := *s; !m.form.scan(s, &v) {
		*s, v = before, sourceValues{}
		d.learnSource(s, m, &v)
	}
	e.Origin, e.Version = m.origin, v.version
	e.Origin.XID = uint64(v.xid)
	if e.Version.Change == 0 {
		if n, err := parseInteger(v.lsn); err == nil && n > 0 {
			e.Version.Change = uint64(n)
		}
	}
	if micros := cmp.Or(v.micros, v.millis*1000); micros != 0 {
		e.Origin.Time = time.UnixMicro(micros).UTC()
	}
}

// scan reads a block that fits the form, and reports whether this is one.
func (f *sourceForm) scan(s *scanner, v *sourceValues) bool {
	from := 0
	for _, hole := range f.holes {
		if !s.takeBytes(f.text[from:hole.at]) {
			return false
		}
		v.read(s, hole.member)
		from = hole.at
	}
	return len(f.text) > 0 && s.takeBytes(f.text[from:])
}

// learnSource reads any block, and remembers its form and what is constant in it.
func (d *Decoder) learnSource(s *scanner, m *topicMemory, v *sourceValues) {
	var o Origin
	f, from := sourceForm{m.form.text[:0], m.form.holes[:0]}, s.at
	for more := s.open('{', '}'); more; more = s.next('}') {
		switch name := s.name(); string(name) {
		case "name":
			o.Connector = d.text(s, m.origin.Connector)
		case "db":
			o.Database = d.text(s, m.origin.Database)
		case "schema":
			o.Schema = d.text(s, m.origin.Schema)
		case "table":
			o.Table = d.text(s, m.origin.Table)
		case "snapshot":
			o.Incremental = string(s.value()) == `"incremental"`
		default:
			if member, varies := varyingMembers[string(name)]; varies {
				f.text = append(f.text, s.json[from:s.at]...)
				f.holes = append(f.holes, sourceHole{len(f.text), member})
				v.read(s, member)
				from = s.at
			} else {
				s.value()
			}
		}
	}
	if s.err != nil || len(f.text)+s.at-from > maxSourceForm {
		f = sourceForm{}
	} else {
		f.text = append(f.text, s.json[from:s.at]...)
	}
	m.origin, m.form = o, f
}

// maxSourceForm is ten times a real block.
const maxSourceForm = 4096

func (v *sourceValues) read(s *scanner, member sourceMember) {
	switch member {
	case memberMillis:
		v.millis = s.integer()
	case memberMicros:
		v.micros = s.integer()
	case memberNanos:
		s.skip(0)
	case memberXID:
		v.xid = s.integer()
	case memberLSN:
		v.lsn = s.value()
	case memberSequence:
		v.version = sequence(s)
	}
}

func sequence(s *scanner) (v Version) {
	if s.null() {
		return v
	}
	start := s.at
	if s.takeText(`"[\"`) {
		if v.Commit = s.digits(); s.takeText(`\",\"`) {
			if v.Change = s.digits(); s.takeText(`\"]"`) {
				return v
			}
		}
	}
	s.at = start
	var room [64]byte
	if text, err := appendUnescaped(room[:0], s.content()); err != nil || v.UnmarshalText(bytes.Clone(text)) != nil {
		s.fail("a sequence of two numbers")
	}
	return v
}

// text reads a string that seldom differs from the last of its kind, and so allocates only for a new one.
func (d *Decoder) text(s *scanner, last string) string {
	if s.null() {
		return ""
	}
	content := s.content()
	if string(content) == last && !strings.Contains(last, `\`) {
		return last
	}
	text, known := d.texts[string(content)]
	if !known {
		unescaped, err := appendUnescaped(nil, content)
		if err != nil {
			s.fail("a string")
			return ""
		}
		text = string(unescaped)
		remember(&d.texts, string(content), text)
	}
	return text
}

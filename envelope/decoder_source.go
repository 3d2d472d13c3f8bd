package envelope

import (
	"bytes"
	"strings"
	"time"
)

// source reads the source block of an envelope.
func (d *Decoder) source(s *scanner, m *topicMemory, e *Event) {
	var millis, micros int64
	var lsn []byte
	o := &e.Origin
	for more := s.open('{', '}'); more; more = s.next('}') {
		switch string(s.name()) {
		case "name":
			o.Connector = d.text(s, m.origin.Connector)
		case "db":
			o.Database = d.text(s, m.origin.Database)
		case "schema":
			o.Schema = d.text(s, m.origin.Schema)
		case "table":
			o.Table = d.text(s, m.origin.Table)
		case "ts_ms":
			millis = s.integer()
		case "ts_us":
			micros = s.integer()
		case "txId":
			o.XID = uint64(s.integer())
		case "lsn":
			lsn = s.value()
		case "snapshot":
			o.Incremental = string(s.value()) == `"incremental"`
		case "sequence":
			e.Version = d.sequence(s)
		default:
			s.value()
		}
	}
	if e.Version.Change == 0 {
		if n, err := parseInteger(lsn); err == nil && n > 0 {
			e.Version.Change = uint64(n)
		}
	}
	if micros == 0 {
		micros = millis * 1000
	}
	if micros != 0 {
		o.Time = time.UnixMicro(micros).UTC()
	}
	m.origin = *o
}

func (d *Decoder) sequence(s *scanner) (v Version) {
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

// digits reads as many digits as cannot overflow.
func (s *scanner) digits() (n uint64) {
	for end := min(len(s.json), s.at+19); s.at < end && isDigit(s.json[s.at]); s.at++ {
		n = n*10 + uint64(s.json[s.at]-'0')
	}
	return n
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

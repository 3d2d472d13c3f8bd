package convert

// scanner reads a value's text from left to right. A mistake sets bad, so that it is checked once, at the end.
type scanner struct {
	rest []byte
	bad  bool
}

// skip passes over the next byte if it is c.
func (p *scanner) skip(c byte) bool {
	if len(p.rest) == 0 || p.rest[0] != c {
		return false
	}
	p.rest = p.rest[1:]
	return true
}

func (p *scanner) skipWord(word string) bool {
	if len(p.rest) < len(word) || string(p.rest[:len(word)]) != word {
		return false
	}
	p.rest = p.rest[len(word):]
	return true
}

func (p *scanner) expect(c byte) {
	if !p.skip(c) {
		p.bad = true
	}
}

// digits reads any number of digits.
func (p *scanner) digits() []byte {
	n := 0
	for n < len(p.rest) && p.rest[n]-'0' <= 9 {
		n++
	}
	digits := p.rest[:n]
	p.rest = p.rest[n:]
	return digits
}

// number reads at least one digit, and a number that is at most limit.
func (p *scanner) number(limit int64) int64 {
	digits := p.digits()
	var n uint64
	for _, c := range digits {
		n = n*10 + uint64(c-'0')
	}
	if len(digits) == 0 || len(digits) > 19 || n > uint64(limit) {
		p.bad = true
		return 0
	}
	return int64(n)
}

// fraction reads the fraction of a second, if there is one, as microseconds.
func (p *scanner) fraction() int64 {
	if !p.skip('.') {
		return 0
	}
	before := len(p.rest)
	n := p.number(999999)
	length := before - len(p.rest)
	for ; length < 6; length++ {
		n *= 10
	}
	p.bad = p.bad || length > 6
	return n
}

// quoted reads up to and over a closing double quote, and undoes the backslashes before it.
func (p *scanner) quoted(s *Scratch) []byte {
	out, start := s.bytes, 0
	for i := 0; i < len(p.rest); i++ {
		switch p.rest[i] {
		case '\\':
			out, start = append(out, p.rest[start:i]...), i+1
			i++
		case '"':
			text := p.rest[start:i]
			if p.rest = p.rest[i+1:]; start == 0 {
				return text
			}
			return s.keep(append(out, text...)).Bytes
		}
	}
	p.bad = true
	return nil
}

// end returns an error unless all of the text has been read without a mistake.
func (p *scanner) end() error {
	if p.bad || len(p.rest) > 0 {
		return errSyntax
	}
	return nil
}

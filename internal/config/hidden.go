package config

// HiddenKeysProperty accepts record keys that show a column which the user has excluded, masked or truncated.
const HiddenKeysProperty = "message.key.hidden.columns"

// Hides reports whether a column is left out by the column filters, masked or hashed.
func (s *Source) Hides(schema, table, column string) (bool, error) {
	captured, err := s.Capture.Column(schema, table, column)
	if err != nil || !captured {
		return true, err
	}
	name, err := firstMatch(s.concealers(), schema+"."+table+"."+column)
	return name != "", err
}

// HidesColumns reports whether there is any rule that excludes, masks, hashes or truncates columns by name.
func (s *Source) HidesColumns() bool { return len(s.concealers())+len(s.Values.Truncations) > 0 }

// HiddenName takes the names that one column goes by, each as schema.table.column. It returns the name that the
// strictest kind of rule selects: an exclusion, a mask, a hash or a truncation. It returns "" if no rule selects any.
func (s *Source) HiddenName(names ...string) (string, error) {
	return firstMatch(append(s.concealers(), lengthMatchers(s.Values.Truncations)...), names...)
}

func (s *Source) concealers() []Matcher {
	var matchers []Matcher
	if excluded := s.Capture.Columns.Exclude; len(excluded) > 0 {
		matchers = append(matchers, excluded.Match)
	}
	matchers = append(matchers, lengthMatchers(s.Values.Masks)...)
	for _, rule := range s.Values.Hashes {
		matchers = append(matchers, rule.Columns)
	}
	return matchers
}

func lengthMatchers(rules []LengthRule) []Matcher {
	matchers := make([]Matcher, len(rules))
	for i, rule := range rules {
		matchers[i] = rule.Columns
	}
	return matchers
}

// firstMatch returns a name for the first matcher that matches any, or "".
func firstMatch(matchers []Matcher, names ...string) (string, error) {
	for _, matches := range matchers {
		for _, name := range names {
			if ok, err := matches(name); ok || err != nil {
				return name, err
			}
		}
	}
	return "", nil
}

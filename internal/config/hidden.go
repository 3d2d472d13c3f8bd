package config

import "slices"

// HiddenKeysProperty accepts record keys that show a column which the user has excluded, masked or truncated.
const HiddenKeysProperty = "message.key.hidden.columns"

// Hides reports whether a column is excluded, masked or hashed.
func (s *Source) Hides(schema, table, column string) (bool, error) {
	captured, err := s.Capture.Column(schema, table, column)
	if err != nil || !captured {
		return true, err
	}
	matchers := lengthMatchers(s.Values.Masks)
	for _, rule := range s.Values.Hashes {
		matchers = append(matchers, rule.Columns)
	}
	return anyMatches(matchers, schema+"."+table+"."+column)
}

// Truncates reports whether a column.truncate.to.N.chars property selects a column.
func (s *Source) Truncates(schema, table, column string) (bool, error) {
	return anyMatches(lengthMatchers(s.Values.Truncations), schema+"."+table+"."+column)
}

func lengthMatchers(rules []LengthRule) []Matcher {
	matchers := make([]Matcher, len(rules))
	for i, rule := range rules {
		matchers[i] = rule.Columns
	}
	return matchers
}

func anyMatches(matchers []Matcher, name string) (matched bool, err error) {
	matched = slices.ContainsFunc(matchers, func(matches Matcher) bool {
		var ok bool
		ok, err = matches(name)
		return ok || err != nil
	})
	return matched, err
}

package config

import (
	"cmp"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
)

// The properties whose names carry their arguments.
const (
	truncateRule = "column.truncate.to.<N>.chars"
	maskRule     = "column.mask.with.<N>.chars"
	hashRule     = "column.mask.hash.<algorithm>.with.salt.<salt>"
	hashRuleV2   = "column.mask.hash.v2.<algorithm>.with.salt.<salt>"
)

func readValues(s *settings) Values {
	const maxMoneyDigits = 18
	hiding := map[string]Patterns{}
	return Values{
		Decimal:          choice[DecimalMode](s, "decimal.handling.mode"),
		Time:             choice[TimeMode](s, "time.precision.mode"),
		Binary:           choice[BinaryMode](s, "binary.handling.mode"),
		IntervalAsString: choice[string](s, "interval.handling.mode") == "string",
		HstoreAsMap:      choice[string](s, "hstore.handling.mode") == "map",
		MoneyDigits:      s.integer("money.fraction.digits", 0, maxMoneyDigits),
		IncludeUnknown:   s.boolean("include.unknown.datatypes"),
		Placeholder:      readPlaceholder(s),
		OnFailure:        choice[FailureMode](s, "event.converting.failure.handling.mode"),
		SchemaNames:      choice[Adjustment](s, "schema.name.adjustment.mode"),
		FieldNames:       choice[Adjustment](s, "field.name.adjustment.mode"),
		Truncations:      readLengthRules(s, truncateRule, hiding),
		Masks:            readLengthRules(s, maskRule, hiding),
		Hashes:           readHashRules(s, hiding),
		Hiding:           hiding,
		PropagateColumns: s.matcher("column.propagate.source.type"),
		PropagateTypes:   s.matcher("datatype.propagate.source.type"),
		Keys:             readKeyRules(s),

		PublishHiddenKeys: choice[string](s, HiddenKeysProperty) == "publish",
	}
}

// matcher returns nil for an empty list.
func (s *settings) matcher(name string) Matcher {
	if patterns := s.patterns(name); patterns != nil {
		return patterns.Match
	}
	return nil
}

func readPlaceholder(s *settings) []byte {
	const name = "unavailable.value.placeholder"
	digits, isHex := strings.CutPrefix(s.text(name), "hex:")
	if !isHex {
		return []byte(digits)
	}
	decoded, err := hex.DecodeString(digits)
	if err != nil || len(decoded) == 0 {
		s.fail(name, "hex: must be followed by pairs of hexadecimal digits")
	}
	return decoded
}

func readLengthRules(s *settings, row string, hiding map[string]Patterns) []LengthRule {
	const maxLength = 1 << 30
	var rules []LengthRule
	for _, digits := range s.captures(row) {
		name := strings.Replace(row, "<N>", digits, 1)
		length, err := strconv.ParseUint(digits, 10, 31)
		if err != nil || length > maxLength {
			s.fail(name, "the length in its name must be a whole number from 0 to %d", maxLength)
		} else if columns := s.patterns(name); columns != nil {
			hiding[name] = columns
			rules = append(rules, LengthRule{columns.Match, int(length)})
		}
	}
	slices.SortStableFunc(rules, func(a, b LengthRule) int { return cmp.Compare(a.Length, b.Length) })
	return rules
}

var hashAlgorithms = []string{
	"MD5", "SHA-1", "SHA-224", "SHA-256", "SHA-384", "SHA-512", "SHA-512/224", "SHA-512/256",
	"SHA3-224", "SHA3-256", "SHA3-384", "SHA3-512",
}

func readHashRules(s *settings, hiding map[string]Patterns) []HashRule {
	var rules []HashRule
	for _, parts := range s.allCaptures(hashRule) {
		name := "column.mask.hash." + parts[0] + ".with.salt." + parts[1]
		algorithm, v2 := strings.CutPrefix(parts[0], "v2.")
		// Java also knows SHA256 for SHA-256, and SHA for SHA-1.
		known := slices.IndexFunc(hashAlgorithms, func(a string) bool {
			return indexFold([]string{a, strings.Replace(a, "SHA-", "SHA", 1), strings.TrimSuffix(a, "-1")}, algorithm) >= 0
		})
		if known < 0 {
			s.fail(name, "the algorithm in its name must be %s", oneOf(hashAlgorithms))
		} else if columns := s.patterns(name); columns != nil {
			shown := "column.mask.hash." + parts[0] + ".with.salt.<salt>"
			hiding[shown] = append(hiding[shown], columns...)
			rules = append(rules, HashRule{Columns: columns.Match, Algorithm: hashAlgorithms[known],
				Salt: Secret(parts[1]), V2: v2})
		}
	}
	return rules
}

func readKeyRules(s *settings) []KeyRule {
	const name = "message.key.columns"
	var rules []KeyRule
	for _, item := range splitTrimmed(s.text(name), ";") {
		colon := soleColon(item)
		if colon <= 0 || len(splitPatterns(item[colon+1:])) == 0 {
			s.fail(name, "%q is not of the form schema.table:column,column; a semicolon goes between tables", item)
			continue
		}
		table := s.compile(name, strings.TrimSpace(item[:colon]), true)
		if table == nil {
			continue
		}
		rule := KeyRule{Table: table.Match}
		for _, column := range s.compileAll(name, item[colon+1:], true) {
			rule.Columns = append(rule.Columns, column.Match)
		}
		rules = append(rules, rule)
	}
	return rules
}

// soleColon returns -1 unless there is exactly one colon that is not part of a group such as (?:a|b).
func soleColon(item string) int {
	colon, depth := -1, 0
	for i := 0; i < len(item); i++ {
		switch item[i] {
		case '\\':
			i++
		case '(':
			depth++
		case ')':
			depth--
		case ':':
			if depth > 0 {
				continue
			}
			if colon >= 0 {
				return -1
			}
			colon = i
		}
	}
	return colon
}

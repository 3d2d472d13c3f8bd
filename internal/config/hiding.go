package config

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// A slip in a list of what to hide publishes data, which cannot be taken back. So these lists refuse what other lists
// take as part of a name: a separator other than the comma, and a second value for the same key.

// hidingList is a list of regular expressions that hides data, with the number of parts in the names that it matches.
type hidingList struct {
	property *regexp.Regexp
	parts    int
}

var hidingLists = []hidingList{
	{regexp.MustCompile(`^(schema|message\.prefix)\.exclude\.list$`), 1},
	{regexp.MustCompile(`^table\.exclude\.list$`), 2},
	{regexp.MustCompile(`^column\.(exclude\.list$|mask\.|truncate\.)`), 3},
}

// HidesData reports whether a connector's property is a list of what to keep from Kafka.
func HidesData(name string) bool {
	return hidingOption.MatchString(name) || slices.ContainsFunc(hidingLists, func(list hidingList) bool {
		return list.property.MatchString(name)
	})
}

var hidingOption = regexp.MustCompile(`^transforms\..*\.(exclude|blacklist|fields|headers)$`)

// checkHidingPatterns refuses the slips in a list of regular expressions, if it is one that hides data.
func (s *settings) checkHidingPatterns(name string) {
	for _, list := range hidingLists {
		if !list.property.MatchString(name) {
			continue
		}
		s.refuseRepeat(name)
		for _, pattern := range splitPatterns(s.text(name)) {
			if !isSpacedName(pattern, list.parts) && !strings.HasPrefix(pattern, "(?x)") {
				s.refuseSeparator(name, pattern, protected.ReplaceAllString(pattern, ""))
			}
		}
	}
}

var (
	// protected matches the parts of a regular expression in which a separator is written on purpose.
	protected = regexp.MustCompile(`\\Q.*?(\\E|$)|\\.|\[[^\]]{1,16}\]`)
	// spacedName is a name without wildcards, in which single spaces may stand between words.
	spacedName = regexp.MustCompile(`^[\pL\pN_-]+((\\?\.| )[\pL\pN_-]+)*$`)
	// bracketed is how a list of plain names writes a separator that belongs to a name.
	bracketed = regexp.MustCompile(`\[([\s\pZ;，、；])\]`)
)

// isSpacedName reports whether a pattern, spaces and all, has the dots of exactly one qualified name, as
// public.people.first name does. Two names with a space between them would have more.
func isSpacedName(pattern string, parts int) bool {
	return parts > 1 && spacedName.MatchString(pattern) && strings.Count(pattern, ".") == parts-1
}

// hiddenNames reads a list of the names of fields or headers to hide.
func (s *settings) hiddenNames(name string) []string {
	s.refuseRepeat(name)
	names := s.list(name)
	for i, item := range names {
		s.refuseSeparator(name, item, bracketed.ReplaceAllString(item, ""))
		names[i] = bracketed.ReplaceAllString(item, "$1")
	}
	return names
}

func isSeparator(c rune) bool { return unicode.IsSpace(c) || strings.ContainsRune(";，、；", c) }

// refuseSeparator takes an item of a list, and what is left of it without the separators that are there on purpose.
func (s *settings) refuseSeparator(name, item, unprotected string) {
	if strings.ContainsFunc(unprotected, isSeparator) {
		s.fail(name, "%q would be taken as one name, and hide nothing; put a comma between the items, "+
			"or in YAML a dash before each. "+
			"Write a space or semicolon that is part of a name in brackets, as in first[ ]name", item)
	}
}

func (s *settings) refuseRepeat(name string) {
	last := s.lookup(name)
	if last == nil {
		return
	}
	for _, e := range s.entries[last.key] {
		if e.layer == last.layer && e.value != last.value && strings.TrimSpace(e.value) != "" {
			s.fail(name, "is also set at %s, and only one value can count; join the two lists with a comma", e.at)
		}
	}
}

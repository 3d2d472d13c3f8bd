package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxChain is how many aliases one list may have.
const maxChain = 100

// readTransforms fills in source.Transforms and source.Reselects. The converters must have been read.
func readTransforms(s *settings, source *Source) {
	predicates := map[string]Predicate{}
	for _, alias := range s.aliases("predicates") {
		predicates[alias] = Predicate{}
		if class, options := openPlugin(s, predicateClasses, nil, "predicates."+alias+"."); class != nil {
			predicates[alias] = class.read(options)
			options.refuseUnread(class.name)
		}
	}
	for _, alias := range s.aliases("transforms") {
		class, options := openPlugin(s, transformClasses, linkOptions, "transforms."+alias+".")
		if class == nil {
			continue
		}
		t := Transform{Alias: alias, Class: simpleName(class.name), When: readCondition(options, predicates), Operation: class.read(options)}
		side, converter := "$Value", source.Value
		if t.OnKey = strings.HasSuffix(strings.ToLower(options.text("type")), "$key"); t.OnKey {
			side, converter = "$Key", source.Key
		}
		if class.sided {
			t.Class += side
		}
		t.NullAsDefault = converter.NullAsDefault
		if options.table.find(options.prefixes[0]+nullOption.name) != nil && options.isSet(nullOption.name) {
			t.NullAsDefault = options.boolean(nullOption.name)
		}
		options.refuseUnread(class.name)
		source.Transforms = append(source.Transforms, t)
	}
	for _, alias := range s.aliases("post.processors") {
		prefix := "post.processors." + alias + "."
		if s.lookup(prefix+"type") == nil && s.lookup(alias+".type") != nil {
			prefix = alias + "."
		}
		if class, options := openPlugin(s, processorClasses, nil, prefix); class != nil {
			source.Reselects = append(source.Reselects, class.read(options))
			options.refuseUnread(class.name)
		}
	}
	for side, converter := range map[string]Converter{"key": source.Key, "value": source.Value} {
		if converter.Format == Bytes && converter.Delegate == nil && !s.isSet("transforms") {
			s.fail(side+".converter", "writes only bytes, and without a transform such as EventRouter or ExtractField every %s is a struct", side)
		}
	}
}

func (s *settings) aliases(name string) []string {
	aliases := s.list(name)
	if len(aliases) > maxChain {
		s.fail(name, "lists more than %d aliases", maxChain)
		return nil
	}
	for i, alias := range aliases {
		if slices.Contains(aliases[:i], alias) {
			s.fail(name, "lists %q twice", alias)
			return aliases[:i]
		}
	}
	return aliases
}

// openPlugin returns the class that prefix+"type" names, and a view that knows just its options.
// After a mistake the class is nil.
func openPlugin[T any](s *settings, classes []pluginClass[T], shared []property, prefix string) (*pluginClass[T], *settings) {
	view := func(options []property) *settings {
		own := *s.connector
		own.table = new(table).mount([]section{{rows: slices.Concat(pluginOptions, shared, options)}}, prefix)
		return &settings{&own, []string{prefix}}
	}
	bare := view(nil)
	bare.require("type")
	value := bare.text("type")
	name, side, _ := strings.Cut(value, "$")
	i := slices.IndexFunc(classes, func(c pluginClass[T]) bool { return isClass(name, c.name) })
	sided := indexFold([]string{"Key", "Value"}, side) >= 0
	switch {
	case value == "":
	case i < 0:
		bare.fail("type", "walpost has no %s; %s", value, nearestClass(classes, simpleName(name)))
	case classes[i].sided && !sided:
		bare.fail("type", "%q must end in $Key or $Value; a shell or a Compose file takes an unquoted $ for a variable", value)
	case !classes[i].sided && name != value:
		bare.fail("type", "%q has no such form; use %s", value, classes[i].name)
	default:
		return &classes[i], view(classes[i].options)
	}
	for _, option := range bare.captures("<option>") {
		bare.lookup(option) // They are no further mistakes.
	}
	return nil, nil
}

func nearestClass[T any](classes []pluginClass[T], simple string) string {
	simple = simple[:min(len(simple), maxKeyLength)]
	if advice, ok := nearestTransforms[simple]; ok {
		return advice
	}
	distance := func(c pluginClass[T]) int {
		return levenshtein.ComputeDistance(strings.ToLower(simple), strings.ToLower(simpleName(c.name)))
	}
	nearest := slices.MinFunc(classes, func(a, b pluginClass[T]) int { return cmp.Compare(distance(a), distance(b)) })
	return "it cannot load Java classes. The nearest that it has is " + nearest.name + ", and docs/transforms.md lists all"
}

// refuseUnread judges the options that a class's reader has not asked for. Kafka Connect passes over a misspelt one,
// and so leaves a field unmasked.
func (s *settings) refuseUnread(class string) {
	prefix := s.prefixes[0]
	for _, option := range s.captures("<option>") {
		// One alias may be the start of another, as mask is of mask.key.
		ofOther := slices.ContainsFunc(s.captures("<alias>.type"), func(alias string) bool { return strings.HasPrefix(option, alias+".") })
		if ofOther {
			continue
		}
		switch row := s.table.find(prefix + option); {
		case !s.isSet(option):
		case row == nil:
			nearest, _ := s.table.nearest(prefix+option, maxKeyLength)
			s.fail(option, "is no option of %s; the nearest is %s", simpleName(class), strings.TrimPrefix(nearest, prefix))
		case row.support == isRefused:
			s.fail(option, "is not supported: %s", plain(row.doc))
		}
	}
}

func readCondition(s *settings, predicates map[string]Predicate) *Predicate {
	alias, negate := s.text("predicate"), s.boolean("negate")
	predicate, listed := predicates[alias]
	switch {
	case alias == "" && negate:
		s.fail("negate", "needs a predicate")
	case alias != "" && !listed:
		s.fail("predicate", "%q is not among the aliases in predicates", alias)
	case listed:
		predicate.Negate = negate
		return &predicate
	}
	return nil
}

func readTopicPredicate(s *settings) Predicate {
	s.require("pattern")
	return Predicate{Topic: s.compile("pattern", s.text("pattern"), false)}
}

func readHeaderPredicate(s *settings) Predicate {
	s.require("name")
	return Predicate{Header: s.text("name")}
}

// textOrEmpty is for the options in which an empty value stands for itself, and not for the default.
func (s *settings) textOrEmpty(name string) string {
	if s.lookup(name) != nil && !s.isSet(name) {
		return ""
	}
	return s.text(name)
}

// rewrite returns nil after a mistake.
func (s *settings) rewrite(regex, replacement string) *Rewrite {
	for _, name := range []string{regex, replacement} {
		if s.row(name).def == "" {
			s.require(name)
		}
	}
	pattern := s.compile(regex, s.text(regex), false)
	if pattern == nil || s.text(regex) == "" {
		return nil
	}
	rewrite, err := newRewrite(pattern, s.text(replacement))
	if err != nil {
		s.fail(replacement, "%q is no replacement: %v", s.text(replacement), err)
	}
	return rewrite
}

// pair reads left:right.
func (s *settings) pair(name, item, form string) (left, right string) {
	parts := splitTrimmed(item, ":")
	if len(parts) != 2 {
		s.fail(name, "%q is not of the form %s", item, form)
		return "", ""
	}
	return parts[0], parts[1]
}

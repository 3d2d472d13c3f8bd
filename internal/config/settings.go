package config

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// settings reads the properties of one connector as typed values. A mistake is recorded and yields the default,
// so that reading goes on and finds the others.
type settings struct {
	*connector
	// prefixes are tried in turn before a name, within each layer.
	prefixes []string
}

// connector is what every view of one connector's settings shares.
type connector struct {
	report    *report
	table     *table
	providers *providers
	// fence is nil unless the connector was posted to a worker.
	fence *fence
	// at is the place for mistakes that have no line of their own.
	at      Place
	entries map[string][]*entry
	// isPipeline is set unless the file is one that Kafka Connect also reads.
	isPipeline bool
	// offline is set for a source that is read only for the sake of its sinks. Its secrets need not be at hand.
	offline bool
	// failed holds the entries whose placeholders are unresolved. Nothing more is said about those.
	failed map[*entry]bool
}

// below is the view of the properties whose names start with prefix.
func (s *settings) below(prefix string) *settings {
	prefixes := make([]string, len(s.prefixes))
	for i, outer := range s.prefixes {
		prefixes[i] = outer + prefix
	}
	return s.under(prefixes...)
}

func (s *settings) under(prefixes ...string) *settings { return &settings{s.connector, prefixes} }

func (s *settings) row(name string) *property {
	row := s.table.find(s.prefixes[0] + name)
	if row == nil {
		panic("config: " + s.prefixes[0] + name + " is read, but is not in the table of properties")
	}
	return row
}

// lookup returns the entry that counts, or nil.
func (s *settings) lookup(name string) *entry {
	var best *entry
	for _, prefix := range slices.Backward(s.prefixes) {
		for _, e := range s.entries[prefix+name] {
			e.used = true
			if best == nil || e.layer >= best.layer {
				best = e
			}
		}
	}
	return best
}

// isSet reports whether a property has a value. An empty one stands for the default.
func (s *settings) isSet(name string) bool {
	e := s.lookup(name)
	if e == nil {
		return false
	}
	value, err := s.resolve(e)
	return err != nil || strings.TrimSpace(value) != ""
}

func (s *settings) resolve(e *entry) (string, error) {
	if e.literal {
		return e.value, nil
	}
	return s.providers.expand(e.value, s.fenceFor(e))
}

// hasAny reports whether any key, read or not, starts with one of the view's prefixes and then with prefix.
func (s *settings) hasAny(prefix string) bool { return len(s.captures(prefix+"<rest>")) > 0 }

// captures returns, sorted, what stands for the first wildcard of name in the keys that are there.
func (s *settings) captures(name string) []string {
	var found []string
	for _, parts := range s.allCaptures(name) {
		found = append(found, parts[0])
	}
	return slices.Compact(found)
}

func (s *settings) allCaptures(name string) [][]string {
	var found [][]string
	for key := range s.entries {
		for _, prefix := range s.prefixes {
			if parts, ok := capture(prefix+name, key); ok {
				found = append(found, parts)
			}
		}
	}
	slices.SortFunc(found, slices.Compare)
	return found
}

func (s *settings) require(names ...string) {
	for _, name := range names {
		if !s.isSet(name) {
			s.fail(name, "is required: %s", asClause(s.row(name).doc))
		}
	}
}

// asClause makes the first sentence of a row's doc fit after a colon.
func asClause(doc string) string {
	doc, _, _ = strings.Cut(doc, ". ")
	return plain(doc)
}

// plain makes a row's doc fit into a message.
func plain(doc string) string {
	doc = strings.TrimSuffix(strings.ReplaceAll(doc, "`", ""), ".")
	word, _, _ := strings.Cut(doc, " ")
	if word != "" && word[1:] == strings.ToLower(word[1:]) && !slices.Contains([]string{"Kafka", "Java", "Debezium", "Avro"}, strings.TrimSuffix(word, "'s")) {
		return strings.ToLower(doc[:1]) + doc[1:]
	}
	return doc
}

// fail records a mistake in a property. Arguments that would give a secret away are hidden.
func (s *settings) fail(name, format string, args ...any) {
	s.record(s.report.fail, name, format, args)
}

// note records a warning for the log.
func (s *settings) note(name, format string, args ...any) {
	s.record(s.report.warn, name, format, args)
}

func (s *settings) record(add func(Place, string, string, ...any), name, format string, args []any) {
	e := s.lookup(name)
	if e == nil {
		add(s.at, s.prefixes[len(s.prefixes)-1]+name, format, args...)
		return
	}
	if s.failed[e] {
		return
	}
	if row := s.table.find(e.key); (row != nil && row.secret) || placeholder.MatchString(e.value) {
		value, _ := s.resolve(e)
		args = withoutSecret(args, value)
	}
	if doubt := doubtAbout(e.value); doubt != "" {
		format += " (" + doubt + ")"
	}
	add(e.at, e.key, format, args...)
}

var (
	inQuotes      = regexp.MustCompile(`^("[^"]*"|'[^']*')$`)
	withComment   = regexp.MustCompile(`\s#\s`)
	shellVariable = regexp.MustCompile(`^\$\{[A-Z][A-Z0-9_]*(:-.*)?\}$`)
)

// doubtAbout names what a shell would make of a value that Kafka Connect, and so walpost, takes as it stands.
func doubtAbout(value string) string {
	switch {
	case inQuotes.MatchString(value):
		return "the quotes count as part of the value"
	case withComment.MatchString(value):
		return "the # and what follows count as part of the value"
	case shellVariable.MatchString(value):
		return "an environment variable is written ${env:NAME}"
	}
	return ""
}

func withoutSecret(args []any, secret string) []any {
	const telling = 4 // Hiding anything shorter inside a sentence would garble it.
	args = slices.Clone(args)
	for i, arg := range args {
		_, isText := arg.(string)
		if _, isError := arg.(error); !isText && !isError {
			continue
		}
		text := fmt.Sprint(arg)
		if text != "" && strings.Contains(secret, text) {
			text = hidden
		}
		for _, piece := range append([]string{secret}, splitList(secret)...) {
			if len(piece) >= telling {
				text = strings.ReplaceAll(text, piece, hidden)
			}
		}
		args[i] = text
	}
	return args
}

// exact returns the value with its placeholders resolved and its spaces kept.
func (s *settings) exact(name string) string {
	row := s.row(name)
	if !s.isSet(name) {
		return row.def
	}
	e := s.lookup(name)
	value, err := s.resolve(e)
	if err != nil {
		// Sinks take their converters from the source, but not its logins.
		isLogin := strings.HasPrefix(e.key, "database.") || (row.secret && !strings.Contains(e.key, ".converter."))
		if !s.offline || !isLogin {
			s.report.fail(e.at, e.key, "%v", err)
		}
		s.failed[e] = true
		return row.def
	}
	return value
}

func (s *settings) text(name string) string { return strings.TrimSpace(s.exact(name)) }

// secret keeps spaces, but not the line break that a file or a YAML block leaves at the end.
func (s *settings) secret(name string) Secret {
	return Secret(strings.TrimRight(s.exact(name), "\r\n"))
}

func (s *settings) boolean(name string) bool {
	switch value := s.text(name); strings.ToLower(value) {
	case "true":
		return true
	case "false", "":
		return false
	default:
		s.fail(name, "%q is neither true nor false", value)
		return s.row(name).def == "true"
	}
}

// integer returns zero for a property with neither value nor default.
func (s *settings) integer(name string, least, most int) int {
	value := s.text(name)
	n, err := strconv.Atoi(strings.TrimSuffix(value, ".0")) // Some templates print every number as a float.
	if value == "" || (err == nil && least <= n && n <= most) {
		return n
	}
	s.fail(name, "%q is not a whole number from %d to %d", value, least, most)
	n, _ = strconv.Atoi(s.row(name).def)
	return n
}

func (s *settings) millis(name string) time.Duration {
	return time.Duration(s.integer(name, 0, math.MaxInt32)) * time.Millisecond
}

func (s *settings) list(name string) []string { return splitList(s.text(name)) }

func splitList(text string) []string { return splitTrimmed(text, ",") }

func splitTrimmed(text, separator string) []string {
	var items []string
	for item := range strings.SplitSeq(text, separator) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// choice returns one of the row's values, spelt as there.
func choice[T ~string](s *settings, name string) T {
	value := s.text(name)
	if value == "" {
		return ""
	}
	return T(s.choose(name, value))
}

// choices is [choice] for a list.
func (s *settings) choices(name string) []string {
	items := s.list(name)
	for i, item := range items {
		items[i] = s.choose(name, item)
	}
	return items
}

func (s *settings) choose(name, value string) string {
	row := s.row(name)
	if i := indexFold(row.values, value); i >= 0 {
		return row.values[i]
	}
	s.fail(name, "%q is not supported; use %s", value, oneOf(row.values))
	return row.def
}

func indexFold(values []string, value string) int {
	return slices.IndexFunc(values, func(v string) bool { return strings.EqualFold(v, value) })
}

// patterns reads a list of expressions that ignore case, as Debezium's do.
func (s *settings) patterns(name string) Patterns {
	s.checkHidingPatterns(name)
	return s.compileAll(name, s.text(name), true)
}

// exactPatterns reads a list of expressions that respect case, as Kafka's do.
func (s *settings) exactPatterns(name string) Patterns {
	return s.compileAll(name, s.text(name), false)
}

func (s *settings) compileAll(name, list string, ignoreCase bool) Patterns {
	sources := splitPatterns(list)
	if len(sources) > maxPatterns {
		s.fail(name, "has more than %d regular expressions; let one match many names", maxPatterns)
		return nil
	}
	var patterns Patterns
	for _, source := range sources {
		if pattern := s.compile(name, source, ignoreCase); pattern != nil {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

// compile returns nil after a mistake.
func (s *settings) compile(name, source string, ignoreCase bool) *Pattern {
	pattern, err := CompilePattern(source, ignoreCase)
	if err != nil {
		s.fail(name, "%v", err)
	}
	return pattern
}

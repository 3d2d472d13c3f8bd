package config

import (
	"cmp"
	"slices"
	"strings"
)

// Options is what the command line adds to a file.
type Options struct {
	// WorkerFile is the path of a Kafka Connect worker's properties, if there is one.
	WorkerFile string
	// Set holds overrides in the form key=value.
	Set  []string
	Need Need
}

// Need says which parts of a file the caller will use. The secrets of the others need not be at hand.
type Need int

// The needs.
const (
	Anything Need = iota
	OnlySource
	OnlySinks
)

// Load reads a file in any of the forms. Its error is an [*Error] with every mistake found.
func Load(path string, options Options) (*Pipeline, error) {
	text, err := readDocument(path)
	if err != nil {
		return nil, &Error{[]Remark{{Place: Place{File: path}, Message: "cannot read the file: " + err.Error()}}}
	}
	return parse(path, text, options)
}

func parse(file, text string, options Options) (*Pipeline, error) {
	l := &loader{report: &report{}, file: file, files: map[string][]*entry{}}
	l.document = parseDocument(file, text, l.report)
	if options.WorkerFile != "" {
		l.worker = l.readWorker(options.WorkerFile)
	}
	if l.document == nil {
		return nil, l.err()
	}
	l.admit(l.worker, workerLayer)
	l.admit(l.shared, sharedLayer)
	for _, p := range l.parts {
		l.admit(p.entries, ownLayer)
	}
	l.override(options.Set)

	pipeline := l.build(options.Need)
	if err := l.err(); err != nil {
		return nil, err
	}
	pipeline.Warnings = inOrder(l.warnings)
	return pipeline, nil
}

// loader is the state of one [Load].
type loader struct {
	*report
	*document
	file   string
	worker []*entry
	files  map[string][]*entry
	// fence is nil unless the connector was posted to a worker.
	fence *fence
}

func (l *loader) readWorker(path string) []*entry {
	text, err := readDocument(path)
	if err != nil {
		l.fail(Place{File: path}, "", "cannot read the worker's configuration: %v", err)
		return nil
	}
	if firstContent(text) == "" {
		return nil
	}
	d := parseDocument(path, text, l.report)
	if d == nil {
		return nil
	}
	if d.isPipeline || len(d.parts) != 1 {
		l.fail(Place{File: path}, "", "this must be the properties of a Kafka Connect worker, such as connect-distributed.properties")
		return nil
	}
	return d.parts[0].entries
}

// admit puts entries in their layer. Of a key that is set twice the last value counts, as in Kafka Connect.
func (l *loader) admit(entries []*entry, in layer) {
	seen := map[string]*entry{}
	for _, e := range entries {
		e.layer = in
		if len(e.key) > maxKeyLength {
			l.fail(e.at, "", "this key is longer than the limit of %d characters", maxKeyLength)
			e.key, e.value, e.used = "", "", true
		}
		if earlier := seen[e.key]; earlier != nil && earlier.value != e.value {
			l.warn(e.at, e.key, "is also set on line %d; the later value counts", earlier.at.Line)
		}
		seen[e.key] = e
		if doubt := doubtAbout(e.value); doubt != "" {
			l.warn(e.at, e.key, "%s", doubt)
		}
	}
}

// override gives each --set to the parts that it is meant for.
func (l *loader) override(flags []string) {
	at := Place{File: "--set"}
	for i, flag := range flags {
		key, value, ok := strings.Cut(flag, "=")
		if key = strings.TrimSpace(key); !ok || key == "" || len(key) > maxKeyLength {
			l.fail(at, "", "number %d is not of the form key=value", i+1)
			continue
		}
		key, parts := l.addressed(key)
		e := &entry{key: key, value: value, at: at, layer: flagLayer}
		for _, p := range parts {
			p.entries = append(p.entries, e)
		}
	}
}

// addressed understands source.KEY and sinks.NAME.KEY. A bare key goes to every part that knows it.
func (l *loader) addressed(key string) (string, []*part) {
	var knowing []*part
	for _, p := range l.parts {
		scope := "source."
		if p.isSink {
			scope = "sinks." + p.get("name") + "."
		}
		if bare, ok := strings.CutPrefix(key, scope); ok {
			return bare, []*part{p}
		}
		if p.table().find(key) != nil {
			knowing = append(knowing, p)
		}
	}
	if i := slices.IndexFunc(l.parts, func(p *part) bool { return !p.isSink }); i >= 0 && (key == "name" || knowing == nil) {
		return key, l.parts[i : i+1]
	}
	if knowing == nil {
		return key, l.parts[:1]
	}
	return key, knowing
}

func (p *part) table() *table {
	if p.isSink {
		return sinkTable()
	}
	return sourceTable()
}

func (l *loader) build(need Need) *Pipeline {
	pipeline := &Pipeline{}
	var read []*part
	for _, p := range l.parts {
		switch {
		case p.isSink:
		case pipeline.Source != nil:
			l.fail(p.at, "", "this is a second source; a file holds one, so run a walpost for each")
		case l.isForeign(p, sourceClass):
			return nil
		default:
			s := l.settings(p)
			s.offline = need == OnlySinks
			pipeline.Source, read = readSource(s), append(read, p)
			if l.isPipeline && len(l.parts) > 1 && !s.isSet("include.unknown.datatypes") {
				pipeline.Source.Values.IncludeUnknown = true // A copy of a table should have all its columns.
			}
		}
	}
	names := map[string]bool{}
	for _, p := range l.parts {
		if !p.isSink || need == OnlySource {
			continue
		}
		if l.isForeign(p, sinkClass) {
			return nil
		}
		s := l.settings(p)
		sink := readSink(s, pipeline.Source)
		if names[sink.Name] && sink.Name != "" {
			s.fail("name", "two sinks are called %q; each needs a name of its own, which is its consumer group", sink.Name)
		}
		names[sink.Name] = true
		pipeline.Sinks, read = append(pipeline.Sinks, sink), append(read, p)
	}

	switch at := (Place{File: l.file}); {
	case need == OnlySource && pipeline.Source == nil:
		l.fail(at, "", `the file has no source, only sinks; run those with "walpost sink"`)
	case need == OnlySinks && pipeline.Sinks == nil:
		l.fail(at, "", `the file has no sinks, only a source; run that with "walpost connect"`)
	default:
		pipeline.Ignored = l.judgeUnread(read)
	}
	return pipeline
}

// The connectors that walpost stands in for.
const (
	sourceClass = "io.debezium.connector.postgresql.PostgresConnector"
	sinkClass   = "io.debezium.connector.jdbc.JdbcSinkConnector"
)

// isForeign reports another kind of connector with one mistake, rather than one for each of its properties.
func (l *loader) isForeign(p *part, class string) bool {
	s := l.settings(p)
	value := s.text("connector.class")
	if value == "" || isClass(value, class) {
		return false
	}
	s.fail("connector.class", "walpost cannot stand in for %q, only for %s and %s", value, sourceClass, sinkClass)
	return true
}

// homonyms mean one thing to a worker or a Kafka client, and another to a connector.
var homonyms = []string{"heartbeat.interval.ms", "group.id"}

func (l *loader) settings(p *part) *settings {
	c := &connector{
		report: l.report, table: p.table(), at: p.at, isPipeline: l.isPipeline, fence: l.fence,
		entries: map[string][]*entry{}, failed: map[*entry]bool{},
		providers: &providers{classes: map[string]string{}, files: l.files},
	}
	for _, e := range slices.Concat(l.worker, l.shared, p.entries) {
		if e.layer >= ownLayer || !slices.Contains(homonyms, e.key) {
			c.entries[e.key] = append(c.entries[e.key], e)
		}
	}
	s := &settings{c, []string{""}}
	if l.fence != nil {
		c.providers.classes = l.fence.classes
		return s
	}
	s.lookup("config.providers") // Every alias with a class counts.
	for _, alias := range s.captures("config.providers.<alias>.class") {
		c.providers.classes[alias] = s.text("config.providers." + alias + ".class")
	}
	return s
}

// judgeUnread refuses what no reader asked for, unless it is harmless. It returns the harmless keys.
func (l *loader) judgeUnread(read []*part) []string {
	var harmless []string
	judge := func(e *entry, own *table, others ...*table) {
		if e.used {
			return
		}
		row := own.find(e.key)
		for _, other := range others {
			row = cmp.Or(row, other.find(e.key))
		}
		value := strings.TrimSpace(e.value)
		switch {
		case row == nil && !l.failUnknown(e, own), row != nil && row.support != isRefused:
			harmless = append(harmless, printable(e.key))
		case row != nil && value != "" && indexFold(row.values, value) < 0:
			l.fail(e.at, e.key, "is not supported: %s", plain(row.doc))
		}
	}
	for _, e := range slices.Concat(l.worker, l.shared) {
		judge(e, read[0].table(), sourceTable(), sinkTable())
	}
	for _, p := range read {
		for _, e := range p.entries {
			judge(e, p.table())
		}
	}
	slices.Sort(harmless)
	return slices.Compact(harmless)
}

// failUnknown reports whether it has refused the key. A worker's file also serves plug-ins and start scripts,
// so there only what looks like a slip of the finger is refused.
func (l *loader) failUnknown(e *entry, own *table) bool {
	const (
		slip    = 2   // edits
		patient = 200 // mistakes, after which the search for a near name is not worth its time
	)
	if len(l.mistakes) > patient {
		l.fail(e.at, e.key, "unknown property")
		return true
	}
	if e.layer == workerLayer {
		if name, _ := own.nearest(e.key, slip); name == "" || own.find(name).support != isSupported {
			return false
		}
	}
	switch name, distance := own.nearest(e.key, maxKeyLength); {
	case own == sourceTable() && sinkTable().find(e.key) != nil:
		l.fail(e.at, e.key, "is a property of a sink, not of the source")
	case own == sinkTable() && sourceTable().find(e.key) != nil:
		l.fail(e.at, e.key, "is a property of the source, not of a sink")
	case distance <= max(slip, len(e.key)/3):
		l.fail(e.at, e.key, "unknown property; did you mean %s?", name)
	default:
		l.fail(e.at, e.key, "unknown property; the nearest known one is %s, and docs/properties.md lists all", name)
	}
	return true
}

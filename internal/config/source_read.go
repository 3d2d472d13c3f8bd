package config

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/walpost/walpost/envelope"
)

func readSource(s *settings) *Source {
	s.require("name", "topic.prefix")
	choice[string](s, "exactly.once.support")
	source := &Source{
		Name:        s.text("name"),
		Kafka:       s.kafka(producerRole),
		Database:    s.sourceDatabase(),
		Slot:        readSlot(s),
		Publication: readPublication(s),
		Capture:     readCapture(s),
		Events:      readEvents(s),
		Values:      readValues(s),
		Topics:      readTopics(s),
		Key:         s.converter("key"),
		Value:       s.converter("value"),
		Heartbeat:   Heartbeat{Interval: s.millis("heartbeat.interval.ms"), Query: s.text("heartbeat.action.query")},
		Canary:      readCanary(s),
		Snapshot:    readSnapshot(s),
		Retry:       Retry{Max: s.integer("errors.max.retries", -1, math.MaxInt32), MaxWait: s.millis("retriable.restart.connector.wait.ms")},
	}
	source.Admin, source.Consumer = s.kafkaBeside(adminRole, source.Kafka), s.kafkaBeside(consumerRole, source.Kafka)
	readSignals(s, source)
	readTransforms(s, source)

	// Debezium does both of these without being asked, and consumers may have come to rely on them.
	if source.Slot.DriverFlush && source.Heartbeat.Interval == 0 && !source.Events.TransactionMetadata {
		source.Heartbeat.Interval = 10 * time.Minute
	}
	if source.Values.FieldNames == AdjustNone && (s.namesAvro("key", source.Key) || s.namesAvro("value", source.Value)) {
		source.Values.FieldNames = AdjustAvro
	}
	if source.Heartbeat.Query != "" && source.Heartbeat.Interval == 0 {
		s.note("heartbeat.action.query", "never runs, because heartbeat.interval.ms is not set")
	}
	return source
}

var slotName = regexp.MustCompile(`^[a-z0-9_]{1,63}$`)

func readSlot(s *settings) Slot {
	choice[string](s, "plugin.name")
	flush := choice[string](s, "lsn.flush.mode")
	if !s.boolean("flush.lsn.source") && !s.isSet("lsn.flush.mode") {
		flush = "manual"
	}
	slot := Slot{
		Name:           s.text("slot.name"),
		Failover:       s.boolean("slot.failover"),
		DropOnStop:     s.boolean("slot.drop.on.stop"),
		StreamParams:   readStreamParams(s),
		StatusInterval: time.Duration(s.integer("status.update.interval.ms", 1, math.MaxInt32)) * time.Millisecond,
		Confirm:        flush != "manual",
		DriverFlush:    flush == "connector_and_driver",
		Mismatch:       choice[MismatchStrategy](s, "offset.mismatch.strategy"),
	}
	if !slotName.MatchString(slot.Name) {
		s.fail("slot.name", "%q is not the name of a slot, which has up to 63 lower-case letters, digits and underscores", slot.Name)
	}
	return slot
}

// readStreamParams allows only what leaves the protocol as the connector reads it.
func readStreamParams(s *settings) map[string]string {
	const name = "slot.stream.params"
	var params map[string]string
	for _, item := range splitTrimmed(s.text(name), ";") {
		key, value, _ := strings.Cut(strings.ToLower(item), "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if key != "origin" || (value != "none" && value != "any") {
			s.fail(name, "%q is not supported; only origin=none and origin=any are", item)
			continue
		}
		params = map[string]string{key: value}
	}
	return params
}

var identityRule = regexp.MustCompile(`(?is)^(.+?)\s*:\s*(?:(DEFAULT|FULL|NOTHING)|(INDEX)\s+(.+))$`)

func readPublication(s *settings) Publication {
	const maxIdentifier = 63
	p := Publication{
		Name:       s.text("publication.name"),
		Autocreate: choice[Autocreate](s, "publication.autocreate.mode"),
		ViaRoot:    s.boolean("publish.via.partition.root"),
	}
	if len(p.Name) > maxIdentifier {
		s.fail("publication.name", "is longer than PostgreSQL's limit of %d bytes", maxIdentifier)
	}
	const name = "replica.identity.autoset.values"
	for _, item := range splitPatterns(s.text(name)) {
		parts := identityRule.FindStringSubmatch(item)
		if parts == nil {
			s.fail(name, "%q is not of the form TABLES:FULL, TABLES:DEFAULT, TABLES:NOTHING or TABLES:INDEX NAME", item)
			continue
		}
		if tables := s.compile(name, parts[1], true); tables != nil {
			p.Identities = append(p.Identities, IdentityRule{tables, IdentityKind(strings.ToUpper(parts[2] + parts[3])), parts[4]})
		}
	}
	return p
}

func readCapture(s *settings) Capture {
	filter := func(kind string) Filter {
		include, exclude := kind+".include.list", kind+".exclude.list"
		if s.isSet(include) && s.isSet(exclude) {
			s.fail(exclude, "cannot be set together with %s; keep one of them", include)
		}
		return Filter{s.patterns(include), s.patterns(exclude)}
	}
	return Capture{
		Schemas: filter("schema"), Tables: filter("table"), Columns: filter("column"), Messages: filter("message.prefix"),
		Builtin: !s.boolean("table.ignore.builtin"),
	}
}

func readEvents(s *settings) Events {
	onFailure, tolerance := choice[string](s, "event.processing.failure.handling.mode"), choice[string](s, "errors.tolerance")
	events := Events{
		Skipped:             map[envelope.Op]bool{},
		Tombstones:          s.boolean("tombstones.on.delete"),
		SkipUnchanged:       s.boolean("skip.messages.without.change"),
		TransactionMetadata: s.boolean("provide.transaction.metadata"),
		ContextHeaders:      s.boolean("extended.headers.enabled"),
		Unavailable:         choice[UnavailableMode](s, "unavailable.value.handling.mode"),
		SkipFailed:          onFailure != "fail" || tolerance == "all",
	}
	const deadLetters = "errors.deadletterqueue.topic.name"
	if events.SkipFailed {
		events.DeadLetters = s.topicName(deadLetters)
		events.DeadLettersReplicas = int16(s.integer("errors.deadletterqueue.topic.replication.factor", -1, math.MaxInt16))
	} else if s.isSet(deadLetters) {
		s.note(deadLetters, "is not used, because errors.tolerance is not all")
	}
	skipped := s.choices("skipped.operations")
	if len(skipped) > 1 && slices.Contains(skipped, "none") {
		s.fail("skipped.operations", "none cannot stand beside other operations")
	}
	for _, op := range skipped {
		if op != "none" && op != "r" { // Debezium accepts r, but skips no snapshot for it.
			events.Skipped[envelope.Op(op[0])] = true
		}
	}
	return events
}

func readSnapshot(s *settings) Snapshot {
	const (
		maxThreads = 256
		overrides  = "snapshot.select.statement.overrides"
	)
	snapshot := Snapshot{
		Mode:      choice[SnapshotMode](s, "snapshot.mode"),
		Threads:   s.integer("snapshot.max.threads", 1, maxThreads),
		Tables:    s.patterns("snapshot.include.collection.list"),
		Overrides: map[string]string{},
	}
	if snapshot.Mode == "never" || snapshot.Mode == "schema_only" {
		snapshot.Mode = SnapshotNoData
	}
	for _, item := range s.list(overrides) {
		schema, table := s.tableName(overrides, item)
		name := overrides + "." + item
		if !s.isSet(name) {
			name = overrides + "." + schema + "." + table
		}
		switch {
		case table == "":
		case s.isSet(name):
			snapshot.Overrides[schema+"."+table] = s.text(name)
		default:
			s.note(overrides, "%s is not set, so the whole table is read", name)
		}
	}
	return snapshot
}

var qualifiedName = regexp.MustCompile(`^("(?:[^"]|"")+"|[^".]+)\.("(?:[^"]|"")+"|[^".]+)$`)

// tableName reads schema.table, in which either part may be in double quotes. Letter case is kept, as Debezium keeps it.
func (s *settings) tableName(name, text string) (schema, table string) {
	parts := qualifiedName.FindStringSubmatch(text)
	if parts == nil {
		s.fail(name, "%q is not of the form schema.table; put a part that holds a dot in double quotes", text)
		return "", ""
	}
	unquote := func(part string) string {
		if part[0] != '"' {
			return part
		}
		return strings.ReplaceAll(part[1:len(part)-1], `""`, `"`)
	}
	return unquote(parts[1]), unquote(parts[2])
}

// readSignals fills in source.Signals, and what signals add to the capture and the topics.
func readSignals(s *settings, source *Source) {
	const maxChunk = 10_000_000
	channels, notifications := s.choices("signal.enabled.channels"), s.choices("notification.enabled.channels")
	signals := Signals{
		FromTable:        slices.Contains(channels, "source"),
		ChunkSize:        s.integer("incremental.snapshot.chunk.size", 1, maxChunk),
		RowsPerSecond:    s.integer("incremental.snapshot.max.rows.per.second", 0, math.MaxInt32),
		DeleteWatermarks: choice[string](s, "incremental.snapshot.watermarking.strategy") == "insert_delete",
		ReadOnly:         s.boolean("read.only"),
		LogNotifications: slices.Contains(notifications, "log"),
	}
	if table := s.text("signal.data.collection"); table != "" {
		// Configurations copied from SQL Server's start with the database.
		if short := strings.TrimPrefix(table, source.Database.Name+"."); qualifiedName.MatchString(short) {
			table = short
		}
		signals.Schema, signals.Table = s.tableName("signal.data.collection", table)
	}
	if slices.Contains(channels, "kafka") {
		if signals.Topic = s.topicName("signal.kafka.topic"); signals.Topic == "" {
			signals.Topic = source.Topics.Prefix + "-signal"
		}
		signals.Kafka, signals.Group = s.signalKafka(source.Consumer), s.text("signal.kafka.groupId")
	}
	if slices.Contains(notifications, "sink") {
		s.require("notification.sink.topic.name")
		source.Topics.Notification = s.topicName("notification.sink.topic.name")
	}
	source.Signals, source.Capture.SignalSchema, source.Capture.SignalTable = signals, signals.Schema, signals.Table
}

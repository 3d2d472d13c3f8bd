package config

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
)

func readSink(s *settings, source *Source) *Sink {
	s.require("name")
	sink := &Sink{
		Name: s.text("name"), Group: s.text("name"), Kafka: s.kafka(consumerRole), Database: s.databaseURL(),
		Values: Values{
			Decimal: choice[DecimalMode](s, "decimal.handling.mode"), Time: choice[TimeMode](s, "time.precision.mode"),
			Binary: choice[BinaryMode](s, "binary.handling.mode"), IntervalAsString: choice[string](s, "interval.handling.mode") == "string",
			Placeholder: readPlaceholder(s),
		},
		Defaults:         SinkTable{Write: WriteUpsert, Delete: DeleteSoft, Truncate: TruncateFail},
		NameFormat:       "${source.schema}.${source.table}",
		Evolve:           true,
		AllowConstraints: choice[string](s, "target.constraints") == "allow",
		Bookkeeping:      s.text("bookkeeping.schema"),
		SessionTimeout:   time.Duration(s.integer("consumer.override.session.timeout.ms", 2000, 3_600_000)) * time.Millisecond,
		Retry:            Retry{Max: s.integer("errors.max.retries", -1, math.MaxInt32)},
	}
	chosen := readSinkTopics(s, source)
	sink.Reads = func(topic string) (bool, error) {
		if topic == "" || topic == sink.DeadLetters || topic == sink.TransactionTopic || strings.HasPrefix(topic, "__") {
			return false, nil
		}
		return chosen(topic)
	}
	sink.KeyRegistry, sink.ValueRegistry = s.converter("key").Registry, s.converter("value").Registry
	if source != nil {
		sink.KeyRegistry, sink.ValueRegistry = cmp.Or(sink.KeyRegistry, source.Key.Registry), cmp.Or(sink.ValueRegistry, source.Value.Registry)
		refuseUnreadable(s, source)
	}
	if slices.ContainsFunc(jdbcSigns, s.isSet) {
		readJDBCSink(s, sink)
	}
	sink.Group = cmp.Or(s.text("consumer.override.group.id"), sink.Group)
	sink.NameFormat = cmp.Or(s.targetName("collection.name.format"), sink.NameFormat)
	if s.isSet("schema.evolution") {
		sink.Evolve = choice[string](s, "schema.evolution") == "basic"
	}
	sink.Defaults = readModes(s, sink.Defaults)
	readSinkTables(s, sink)
	readConsistency(s, sink, source)
	readDeadLetters(s, sink)
	return sink
}

func readSinkTopics(s *settings, source *Source) func(string) (bool, error) {
	switch topics := s.list("topics"); {
	case len(topics) > 0:
		if s.isSet("topics.regex") {
			s.fail("topics.regex", "cannot be set together with topics")
		}
		return func(topic string) (bool, error) { return slices.Contains(topics, topic), nil }
	case s.isSet("topics.regex"):
		return s.compile("topics.regex", s.text("topics.regex"), false).Match
	case source == nil:
		s.fail("topics", "is required, or topics.regex, in a file without a source")
		return nil
	}
	return func(topic string) (bool, error) { return source.IsTableTopic(topic), nil }
}

// readModes returns table with those modes changed that are set.
func readModes(s *settings, table SinkTable) SinkTable {
	if s.isSet("write.mode") {
		table.Write = choice[WriteMode](s, "write.mode")
	}
	if s.isSet("delete.mode") {
		table.Delete = choice[DeleteMode](s, "delete.mode")
	}
	if s.isSet("truncate.mode") {
		table.Truncate = choice[TruncateMode](s, "truncate.mode")
	}
	return table
}

func readSinkTables(s *settings, sink *Sink) {
	sink.Tables = map[string]SinkTable{}
	for _, option := range []string{"target", "key", "write.mode", "delete.mode", "truncate.mode"} {
		for _, name := range s.captures("tables.<table>." + option) {
			schema, relation := s.tableName("tables."+name+"."+option, name)
			own := s.below("tables." + name + ".")
			table := readModes(own, sink.Defaults)
			if table.Target = own.targetName("target"); own.isSet("key") {
				table.Key = own.list("key")
			}
			sink.Tables[schema+"."+relation] = table
		}
	}
}

var (
	namePlaceholders = regexp.MustCompile(`\$\{(?:topic|source\.(?:schema|table|name))\}`)
	targetSyntax     = regexp.MustCompile(`^(?:(?:"(?:[^"]|"")+"|[^".]+)\.)?(?:"(?:[^"]|"")+"|[^".]+)$`)
)

func (s *settings) targetName(name string) string {
	text := s.text(name)
	switch bare := namePlaceholders.ReplaceAllString(text, "x"); {
	case strings.Contains(bare, "${"):
		s.fail(name, "%q may hold only ${source.schema}, ${source.table}, ${source.name} and ${topic}", text)
	case text != "" && !targetSyntax.MatchString(bare):
		s.fail(name, "%q is not of the form table or schema.table; put a part that holds a dot in double quotes", text)
	}
	return text
}

func readConsistency(s *settings, sink *Sink, source *Source) {
	if choice[string](s, "consistency") != "transaction" {
		return
	}
	switch sink.TransactionTopic = s.topicName("transaction.topic"); {
	case sink.TransactionTopic != "":
	case source == nil:
		s.fail("consistency", "needs transaction.topic, which is usually <topic.prefix>.transaction, in a file without a source")
	case !source.Events.TransactionMetadata:
		s.fail("consistency", "needs provide.transaction.metadata=true in the source")
	default:
		sink.TransactionTopic = source.routedTo(source.Topics.Transaction)
	}
}

func readDeadLetters(s *settings, sink *Sink) {
	const topic = "errors.deadletterqueue.topic.name"
	if choice[string](s, "errors.tolerance") != "all" {
		return
	}
	sink.DeadLetters = s.topicName(topic)
	sink.DeadLettersReplicas = int16(s.integer("errors.deadletterqueue.topic.replication.factor", -1, math.MaxInt16))
	if sink.DeadLetters == "" {
		s.fail("errors.tolerance", "all needs %s: a record is set aside, never just dropped", topic)
	} else if sink.TransactionTopic != "" {
		s.fail("errors.tolerance", "all would leave a record out of its transaction; it cannot be used with consistency=transaction")
	}
}

// jdbcSigns are the properties by which a JDBC sink's file is known.
var jdbcSigns = []string{
	"connector.class", "insert.mode", "primary.key.mode", "primary.key.fields", "delete.enabled", "truncate.enabled", "table.name.format", "quote.identifiers",
}

func readJDBCSink(s *settings, sink *Sink) {
	sink.Group, sink.Inherit, sink.Evolve = "connect-"+sink.Name, true, false
	sink.NameFormat, sink.FoldNames = cmp.Or(s.targetName("table.name.format"), "${topic}"), !s.boolean("quote.identifiers")
	table := SinkTable{Write: WriteAppend, Delete: DeleteIgnore, Truncate: TruncateIgnore, Key: s.list("primary.key.fields")}
	if s.boolean("delete.enabled") {
		table.Delete = DeleteHard
	}
	if s.boolean("truncate.enabled") {
		table.Truncate = TruncateApply
	}
	mode, key := choice[string](s, "insert.mode"), choice[string](s, "primary.key.mode")
	switch {
	case mode == "update":
		s.fail("insert.mode", "update is not supported, since it drops the rows that the target lacks; use upsert")
	case key == "kafka":
		s.fail("primary.key.mode", "kafka is not supported; write.mode=append-idempotent is unique on topic, partition and offset")
	case key == "record_header":
		s.fail("primary.key.mode", "record_header is not supported; use record_key or record_value")
	case key == "record_value" && len(table.Key) == 0:
		s.fail("primary.key.mode", "record_value needs primary.key.fields")
	case mode == "upsert" && key == "none":
		s.fail("insert.mode", "upsert needs primary.key.mode=record_key")
	case mode == "upsert":
		table.Write = WriteUpsert
	case !s.isSet("write.mode") && (table.Delete == DeleteHard || table.Truncate == TruncateApply):
		s.fail("insert.mode", "insert keeps a history, from which delete.enabled and truncate.enabled remove nothing; use upsert")
	}
	sink.Defaults = table
}

package config

import "slices"

const (
	kafkaTransforms    = "org.apache.kafka.connect.transforms."
	debeziumTransforms = "io.debezium.transforms."
	reselectClass      = "io.debezium.processors.reselect.ReselectColumnsPostProcessor"
)

// pluginClass is a Java class that a chain may name, with the options that go after its alias.
type pluginClass[T any] struct {
	name string
	// sided is set for a class that comes as $Key and as $Value.
	sided   bool
	options []property
	read    func(*settings) T
}

var chainProperties = []section{{title: "Transforms", intro: "[transforms.md](transforms.md) describes them. Only a source has them.", rows: []property{
	{name: "transforms", doc: "A list of aliases, in the order in which their transforms apply."},
	{name: "transforms.<alias>.type", doc: "The transform's Java class."},
	{name: "transforms.<alias>.predicate", doc: "The alias of a predicate. The transform applies only to the records that it holds for."},
	{name: "transforms.<alias>.negate", def: "false", doc: "Applies the transform to the other records instead."},
	{name: "predicates", doc: "A list of aliases."},
	{name: "predicates.<alias>.type", doc: "The predicate's Java class."},
	{name: "post.processors", doc: "A list of aliases. Their options go after `post.processors.<alias>.`, or after `<alias>.` alone."},
	{name: "post.processors.<alias>.type", doc: "`" + reselectClass + "`."},
	ignored("post.processors.<option>", "It counts only for an alias that is listed."),
}}}

// pluginOptions are those of every class, and linkOptions those of every transform.
var (
	pluginOptions = []property{{name: "type", doc: "The Java class."}, ignored("plugin.version", "")}
	linkOptions   = []property{{name: "predicate"}, {name: "negate", def: "false"}}
)

var (
	nullOption = property{
		name: "replace.null.with.default",
		doc:  "Takes a column's default in place of its NULL. Unless it is set, the converter's option of this name decides.",
	}
	syntaxOption = property{
		name: "field.syntax.version", def: "V1", values: []string{"V1", "V2"},
		doc: "Under `V2` a dot leads into a nested struct, and backticks quote a name that holds one.",
	}
)

var transformClasses = []pluginClass[Operation]{
	{name: debeziumTransforms + "ExtractNewRecordState", read: readUnwrap, options: []property{
		{
			name: "delete.tombstone.handling.mode", def: "tombstone", doc: "What becomes of a delete and its tombstone.",
			values: []string{"tombstone", "delete-to-tombstone", "drop", "rewrite", "rewrite-with-tombstone"},
		},
		{name: "delete.handling.mode", def: "drop", values: []string{"drop", "rewrite", "none"}, doc: "The older option for deletes."},
		{name: "drop.tombstones", def: "true", doc: "The older option for tombstones."},
		{name: "add.fields", doc: "A list of fields of the envelope to add to the row, each as `name` or `struct.name`, and perhaps `:alias`."},
		{name: "add.fields.prefix", def: "__", doc: "Goes before their names. It may be empty."},
		{name: "add.headers", doc: "Like `add.fields`, for headers."},
		{name: "add.headers.prefix", def: "__", doc: "Goes before their names. It may be empty."},
		{name: "route.by.field", doc: "A text column whose value, unless it is blank, is the topic."},
		nullOption,
		{name: "drop.fields.header.name", doc: "A header that lists fields to leave out of the row."},
		{name: "drop.fields.from.key", def: "false", doc: "Leaves them out of the key too."},
		{name: "drop.fields.keep.schema.compatible", def: "true", doc: "Leaves out only those that are optional."},
	}},
	{name: debeziumTransforms + "outbox.EventRouter", read: readOutbox, options: slices.Concat([]property{
		{name: "table.field.event.id", def: "id", doc: "The column for the header `id`."},
		{name: "table.field.event.key", def: "aggregateid", doc: "The column for the key."},
		{name: "table.field.event.payload", def: "payload", doc: "The column for the value."},
		{name: "table.field.event.timestamp", doc: "A `timestamp` column for the record's timestamp."},
		{name: "table.field.event.schema.version", doc: "An `integer` column for the version of the value's schema, if that is a struct around the payload."},
		{name: "table.fields.additional.placement", doc: "A list of `column:place` or `column:place:alias`. A place is `header`, `envelope` or `partition`."},
		{name: "table.field.additional.missing", def: "error", values: []string{"error", "ignore"}, doc: "What to do if the table lacks such a column."},
		{name: "table.fields.additional.error.on.missing", def: "true", doc: "The older option for that."},
		{name: "route.by.field", def: "aggregatetype", doc: "The text column that the topic is made of."},
		{name: "route.topic.regex", def: "(?<routedByValue>.*)", doc: "Is matched against that column's value."},
		{name: "route.topic.replacement", def: "outbox.event.${routedByValue}", doc: "The topic, if it matches."},
		{name: "route.tombstone.on.empty.payload", def: "false", doc: "Sends a tombstone for a payload that is NULL or blank."},
		{name: "table.op.invalid.behavior", def: "warn", values: []string{"warn", "error", "fatal"}, doc: "An update is dropped and logged at this level, or stops the connector."},
		{name: "table.expand.json.payload", def: "false", doc: "Sends a payload that is a JSON object as a struct."},
		{name: "table.json.payload.null.behavior", def: "ignore", values: []string{"ignore", "optional_bytes"}, doc: "Leaves out its null members, or keeps them."},
		{name: "table.json.payload.empty.array.behavior", def: "ignore", values: []string{"ignore", "optional_string"}, doc: "Leaves out its empty arrays, or keeps them."},
		{name: "field.name.adjustment.mode", def: "none", values: adjustments, doc: "Makes the names of its members acceptable to Avro."},
	}, allIgnored("Debezium does not use it either.", "table.field.event.type table.field.event.payload.id"),
		allIgnored("There is no OpenTelemetry tracing.", "tracing.<option>"))},
	{name: debeziumTransforms + "ToLogicalTopicRouter", read: readLogicalRouter, options: logicalRouterOptions("__dbz__sourceIdentifier")},
	{name: debeziumTransforms + "ByLogicalTableRouter", read: readLogicalRouter, options: logicalRouterOptions("__dbz__physicalTableIdentifier")},

	{name: kafkaTransforms + "RegexRouter", read: readRegexRouter, options: []property{
		{name: "regex", doc: "A regular expression for whole topic names."},
		{name: "replacement", doc: "The new name, in which `$1` and `${name}` stand for groups."},
	}},
	{name: kafkaTransforms + "Filter", read: readFilter},
	{name: kafkaTransforms + "ReplaceField", sided: true, read: readReplaceField, options: []property{
		{name: "include", doc: "A list of the fields to keep."},
		{name: "exclude", doc: "A list of the fields to leave out."},
		{name: "whitelist", doc: "The older name of `include`."},
		{name: "blacklist", doc: "The older name of `exclude`."},
		{name: "renames", doc: "A list of `old:new`."},
		nullOption,
	}},
	{name: kafkaTransforms + "ExtractField", sided: true, read: readExtractField, options: []property{
		{name: "field", doc: "The field that replaces its struct."}, syntaxOption, nullOption,
	}},
	{name: kafkaTransforms + "ValueToKey", read: readValueToKey, options: []property{
		{name: "fields", doc: "A list of the fields of the value that make the key."}, syntaxOption, nullOption,
	}},
	{name: kafkaTransforms + "HoistField", sided: true, read: readHoistField, options: []property{
		{name: "field", doc: "The name of the one field of the new struct."},
	}},
	{name: kafkaTransforms + "MaskField", sided: true, read: readMaskField, options: []property{
		{name: "fields", doc: "A list of the fields to mask."},
		{name: "replacement", doc: "The text or number that replaces their values. Without it they become zero or empty."},
		nullOption,
	}},
	{name: kafkaTransforms + "InsertField", sided: true, read: readInsertField, options: []property{
		{name: "static.field", doc: "The name of a field with a fixed text. A `!` after any of these names makes the field required."},
		{name: "static.value", doc: "That text."},
		{name: "topic.field", doc: "The name of a field for the topic."},
		{name: "partition.field", doc: "The name of a field for the partition, which only heartbeats and placed outbox events have yet."},
		{name: "timestamp.field", doc: "The name of a field for the timestamp, which only outbox events have yet."},
		refused("offset.field", "A source's records have no offset yet, and Kafka Connect fails on them too."),
		nullOption,
	}},
	{name: kafkaTransforms + "Cast", sided: true, read: readCast, options: []property{
		{name: "spec", doc: "A list of `field:type`, or one type for the whole. Types are `int8` to `int64`, `float32`, `float64`, `boolean` and `string`."},
		nullOption,
	}},
	{name: kafkaTransforms + "TimestampConverter", sided: true, read: readTimestampConverter, options: []property{
		{name: "field", doc: "The field to convert. Without it the whole key or value is converted."},
		{name: "target.type", values: []string{"string", "unix", "Date", "Time", "Timestamp"}, doc: "The form to convert to."},
		{name: "format", doc: "A pattern of Java's `SimpleDateFormat`, for reading or writing text."},
		{name: "unix.precision", def: "milliseconds", values: []string{"seconds", "milliseconds", "microseconds", "nanoseconds"}, doc: "The unit of numbers that are read or written."},
		nullOption,
	}},
	{name: kafkaTransforms + "Flatten", sided: true, read: readFlatten, options: []property{
		{name: "delimiter", def: ".", doc: "Stands between the names of a struct and of its field."},
	}},
	{name: kafkaTransforms + "SetSchemaMetadata", sided: true, read: readSchemaMetadata, options: []property{
		{name: "schema.name", doc: "The new name of the schema."},
		{name: "schema.version", doc: "Its new version."},
		nullOption,
	}},
	{name: kafkaTransforms + "InsertHeader", read: readInsertHeader, options: []property{
		{name: "header", doc: "The header's name."},
		{name: "value.literal", doc: "Its value."},
	}},
	{name: kafkaTransforms + "DropHeaders", read: readDropHeaders, options: []property{
		{name: "headers", doc: "A list of the headers to remove."},
	}},
}

func logicalRouterOptions(keyField string) []property {
	return append([]property{
		{name: "topic.regex", doc: "A regular expression for whole topic names."},
		{name: "topic.replacement", doc: "The new name, in which `$1` and `${name}` stand for groups."},
		{name: "key.enforce.uniqueness", def: "true", doc: "Adds a field to the key that tells the tables apart."},
		{name: "key.field.name", def: keyField, doc: "The name of that field. Its value is the old topic."},
		{name: "key.field.regex", doc: "If the old topic matches this, the field has `key.field.replacement` instead."},
		{name: "key.field.replacement", doc: "The field's value, in which `$1` and `${name}` stand for groups."},
		{name: "schema.name.adjustment.mode", def: "none", values: adjustments, doc: "Makes the new names of the schemas acceptable to Avro."},
	}, allIgnored("A topic is matched once.", "logical.table.cache.size logical.destination.cache.size")...)
}

var predicateClasses = []pluginClass[Predicate]{
	{name: kafkaTransforms + "predicates.TopicNameMatches", read: readTopicPredicate, options: []property{
		{name: "pattern", doc: "A regular expression for whole topic names."},
	}},
	{name: kafkaTransforms + "predicates.HasHeaderKey", read: readHeaderPredicate, options: []property{
		{name: "name", doc: "The name of the header."},
	}},
	{name: kafkaTransforms + "predicates.RecordIsTombstone", read: func(*settings) Predicate { return Predicate{} }},
}

var processorClasses = []pluginClass[Reselect]{{name: reselectClass, read: readReselect, options: []property{
	{name: "reselect.columns.include.list", doc: "Regular expressions for `schema.table:column`."},
	{name: "reselect.columns.exclude.list", doc: "The same, for the columns to leave alone."},
	{name: "reselect.unavailable.values", def: "true", doc: "Reads the large values that an update left unchanged."},
	{name: "reselect.null.values", def: "false", doc: "Reads the columns that are NULL too. Debezium's default is `true`."},
	{name: "reselect.use.event.key", def: "false", doc: "Finds the rows of a table without a primary key by `message.key.columns`."},
	{name: "reselect.error.handling.mode", def: "warn", values: []string{"warn", "fail"}, doc: "What to do if the row is gone."},
	ignored("reselect.cache.<option>", "Rows are read in batches, and never from a cache."),
}}}

// nearestTransforms has advice for well-known classes, by simple name.
var nearestTransforms = map[string]string{
	"Filter":                              "scripts cannot run here; Kafka's " + kafkaTransforms + "Filter drops records by topic, header or tombstone, and a row filter in the publication by value",
	"ContentBasedRouter":                  "scripts cannot run here; ExtractNewRecordState and EventRouter route by a column, with route.by.field",
	"UnwrapFromEnvelope":                  "its name is now " + debeziumTransforms + "ExtractNewRecordState",
	"ExtractNewDocumentState":             "the nearest is " + debeziumTransforms + "ExtractNewRecordState",
	"ExtractChangedRecordState":           "under REPLICA IDENTITY FULL a consumer can compare before and after, and skip.messages.without.change drops updates that change nothing",
	"PartitionRouting":                    "the nearest are message.key.columns and ValueToKey, since the key chooses the partition",
	"HeaderToValue":                       "the nearest are InsertField, and add.fields of ExtractNewRecordState",
	"HeaderFrom":                          "the nearest are InsertHeader, and add.headers of ExtractNewRecordState",
	"TimezoneConverter":                   "the nearest is TimestampConverter, which writes UTC",
	"TimestampRouter":                     "the nearest is RegexRouter",
	"ExtractTopic":                        "the nearest is route.by.field of ExtractNewRecordState",
	"TombstoneHandler":                    "the nearest is Filter, with the predicate RecordIsTombstone",
	"DecodeLogicalDecodingMessageContent": "the nearest is EventRouter over an outbox table",
}

// pluginSections lists the options of each class for the manual.
func pluginSections() []section {
	return slices.Concat(classSections(transformClasses, "transforms"), classSections(predicateClasses, "predicates"),
		classSections(processorClasses, "post.processors"))
}

func classSections[T any](classes []pluginClass[T], list string) []section {
	var sections []section
	for _, class := range classes {
		name := "`" + class.name + "`"
		if class.sided {
			name += " with `$Key` or `$Value`"
		}
		if len(class.options) > 0 {
			sections = append(sections, section{
				title: simpleName(class.name), rows: class.options,
				intro: "The class is " + name + ". Each option goes after `" + list + ".<alias>.`.",
			})
		}
	}
	return sections
}

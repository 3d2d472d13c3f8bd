package config

import (
	"slices"
	"strings"
)

func readUnwrap(s *settings) Operation {
	const mode, oldMode, oldDrop = "delete.tombstone.handling.mode", "delete.handling.mode", "drop.tombstones"
	handling := choice[string](s, mode)
	unwrap := ExtractNewRecordState{
		KeepTombstones: handling == "rewrite-with-tombstone", RouteBy: s.text("route.by.field"),
		Fields: readEnvelopeFields(s, "add.fields"), Headers: readEnvelopeFields(s, "add.headers"),
	}
	if old := slices.IndexFunc([]string{oldMode, oldDrop}, s.isSet); old >= 0 && !s.isSet(mode) {
		handling, unwrap.KeepTombstones = choice[string](s, oldMode), !s.boolean(oldDrop)
		s.note([]string{oldMode, oldDrop}[old], "takes effect, as up to Debezium 3.0. Recent releases pass over it; to go on as they do, set %s=tombstone", mode)
	}
	unwrap.Deletes = map[string]DeleteHandling{
		"drop": DropDeletes, "tombstone": DeleteToNull, "none": DeleteToNull, "delete-to-tombstone": DeleteToTombstone,
		"rewrite": RewriteDeletes, "rewrite-with-tombstone": RewriteDeletes,
	}[handling]
	drop := DroppedFields{s.text("drop.fields.header.name"), s.boolean("drop.fields.from.key"), s.boolean("drop.fields.keep.schema.compatible")}
	if drop.Header != "" {
		unwrap.Drop = &drop
	}
	return unwrap
}

func readEnvelopeFields(s *settings, name string) []EnvelopeField {
	var fields []EnvelopeField
	prefix := s.textOrEmpty(name + ".prefix")
	for _, item := range s.list(name) {
		path, alias := item, strings.ReplaceAll(item, ".", "_")
		if strings.Contains(item, ":") {
			path, alias = s.pair(name, item, "name:alias")
		}
		field := EnvelopeField{Name: path, As: prefix + alias}
		switch parent, child, nested := strings.Cut(path, "."); {
		case nested:
			field.Struct, field.Name = parent, child
		case slices.Contains([]string{"id", "total_order", "data_collection_order"}, path):
			field.Struct = "transaction"
		case !slices.Contains([]string{"op", "ts_ms", "ts_us", "ts_ns"}, path):
			field.Struct = "source"
		}
		fields = append(fields, field)
	}
	return fields
}

func readOutbox(s *settings) Operation {
	const missing, oldMissing = "table.field.additional.missing", "table.fields.additional.error.on.missing"
	outbox := EventRouter{
		ID: s.text("table.field.event.id"), Key: s.text("table.field.event.key"), Payload: s.text("table.field.event.payload"),
		Timestamp: s.text("table.field.event.timestamp"), SchemaVersion: s.text("table.field.event.schema.version"),
		RouteBy: s.text("route.by.field"), Route: s.rewrite("route.topic.regex", "route.topic.replacement"),
		IgnoreMissing:    choice[string](s, missing) == "ignore" || !s.isSet(missing) && !s.boolean(oldMissing),
		OnUpdate:         choice[string](s, "table.op.invalid.behavior"),
		EmptyIsTombstone: s.boolean("route.tombstone.on.empty.payload"),
	}
	expansion := Expansion{
		KeepNulls:       choice[string](s, "table.json.payload.null.behavior") != "ignore",
		KeepEmptyArrays: choice[string](s, "table.json.payload.empty.array.behavior") != "ignore",
		FieldNames:      choice[Adjustment](s, "field.name.adjustment.mode"),
	}
	if s.boolean("table.expand.json.payload") {
		outbox.Expansion = &expansion
	}
	const additional = "table.fields.additional.placement"
	for _, item := range s.list(additional) {
		parts := splitTrimmed(item, ":")
		if len(parts) == 2 {
			parts = append(parts, parts[0])
		}
		if len(parts) != 3 || indexFold([]string{string(InHeader), string(InEnvelope), string(AsPartition)}, parts[1]) < 0 {
			s.fail(additional, "%q is not of the form column:place or column:place:alias, where the place is header, envelope or partition", item)
			continue
		}
		outbox.Additional = append(outbox.Additional, Placement{Column: parts[0], Place: OutboxPlace(strings.ToLower(parts[1])), As: parts[2]})
	}
	return outbox
}

func readLogicalRouter(s *settings) Operation {
	router := LogicalRouter{Topic: s.rewrite("topic.regex", "topic.replacement"), SchemaNames: choice[Adjustment](s, "schema.name.adjustment.mode")}
	if s.boolean("key.enforce.uniqueness") {
		router.KeyField = s.text("key.field.name")
	}
	if s.isSet("key.field.regex") {
		router.Identifier = s.rewrite("key.field.regex", "key.field.replacement")
	}
	return router
}

func readReselect(s *settings) Reselect {
	return Reselect{
		Columns:     Filter{s.patterns("reselect.columns.include.list"), s.patterns("reselect.columns.exclude.list")},
		Unavailable: s.boolean("reselect.unavailable.values"), Nulls: s.boolean("reselect.null.values"),
		ByEventKey: s.boolean("reselect.use.event.key"), MustFind: choice[string](s, "reselect.error.handling.mode") == "fail",
	}
}

package config

import (
	"strings"
	"testing"
)

const leastSink = "name=s\nbootstrap.servers=127.0.0.1:9092\nconnection.url=postgres://app@127.0.0.1/replica\ntopics=t\n"

func sinkWith(lines string) (*Sink, error) {
	pipeline, err := parse("c", leastSink+strings.ReplaceAll(lines, " ", "\n"), Options{})
	if err != nil {
		return nil, err
	}
	return pipeline.Sinks[0], nil
}

func TestATablesSettingsFallBackOnTheSinks(t *testing.T) {
	sink, err := sinkWith(`delete.mode=HARD tables.public.a.write.mode=append tables.public.a.target=history.a tables."x.y".b.key=k,l`)
	if err != nil {
		t.Fatal(err)
	}
	wantSame(t, sink.Table("public", "a"), SinkTable{Target: "history.a", Write: WriteAppend, Delete: DeleteHard, Truncate: TruncateFail})
	wantSame(t, sink.Table("x.y", "b"), SinkTable{Key: []string{"k", "l"}, Write: WriteUpsert, Delete: DeleteHard, Truncate: TruncateFail})
	wantSame(t, sink.Table("public", "c"), SinkTable{Write: WriteUpsert, Delete: DeleteHard, Truncate: TruncateFail})
}

func TestAJDBCSinkKeepsItsDefaults(t *testing.T) {
	for lines, want := range map[string]SinkTable{
		"connector.class=" + sinkClass: {Write: WriteAppend, Delete: DeleteIgnore, Truncate: TruncateIgnore},
		"insert.mode=upsert primary.key.mode=record_value primary.key.fields=k delete.enabled=true truncate.enabled=true": {
			Key: []string{"k"}, Write: WriteUpsert, Delete: DeleteHard, Truncate: TruncateApply,
		},
	} {
		sink, err := sinkWith(lines)
		if err != nil {
			t.Fatal(err)
		}
		wantSame(t, sink.Defaults, want)
		wantSame(t, []any{sink.Group, sink.NameFormat, sink.FoldNames, sink.Evolve}, []any{"connect-s", "${topic}", true, false})
	}
}

func TestSinkSettingsThatCannotWorkAreRefusedByName(t *testing.T) {
	for lines, want := range map[string]string{
		"topics.regex=.*":                     "topics.regex: cannot be set together",
		"tables.orders.key=id":                "not of the form schema.table",
		"tables.public.a.target=a.b.c":        "tables.public.a.target:",
		"collection.name.format=${source.db}": "may hold only",
		"consistency=transaction":             "needs transaction.topic",
		"errors.tolerance=all":                "needs errors.deadletterqueue.topic.name",
		"insert.mode=update":                  "insert.mode: update is not supported",
		"insert.mode=upsert":                  "needs primary.key.mode",
		"primary.key.mode=kafka":              "append-idempotent",
		"delete.enabled=true":                 "use upsert",
		"field.include.list=a":                "field.include.list:",
		"use.time.zone=CET":                   "use.time.zone:",

		"consistency=transaction transaction.topic=x errors.tolerance=all errors.deadletterqueue.topic.name=d": "cannot be used with consistency",
	} {
		if _, err := sinkWith(lines); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", lines, err, want)
		}
	}
}

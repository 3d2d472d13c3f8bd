package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/envelope"
)

const (
	tailClock = "2006-01-02 15:04:05.000"
	// tailValueWidth is how many characters of a value are shown.
	tailValueWidth = 80
)

var tailVerbs = map[envelope.Op]string{
	envelope.OpRead: "read", envelope.OpCreate: "insert", envelope.OpUpdate: "update",
	envelope.OpDelete: "delete", envelope.OpTruncate: "truncate", envelope.OpMessage: "message",
}

// changePrinter prints a line for each change.
type changePrinter struct {
	out io.Writer
	// connector and table, unless they are empty, are the only ones shown.
	connector, table string
	whole            bool
	// skipFirst passes over the first batch, in which new floors cannot be told from all the old ones.
	skipFirst bool

	// next is the offset reached in each partition, whose own Offset is zero.
	next map[envelope.Position]int64
	// floors are truncates and the ends of snapshots, which wait for the events before them.
	floors []envelope.Floor
	lines  bytes.Buffer
}

func (p *changePrinter) print(_ context.Context, batch *consumer.Batch) error {
	if p.skipFirst {
		p.skipFirst, batch = false, &consumer.Batch{Next: batch.Next}
	}
	p.floors = append(p.floors, batch.Floors...)
	for _, event := range inCommitOrder(batch.Events) {
		p.printFloorsBefore(event)
		p.printEvent(event)
	}
	for _, at := range batch.Next {
		p.next[envelope.Position{Topic: at.Topic, Partition: at.Partition}] = at.Offset
	}
	p.printFloors(p.passed)
	_, err := p.lines.WriteTo(p.out)
	return err
}

// inCommitOrder merges the partitions by version. Each keeps its own order, since Debezium leaves some versions out.
func inCommitOrder(events []envelope.Event) []*envelope.Event {
	sorted := make([]*envelope.Event, len(events))
	rank := make(map[*envelope.Event]envelope.Version, len(events))
	highest := map[envelope.Position]envelope.Version{}
	for i := range events {
		e := &events[i]
		partition := envelope.Position{Topic: e.Record.Topic, Partition: e.Record.Partition}
		if e.Version.Compare(highest[partition]) > 0 {
			highest[partition] = e.Version
		}
		sorted[i], rank[e] = e, highest[partition]
	}
	slices.SortStableFunc(sorted, func(a, b *envelope.Event) int { return rank[a].Compare(rank[b]) })
	return sorted
}

func (p *changePrinter) passed(floor envelope.Floor) bool {
	for partition, end := range floor.Ends {
		if p.next[envelope.Position{Topic: floor.Topic, Partition: int32(partition)}] < end {
			return false
		}
	}
	return true
}

func (p *changePrinter) printFloorsBefore(e *envelope.Event) {
	at := e.Record.Position
	if e.Op == envelope.OpTruncate {
		// Where a truncate has an event, it has a floor too.
		p.floors = slices.DeleteFunc(p.floors, func(f envelope.Floor) bool { return f.Topic == at.Topic && f.Version == e.Version })
	}
	p.printFloors(func(f envelope.Floor) bool {
		if f.Cause == envelope.FloorTruncate {
			// Its ends may lie beyond some later events.
			return f.Topic == at.Topic && e.Version.Compare(f.Version) > 0
		}
		return f.Topic == at.Topic && int(at.Partition) < len(f.Ends) && at.Offset >= f.Ends[at.Partition]
	})
}

func (p *changePrinter) printFloors(due func(envelope.Floor) bool) {
	p.floors = slices.DeleteFunc(p.floors, func(floor envelope.Floor) bool {
		if !due(floor) {
			return false
		}
		// A floor has no time.
		if table := floor.Schema + "." + floor.Name; floor.Cause == envelope.FloorTruncate {
			p.printLine("", "truncate", table, nil)
		} else {
			p.printLine("", "snapshot", table, []string{"finished; rows that it did not read are gone"})
		}
		return true
	})
}

func (p *changePrinter) printEvent(e *envelope.Event) {
	if p.connector != "" && e.Origin.Connector != p.connector {
		return
	}
	// A truncate has its own line, and a row that moved to another partition was not deleted.
	if missed := e.Missed(); missed == envelope.MissedTruncate || missed == envelope.MissedMoved {
		return
	}
	at := e.Origin.Time
	if at.IsZero() {
		at = e.Record.Time
	}
	p.printLine(at.Local().Format(tailClock), tailVerbs[e.Op], e.Table(), p.columns(e))
}

func (p *changePrinter) printLine(clock, verb, table string, words []string) {
	if p.table == "" || p.table == table {
		words = append([]string{printable(table)}, words...)
		fmt.Fprintf(&p.lines, "%-*s  %-8s  %s\n", len(tailClock), clock, verb, strings.Join(words, "  "))
	}
}

// columns shows the key of a delete, the key and the changes of an update that has its old row, and else the whole row.
func (p *changePrinter) columns(e *envelope.Event) (words []string) {
	row, changed := e.After, e.Changed()
	if e.Op == envelope.OpDelete {
		if row = e.Key; row.Len() == 0 {
			row = e.Before
		}
	}
	compared := e.Op == envelope.OpUpdate && e.Before.Len() > 0
	for name, value := range row.All() {
		switch word := printable(name) + "="; {
		case compared && slices.Contains(changed, name):
			words = append(words, word+p.value(e.Before.Get(name))+" → "+p.value(value))
		case !compared || e.Key.Len() == 0 || e.Key.Get(name).Exists():
			words = append(words, word+p.value(value))
		}
	}
	return words
}

func (p *changePrinter) value(v envelope.Value) string {
	text := v.String()
	switch {
	case v.IsNull(), v.Unchanged():
		return text
	case text == "NULL", text == "(unchanged)":
		return strconv.Quote(text)
	case !p.whole && utf8.RuneCountInString(text) > tailValueWidth:
		return fmt.Sprintf("%s…(%d bytes)", printable(fmt.Sprintf("%.*s", tailValueWidth, text)), len(text))
	}
	return printable(text)
}

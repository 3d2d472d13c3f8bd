package tuple_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/walpost/walpost/connector/internal/tuple"
)

func rows(kinds ...tuple.Kind) *rapid.Generator[tuple.Row] {
	text := rapid.SliceOf(rapid.SampledFrom([]byte("ab\\\t\n\r\b\f\vN.\xff")))
	return rapid.Custom(func(t *rapid.T) tuple.Row {
		row := make(tuple.Row, rapid.IntRange(0, 5).Draw(t, "columns"))
		for i := range row {
			if row[i].Kind = rapid.SampledFrom(kinds).Draw(t, "kind"); row[i].Kind == tuple.Text {
				row[i].Text = text.Draw(t, "text")
			}
		}
		return row
	})
}

func pgoutput(row tuple.Row) []byte {
	data := binary.BigEndian.AppendUint16(nil, uint16(len(row)))
	for _, cell := range row {
		if data = append(data, byte(cell.Kind)); cell.Kind == tuple.Text {
			data = append(binary.BigEndian.AppendUint32(data, uint32(len(cell.Text))), cell.Text...)
		}
	}
	return data
}

func copyLine(row tuple.Row) []byte {
	escape := strings.NewReplacer("\\", `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`, "\b", `\b`, "\f", `\f`, "\v", `\v`)
	fields := make([]string, len(row))
	for i, cell := range row {
		if fields[i] = escape.Replace(string(cell.Text)); cell.Kind == tuple.Null {
			fields[i] = `\N`
		}
	}
	return []byte(strings.Join(fields, "\t"))
}

func same(a, b tuple.Row) bool { return a != nil && slices.EqualFunc(a, b, tuple.Cell.Equal) }

func TestPgoutputRowsAreReadWholeOrNotAtAll(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rows(tuple.Text, tuple.Null, tuple.Unchanged).Draw(t, "row")
		data := pgoutput(want)
		if got, rest, err := tuple.FromPgoutput(nil, append(data, 'N')); err != nil || !same(got, want) || string(rest) != "N" {
			t.Fatalf("got %q, then %q, %v", got, rest, err)
		}
		for cut := range data {
			if _, _, err := tuple.FromPgoutput(nil, data[:cut]); err == nil {
				t.Fatalf("%q was accepted", data[:cut])
			}
		}
	})
}

func TestCopyLinesAreUnescaped(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rows(tuple.Text, tuple.Null).Draw(t, "row")
		if got, err := tuple.FromCopy(nil, copyLine(want), len(want)); err != nil || !same(got, want) {
			t.Fatalf("got %q, %v", got, err)
		}
		if _, err := tuple.FromCopy(nil, copyLine(want), len(want)+2); err == nil {
			t.Fatal("a line with too few columns was accepted")
		}
	})
}

func TestReadingAllocatesNothing(t *testing.T) {
	row := tuple.Row{{Kind: tuple.Text, Text: []byte("a")}, {Kind: tuple.Null}}
	data, line := pgoutput(row), copyLine(row)
	if n := testing.AllocsPerRun(10, func() {
		row, _, _ = tuple.FromPgoutput(row, data)
		row, _ = tuple.FromCopy(row, line, 2)
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzFromPgoutput(f *testing.F) {
	f.Add([]byte("\x00\x03nut\x00\x00\x00\x02hiN"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if row, rest, err := tuple.FromPgoutput(nil, data); err == nil && !bytes.Equal(append(pgoutput(row), rest...), data) {
			t.Errorf("%q reads as %q and %q", data, row, rest)
		}
	})
}

func FuzzFromCopy(f *testing.F) {
	f.Add([]byte("a\\tb\t\\N\t\\\\N\t\\"))
	f.Fuzz(func(t *testing.T, line []byte) {
		columns := bytes.Count(line, []byte("\t")) + 1
		row, err := tuple.FromCopy(nil, bytes.Clone(line), columns)
		if err != nil {
			t.Fatal(err)
		}
		if again, err := tuple.FromCopy(nil, copyLine(row), columns); err != nil || !same(again, row) {
			t.Errorf("%q reads as %q, and that as %q, %v", line, row, again, err)
		}
	})
}

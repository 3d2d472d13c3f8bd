package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/walpost/walpost/internal/admin"
)

func TestATableLinesUpWideLettersAndEscapesControls(t *testing.T) {
	table := newTable("NAME", ">ROWS", "NOTE")
	table.add("注文", "1,000", "two words")
	table.add("a\x1b[2J\n", "7")
	var got strings.Builder
	table.print(&got)
	want := `NAME         ROWS  NOTE
注文        1,000  two words
a\x1b[2J\n      7
`
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Error(diff)
	}
}

func TestFiguresAreWrittenForPeople(t *testing.T) {
	got := []string{
		formatCount(999), formatCount(-123456), formatCount(1234567), counted(1, "row"), counted(1000, "row"),
		formatBytes(1023), formatBytes(1536), formatBytes(5 << 30), formatBytes(1 << 62),
		formatDuration(1500 * time.Millisecond), formatDuration(59 * time.Second), formatDuration(61 * time.Minute), formatDuration(49 * time.Hour),
	}
	want := []string{"999", "-123,456", "1,234,567", "1 row", "1,000 rows", "1023 B", "1.5 kB", "5.0 GB", "4096.0 PB", "1.5s", "59s", "1h 1m", "2d 1h"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func FuzzSinkPosition(f *testing.F) {
	for _, seed := range []string{"a.b:0=1", "a=Beginning", "a:-1=0", "a=-1", ":0=1", "a:4294967296=1", "a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := parseSinkPosition(text)
		if err != nil {
			return
		}
		where, offset := p.Topic, "beginning"
		if strings.Contains(text, ":") {
			where = fmt.Sprintf("%s:%d", p.Topic, p.Partition)
		}
		if p.Offset != admin.Beginning {
			offset = fmt.Sprint(p.Offset)
		}
		if again, err := parseSinkPosition(where + "=" + offset); err != nil || again != p || p.Topic == "" {
			t.Errorf("%q gives %+v, and that %+v, %v", text, p, again, err)
		}
	})
}

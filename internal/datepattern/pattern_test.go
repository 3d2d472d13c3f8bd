package datepattern

import (
	"strings"
	"testing"
	"time"
)

// The parity suite compares every letter with Java's.

func TestTextIsReadAsLenientlyAsJavaReadsIt(t *testing.T) {
	for _, c := range [][3]string{
		{"yyyyMMddHHmm", "202402301015", "2024-03-01T10:15:00Z"},
		{"yyyy-MM-dd", "2024-1-2T03:04", "2024-01-02T00:00:00Z"},
		{"dd.MM.yy", "02.01.24", "2024-01-02T00:00:00Z"},
		{"EEE, d MMM yyyy HH:mm z", "tuesday, 2 JAN 2024 03:04 GMT-01:30", "2024-01-02T04:34:00Z"},
		{"h a", "12 AM", "1970-01-01T00:00:00Z"},
		{"yyyy D k", "2024 60 24", "2024-02-29T00:00:00Z"},
		{"ss.SSSX", "05.123456+01", "1969-12-31T23:00:05.123Z"},
		{"yyyy-MM-dd", "2024/01/02", "does not match"},
		{"yyyy", "12345678901", "does not match"},
		{"HHX", "01+25", "does not match"},
		{"YYYY", "2024", "count weeks"},
	} {
		pattern, err := Compile(c[0])
		if err != nil {
			t.Fatal(err)
		}
		millis, err := pattern.Parse([]byte(c[1]))
		got := time.UnixMilli(millis).UTC().Format(time.RFC3339Nano)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c[2]) {
			t.Errorf("%s reads %s as %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestBadPatternsAreRefusedWithTheReason(t *testing.T) {
	for source, want := range map[string]string{
		"yyyy-MM-ddTHH": "'T'", "yyyy 'at": "not closed", "XXXX": "three letters", strings.Repeat("y", 1001): "1000 characters",
	} {
		if _, err := Compile(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20s: got %v, want %s", source, err, want)
		}
	}
}

func FuzzPattern(f *testing.F) {
	f.Add("GyYMMMLwWDdFEuaHkKhmsSzZX 'o''clock'", "AD2024", int64(-62198755200001))
	f.Add("yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "2024-01-02T03:04:05.678+02:00", int64(1704164645678))
	whole, err := Compile("G yyyy MMMM d hh:mm:ss.SSS a XXX")
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, source, text string, millis int64) {
		if pattern, err := Compile(source); err == nil {
			_, _ = pattern.Parse([]byte(text)) // It may refuse, but must not panic.
			_, _ = pattern.Parse(pattern.Append(nil, millis))
		}
		written := whole.Append(nil, millis/2)
		if read, err := whole.Parse(written); read != millis/2 || err != nil {
			t.Errorf("%d is written as %s, and read as %d (%v)", millis/2, written, read, err)
		}
	})
}

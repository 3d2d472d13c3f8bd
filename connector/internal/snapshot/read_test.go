package snapshot

import (
	"bytes"
	"slices"
	"testing"

	"github.com/walpost/walpost/connector/internal/tuple"
)

func FuzzSpooledRowReadsAsACopiedOne(f *testing.F) {
	f.Add([]byte("a\tb\nc\\"), []byte(`\N`))
	f.Fuzz(func(t *testing.T, first, last []byte) {
		values := [][]byte{append([]byte{}, first...), nil, append([]byte{}, last...)}
		line, rest, _ := bytes.Cut(appendCopyLine(nil, values), []byte{'\n'})
		row, err := tuple.FromCopy(nil, line, len(values))
		if err != nil || len(rest) > 0 || !slices.EqualFunc(row, tuple.FromValues(nil, values), tuple.Cell.Equal) {
			t.Errorf("%q was read as %q: %v", values, row, err)
		}
	})
}

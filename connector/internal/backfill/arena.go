package backfill

import (
	"slices"
	"sync"

	"github.com/walpost/walpost/connector/internal/tuple"
)

// arena holds the rows of a chunk, in memory that later chunks use again.
type arena struct {
	rows []tuple.Row
	// size is that of all that was kept.
	size int

	cells tuple.Row
	text  []byte
}

var arenas = sync.Pool{New: func() any { return new(arena) }}

func takeArena() *arena { return arenas.Get().(*arena) }

// release ends the life of the rows. An arena that is not released is merely garbage.
func (a *arena) release() {
	if cap(a.text) > 2*chunkBytes { // It grew for a huge row.
		return
	}
	*a = arena{rows: a.rows[:0], cells: a.cells[:0], text: a.text[:0]}
	arenas.Put(a)
}

// keep returns a copy of a row.
func (a *arena) keep(values [][]byte) tuple.Row {
	a.cells = roomFor(a.cells, len(values))
	start := len(a.cells)
	a.cells = tuple.FromValues(a.cells, values)
	row := slices.Clip(a.cells[start:])
	for i, cell := range row {
		a.text = append(roomFor(a.text, len(cell.Text)), cell.Text...)
		row[i].Text = slices.Clip(a.text[len(a.text)-len(cell.Text):])
	}
	a.size += row.Size()
	return row
}

// roomFor returns a slice with room for n more. Unlike [slices.Grow] it leaves behind what is there, which rows point to.
func roomFor[S ~[]E, E any](s S, n int) S {
	const least = 2048
	if n <= cap(s)-len(s) {
		return s
	}
	return make(S, 0, max(least, n, 2*cap(s)))
}

package verify

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

// suspect is a key whose rows may differ.
type suspect struct {
	// key is as the source has it, or for a stranger as the target does.
	key      values
	stranger bool
	// size is about that of the row's text.
	size int64
	last sighting
}

// sighting is what one reading of a key's two rows showed.
type sighting struct {
	// kind is empty if they agree.
	kind    Kind
	columns []string
	// source and target change whenever that side's row is written. Each is empty if there is no row, not even a deleted one.
	source, target string
}

// reading is a key's two rows.
type reading struct {
	sighting
	// key is for the target. Wanted has the source's columns as the sink would write them, and is nil if there is no row.
	key, wanted values
	version     envelope.Version
}

// batches cuts suspects into as many as are read at once.
func batches(suspects []*suspect) iter.Seq[[]*suspect] {
	const maxRows, maxBytes = 2000, 8 << 20
	return func(yield func([]*suspect) bool) {
		for rest := suspects; len(rest) > 0; {
			n, size := 1, rest[0].size
			for ; n < len(rest) && n < maxRows && size+rest[n].size <= maxBytes; n++ {
				size += rest[n].size
			}
			if !yield(rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

// read gets the target's rows, and then the source's, which are therefore never the older.
func (c *comparison) read(ctx context.Context, batch []*suspect) (readings []reading, source, target []values, err error) {
	readings = make([]reading, len(batch))
	sourceKeys, targetKeys := make([]values, len(batch)), make([]values, len(batch))
	for i, s := range batch {
		if s.stranger {
			sourceKeys[i], targetKeys[i] = c.sourceKey(s.key), s.key
			continue
		}
		sourceKeys[i] = s.key
		if targetKeys[i], err = c.carry(s, c.key, s.key); err != nil {
			return nil, nil, nil, err
		}
	}
	if target, err = c.target.fetch(ctx, targetKeys, "true", c.target.columns); err != nil {
		return nil, nil, nil, err
	}
	if err := c.awaitVisible(ctx); err != nil {
		return nil, nil, nil, err
	}
	if source, err = c.source.fetch(ctx, sourceKeys, c.source.counts, c.source.columns); err != nil {
		return nil, nil, nil, err
	}
	for i, s := range batch {
		r := &readings[i]
		r.key = targetKeys[i]
		if row := source[i]; row != nil {
			r.source, source[i] = string(row[0]), row[len(c.source.marks):]
			if r.wanted, err = c.carry(s, c.columns, source[i]); err != nil {
				return nil, nil, nil, err
			}
		}
		if row := target[i]; row != nil {
			r.target, r.version = string(row[0]), envelope.Version{Commit: uint64(number(row[2])), Change: uint64(number(row[3]))}
			if target[i] = row[len(c.target.marks):]; string(row[1]) != "t" {
				target[i] = nil
			}
		}
	}
	return readings, source, target, nil
}

func (c *comparison) carry(s *suspect, columns []PublishedColumn, row values) (values, error) {
	carried := make(values, len(row))
	for i, column := range columns {
		var err error
		if carried[i], err = column.Carry(row[i]); err != nil {
			return nil, fmt.Errorf("the row with key (%.200s) cannot be published: %w",
				strings.Join(c.keyTexts(s), ", "), err)
		}
	}
	return carried, nil
}

// keyTexts names a row for the user. The key that a sink was given may have a column whose values are hidden.
func (c *comparison) keyTexts(s *suspect) []string {
	texts := make([]string, len(s.key))
	for i, part := range s.key {
		texts[i] = string(part)
		if c.key[i].Hidden && !s.stranger && !c.cfg.Values.PublishHiddenKeys {
			texts[i] = "(hidden)"
		}
	}
	return texts
}

// examine reads each key's two rows, and says how they differ.
func (c *comparison) examine(ctx context.Context, batch []*suspect) ([]reading, error) {
	readings, source, target, err := c.read(ctx, batch)
	if err != nil {
		return nil, err
	}
	for i := range readings {
		switch r := &readings[i]; {
		case source[i] != nil && target[i] == nil && c.findsMissing:
			r.kind = Missing
		case source[i] == nil && target[i] != nil && c.findsExtra && !c.keptThroughTruncate(r.version):
			r.kind = Extra
		}
	}
	for n := range c.columns {
		if err := c.examineColumn(ctx, n, readings, source, target); err != nil {
			return nil, err
		}
	}
	return readings, nil
}

// examineColumn adds the nth column to the readings in which it differs.
func (c *comparison) examineColumn(ctx context.Context, n int, readings []reading, source, target []values) error {
	column := c.columns[n]
	var unlike []int
	var wanted values
	for i, r := range readings {
		if source[i] == nil || target[i] == nil || same(target[i][n], r.wanted[n]) {
			continue
		}
		// A value that the sink did not write, but that equals the source's, is right too, unless it should be hidden.
		if column.Hidden || !same(target[i][n], source[i][n]) {
			unlike, wanted = append(unlike, i), append(wanted, r.wanted[n])
		}
	}
	if len(unlike) == 0 {
		return nil
	}
	wanted, err := c.target.normalize(ctx, c.target.columns[n], wanted)
	if err != nil {
		return err
	}
	for j, i := range unlike {
		if wanted[j] != nil && same(target[i][n], wanted[j]) {
			c.noteRetyped(n)
			continue
		}
		r := &readings[i]
		r.columns = append(r.columns, column.Name)
		if c.isPlaceholder(target[i][n], source[i][n]) {
			r.kind = Placeholder
		} else if r.kind == "" {
			r.kind = Changed
		}
	}
	return nil
}

// noteRetyped says, once for a column, that its values agree only as the target's other type holds them.
func (c *comparison) noteRetyped(n int) {
	from, to := c.source.columns[n], c.target.columns[n]
	note := fmt.Sprintf("the column %s is %s on the target and %s at the source, and some of its values agree only "+
		"after that conversion, which may round", from.Name, to.Type, from.Type)
	if from.Type != to.Type && !slices.Contains(c.result.Notes, note) {
		c.result.Notes = append(c.result.Notes, note)
	}
}

func same(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

// isPlaceholder reports whether a value is Debezium's stand-in: as text, as bytes, or inside an array or a document.
func (c *comparison) isPlaceholder(value, source []byte) bool {
	text := c.cfg.Values.Placeholder
	holds := func(value []byte) bool {
		return bytes.Contains(value, text) || bytes.Contains(value, []byte(hex.EncodeToString(text)))
	}
	// One that is short could be part of a true value, which is on its way.
	const unmistakable = 16
	return len(text) >= unmistakable && len(value) <= 4*len(text) && holds(value) && !holds(source)
}

// keptThroughTruncate reports whether truncate.mode=ignore accounts for a row that the source lacks.
func (c *comparison) keptThroughTruncate(version envelope.Version) bool {
	return c.modes.Truncate == config.TruncateIgnore && version.Compare(c.sink.floors[floorID{c.topic, envelope.FloorTruncate}]) < 0
}

package verify

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// scan goes through the table range by range, and passes on the rows that may differ.
func (c *comparison) scan(ctx context.Context) error {
	if !c.hashed {
		return c.scanUnhashed(ctx)
	}
	for r := (keyRange{}); ; r.after = r.through {
		var err error
		if r.through, err = c.source.bound(ctx, r.after, c.RangeRows); err != nil {
			return err
		}
		var source, target digest
		var both errgroup.Group
		both.Go(func() (err error) { source, err = c.source.digest(ctx, r); return err })
		both.Go(func() (err error) { target, err = c.target.digest(ctx, r); return err })
		if err = both.Wait(); err == nil && source != target {
			err = c.scanRange(ctx, r)
		}
		if c.count(source.rows); err != nil || r.through == nil {
			return err
		}
	}
}

func (c *comparison) count(rows int64) {
	c.result.Rows += rows
	c.meter.Add(rows)
}

// pages gives each the rows of a range in the side's own order, a range's worth at a time.
func (c *comparison) pages(ctx context.Context, s *side, r keyRange, each func([]entry) error) error {
	for {
		page, err := s.entries(ctx, r, c.RangeRows+1) // One more, so that a range that has not grown takes one statement.
		if err == nil {
			err = each(page)
		}
		if err != nil || len(page) <= c.RangeRows {
			return err
		}
		r.after = page[len(page)-1].key
	}
}

// scanRange compares a range row by row. The target may have any number of rows in it.
func (c *comparison) scanRange(ctx context.Context, r keyRange) error {
	var rows []*suspect
	hashes, byKey := map[*suspect]int64{}, map[string]*suspect{}
	if err := c.pages(ctx, &c.source, r, func(page []entry) error {
		for _, e := range page {
			row := &suspect{key: e.key, size: e.size}
			rows, hashes[row], byKey[e.key.id()] = append(rows, row), e.hash, row
		}
		return nil
	}); err != nil {
		return err
	}
	if err := c.pages(ctx, &c.target, r, func(page []entry) error {
		var strangers []entry
		for _, e := range page {
			if row := byKey[e.key.id()]; row == nil {
				strangers = append(strangers, e)
			} else if row.size = max(row.size, e.size); hashes[row] == e.hash {
				delete(hashes, row)
			}
		}
		return c.siftStrangers(ctx, strangers)
	}); err != nil {
		return err
	}
	var differing []*suspect
	for _, row := range rows {
		if _, differs := hashes[row]; differs {
			differing = append(differing, row)
		}
	}
	return c.sift(ctx, differing)
}

// scanUnhashed walks each side in its own order, and looks its rows up in the other.
func (c *comparison) scanUnhashed(ctx context.Context) error {
	err := c.pages(ctx, &c.source, keyRange{}, func(page []entry) error {
		rows := make([]*suspect, len(page))
		for i, e := range page {
			rows[i] = &suspect{key: e.key, size: e.size}
		}
		defer c.count(int64(len(page)))
		return c.sift(ctx, rows)
	})
	if err != nil || !c.findsExtra {
		return err
	}
	return c.pages(ctx, &c.target, keyRange{}, func(page []entry) error { return c.siftStrangers(ctx, page) })
}

// siftStrangers takes rows of the target, and passes on those whose key the source lacks. The others are met from
// the source's side, if under another spelling or in another range.
func (c *comparison) siftStrangers(ctx context.Context, entries []entry) error {
	if !c.findsExtra || len(entries) == 0 {
		return nil
	}
	keys := make([]values, len(entries))
	for i, e := range entries {
		keys[i] = c.sourceKey(e.key)
	}
	found, err := c.source.fetch(ctx, keys, c.source.counts, nil)
	if err != nil {
		return err
	}
	var rows []*suspect
	for i, e := range entries {
		if found[i] == nil {
			rows = append(rows, &suspect{key: e.key, size: e.size, stranger: true})
		}
	}
	return c.sift(ctx, rows)
}

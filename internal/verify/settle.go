package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

const (
	// maxSuspects is how many keys gather before the scan waits for them to be settled.
	maxSuspects = 100_000
	// rounds is how often a row that keeps changing is read again.
	rounds = 3
)

// sift keeps, for settle, the keys whose rows differ now.
func (c *comparison) sift(ctx context.Context, rows []*suspect) error {
	for batch := range batches(rows) {
		readings, err := c.examine(ctx, batch)
		if err != nil {
			return err
		}
		for i, s := range batch {
			if s.last = readings[i].sighting; s.last.kind != "" {
				c.suspects = append(c.suspects, s)
			}
		}
	}
	if len(c.suspects) < maxSuspects {
		return nil
	}
	return c.settle(ctx)
}

// settle tells the suspects that differ from those that lagged.
func (c *comparison) settle(ctx context.Context) error {
	for round := 0; round < rounds && len(c.suspects) > 0; round++ {
		if err := c.catchUp(ctx); errors.Is(err, errStalled) {
			return fmt.Errorf("cannot tell whether %d rows differ or only lag: %w", len(c.suspects), err)
		} else if err != nil {
			return err
		}
		var open, certain []*suspect
		for batch := range batches(c.suspects) {
			readings, err := c.examine(ctx, batch)
			if err != nil {
				return err
			}
			for i, s := range batch {
				before := s.last
				switch s.last = readings[i].sighting; {
				case s.last.kind == "":
				case lasts(before, s.last):
					certain = append(certain, s)
				default:
					open = append(open, s)
				}
			}
		}
		c.suspects = open
		c.report(certain)
		if err := c.repair(ctx, certain); err != nil {
			return err
		}
	}
	c.result.Busy += int64(len(c.suspects))
	c.suspects = nil
	return nil
}

// lasts reports whether two sightings, between which the pipeline has caught up, prove that lag is not their cause.
func lasts(before, now sighting) bool {
	switch {
	case now.kind == Placeholder:
		return true // No sink of ours writes one, however busy the row is.
	case now.target != "":
		// All that the source showed the first time has been applied since, and none of it wrote to the row.
		return now.target == before.target
	default:
		// The source's row has stood still for the whole time, so the target has had all that concerns it.
		return now.source == before.source
	}
}

func (c *comparison) report(certain []*suspect) {
	r := c.result
	for _, s := range certain {
		switch s.last.kind {
		case Missing:
			r.Missing++
		case Extra:
			r.Extra++
		case Changed, Placeholder:
			r.Changed++
		}
		if len(r.Differences) < c.Limit {
			r.Differences = append(r.Differences,
				Difference{Key: c.keyTexts(s), Kind: s.last.kind, Columns: slices.Clip(s.last.columns)})
		}
	}
}

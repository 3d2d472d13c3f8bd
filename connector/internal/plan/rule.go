package plan

import (
	"slices"

	"github.com/walpost/walpost/connector/internal/convert"
	"github.com/walpost/walpost/internal/config"
)

var maskable = []string{"text", "varchar", "bpchar", "char", "name", "citext"}

// firstRule returns the first rule that selects the column.
func firstRule[R any](rules []R, columns func(R) config.Matcher, c *column) (*R, error) {
	for i, rule := range rules {
		if ok, err := columns(rule)(c.table.String() + "." + c.Name); ok || err != nil {
			return &rules[i], err
		}
	}
	return nil, nil
}

// applyRules masks, hashes or truncates a column of the row images, or else propagates its type.
func (c *column) applyRules() error {
	values := &c.compiler.cfg.Values
	byLength := func(r config.LengthRule) config.Matcher { return r.Columns }
	mask, err := firstRule(values.Masks, byLength, c)
	if err != nil {
		return err
	}
	hash, err := firstRule(values.Hashes, func(r config.HashRule) config.Matcher { return r.Columns }, c)
	if err != nil {
		return err
	}
	cut, err := firstRule(values.Truncations, byLength, c)
	if err != nil {
		return err
	}

	if (mask != nil || hash != nil) && !c.Type.Enum && !slices.Contains(maskable, c.Type.Name) {
		c.warn("a column is NOT masked, since only character types can be; column.exclude.list hides it")
		mask, hash = nil, nil
	}
	length, _ := convert.Size(c.Type)
	switch {
	case mask != nil:
		stars := c.own().Mask(mask.Length)
		c.masked, c.null, c.unlogged, c.placeholder = true, stars, stars, stars
	case hash != nil:
		c.own().Hash(*hash, length)
		c.masked = true
		if !c.Schema.Optional {
			c.unlogged, err = c.Convert(new(convert.Scratch), c.unlogged.Bytes)
		}
	case cut != nil && length > cut.Length:
		c.own().Truncate(cut.Length)
		c.cut = true
	case cut == nil:
		return c.propagate()
	}
	return err
}

// propagate applies column.propagate.source.type and datatype.propagate.source.type.
func (c *column) propagate() error {
	values := &c.compiler.cfg.Values
	names := []string{c.Name, c.DeclaredType()}
	for i, selects := range []config.Matcher{values.PropagateColumns, values.PropagateTypes} {
		if selects == nil {
			continue
		}
		if ok, err := selects(c.table.String() + "." + names[i]); err != nil {
			return err
		} else if ok {
			c.own().Propagate(*c.Column)
			return nil
		}
	}
	return nil
}

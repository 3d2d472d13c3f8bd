package plan

import (
	"cmp"
	"fmt"

	"github.com/walpost/walpost/connector/internal/convert"
	"github.com/walpost/walpost/internal/config"
)

// rules are the first mask, hash and truncation that select a column. Each may be nil.
type rules struct {
	mask, cut *config.LengthRule
	hash      *config.HashRule
}

// firstRule returns the first rule that selects the column.
func firstRule[R any](rules []R, columns func(R) config.Matcher, c *column) (*R, error) {
	for i, rule := range rules {
		if ok, err := columns(rule)(cmp.Or(c.HiddenAs, c.table.String()+"."+c.Name)); ok || err != nil {
			return &rules[i], err
		}
	}
	return nil, nil
}

// findRules also notes in the column what the rules will do to it.
func (c *column) findRules() (r rules, err error) {
	values := &c.compiler.cfg.Values
	byLength := func(r config.LengthRule) config.Matcher { return r.Columns }
	if r.mask, err = firstRule(values.Masks, byLength, c); err != nil {
		return r, err
	}
	byHash := func(r config.HashRule) config.Matcher { return r.Columns }
	if r.hash, err = firstRule(values.Hashes, byHash, c); err != nil {
		return r, err
	}
	if r.cut, err = firstRule(values.Truncations, byLength, c); err != nil {
		return r, err
	}
	c.masked = r.mask != nil || r.hash != nil
	c.hidden = c.masked || r.cut != nil && convert.MayExceed(c.Type, r.cut.Length)
	return r, nil
}

// hide applies the strictest of the rules to the converter of a hidden column.
func (r rules) hide(c *column, converter *convert.Converter) {
	switch {
	case r.mask != nil:
		converter.Mask(r.mask.Length)
	case r.hash != nil:
		converter.Hash(*r.hash, c.Type)
	default:
		converter.Truncate(r.cut.Length)
	}
}

// excluded reports whether the column filters leave the column out, under its own name or another that it goes by.
func (c *column) excluded() (bool, error) {
	cfg, table := c.compiler.cfg, c.table
	captured, err := cfg.Capture.Column(table.Schema, table.Name, c.Name)
	if !captured || c.HiddenAs == "" || cfg.Signals.IsTable(table.Schema, table.Name) {
		return !captured, err
	}
	return cfg.Capture.Columns.Exclude.Match(c.HiddenAs)
}

// checkHiddenKey refuses a key that shows a column which the row images hide. Masking the key instead would make
// different rows replace one another.
func (c *Compiler) checkHiddenKey(t *Table, key *column) error {
	if !key.hidden || c.cfg.Values.PublishHiddenKeys || c.cfg.Signals.IsTable(t.Source.Schema, t.Source.Name) {
		return nil
	}
	return fmt.Errorf("column %q of table %s is excluded, masked or truncated, but it is in the record key, "+
		"which would show it. Choose another key with message.key.columns, or accept the clear key with %s=publish",
		key.Name, t.Source, config.HiddenKeysProperty)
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

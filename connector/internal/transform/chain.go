// Package transform does what Kafka Connect's and Debezium's transforms do, but to plans and not to records.
//
// A chain runs on the trees of a key and a value, whose leaves have no values yet. Where a transform must know
// something of the record at hand, such as whether it has an old row or what a column holds, it asks. The result
// is good for every record that gives the same answers, so [Plans] keeps it under them: the chain runs once for
// each kind of record, and all others of that kind pay only for the questions.
package transform

import (
	"errors"
	"fmt"
	"slices"

	"github.com/walpost/walpost/internal/config"
)

// Error is a transform's failure on a record. Trying again is of no use.
type Error struct {
	// Transform is nil if the record failed after the last one.
	Transform *config.Transform
	Cause     error
}

func (e *Error) Error() string {
	if e.Transform == nil {
		return e.Cause.Error()
	}
	return e.Transform.String() + ": " + e.Cause.Error()
}

func (e *Error) Unwrap() error { return e.Cause }

// blame leaves an error with the transform that it came from, which may be an earlier one.
func blame(t *config.Transform, err error) error {
	if err == nil {
		return nil
	} else if _, named := errors.AsType[*Error](err); named {
		return err
	}
	return &Error{t, err}
}

// Chain is a connector's transforms. It is for one goroutine.
type Chain struct {
	cfg *config.Source
	// payloads holds, for each transform, the JSON that it has parsed for the record at hand.
	payloads []document
	// addsHeaders is set if ExtractNewRecordState may add headers to a delete.
	addsHeaders bool
}

// NewChain returns nil if there are no transforms.
func NewChain(cfg *config.Source) *Chain {
	if len(cfg.Transforms) == 0 {
		return nil
	}
	return &Chain{
		cfg: cfg, payloads: make([]document, len(cfg.Transforms)),
		addsHeaders: slices.ContainsFunc(cfg.Transforms, func(t config.Transform) bool {
			unwrap, _ := t.Operation.(config.ExtractNewRecordState)
			return len(unwrap.Headers) > 0
		}),
	}
}

func (c *Chain) run(r *Record, o oracle) error {
	r.oracle, r.pristine = o, true
	if r.Follows != nil && c.addsHeaders {
		// In Debezium a tombstone shares its list of headers with its delete, and so has those added to that in place.
		if err := c.run(r.Follows, o); err != nil {
			return err
		}
		r.Headers = r.Follows.addedInPlace
	}
	topic := r.Topic
	for i := range c.cfg.Transforms {
		r.at = &c.cfg.Transforms[i]
		if r.meets(r.at.When) {
			c.apply(r, i)
		}
		if r.err != nil || r.Dropped {
			return r.err
		}
		if r.Topic != topic {
			topic, r.routedBy = r.Topic, r.at
		}
	}
	if r.at = nil; r.routedBy != nil {
		return blame(r.routedBy, c.cfg.CheckRouted(r.Topic))
	}
	return nil
}

func (c *Chain) apply(r *Record, i int) {
	copies := true
	switch op := r.at.Operation.(type) {
	case config.ExtractNewRecordState:
		r.unwrap(op)
	case config.EventRouter:
		r.outbox(op, &c.payloads[i])
	case config.LogicalRouter:
		copies = r.routeLogically(op)
	case config.RegexRouter:
		r.Topic, copies = r.rewrite(op.Topic, r.Topic)
	case config.DropRecord:
		r.Dropped = true
	case config.ReplaceField:
		r.replaceFields(op)
	case config.ExtractField:
		r.extractField(op)
	case config.ValueToKey:
		r.valueToKey(op)
	case config.HoistField:
		r.hoist(op)
	case config.MaskField:
		r.mask(op)
	case config.InsertField:
		r.insertFields(op)
	case config.Cast:
		r.cast(op)
	case config.TimestampConverter:
		r.convertTimestamp(op)
	case config.Flatten:
		r.flatten(op)
	case config.SetSchemaMetadata:
		r.setSchemaMetadata(op)
	case config.InsertHeader:
		r.insertHeader(op)
	case config.DropHeaders:
		r.dropHeaders(op)
	default:
		panic(fmt.Sprintf("transform: %T is configured, but not implemented", op))
	}
	r.pristine = r.pristine && !copies
}

func (r *Record) meets(p *config.Predicate) bool {
	switch {
	case p == nil:
		return true
	case p.Topic != nil:
		matches, err := p.Topic.Match(r.Topic)
		r.check(err)
		return matches != p.Negate
	case p.Header != "":
		return r.hasHeader(p.Header) != p.Negate
	default:
		return r.IsNull(r.Value) != p.Negate
	}
}

func (r *Record) rewrite(rewrite *config.Rewrite, name string) (result string, matched bool) {
	result, matched, err := rewrite.Apply(name)
	r.check(err)
	return result, matched
}

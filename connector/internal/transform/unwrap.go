package transform

import (
	"slices"
	"strconv"
	"strings"

	"github.com/walpost/walpost/connector/internal/tree"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

// unwrap is ExtractNewRecordState.
func (r *Record) unwrap(op config.ExtractNewRecordState) {
	if r.IsNull(r.Value) {
		for _, header := range op.Headers {
			if header.Name == "op" {
				r.Headers = append(r.Headers, tree.Constant(header.As, envelope.OpDelete.String()))
			}
		}
		r.Dropped = !op.KeepTombstones
		return
	}
	if !isEnvelope(r.Value) {
		return
	}
	whole := *r.Value
	headers := r.envelopeFields(whole, op.Headers)
	if r.Headers = append(r.Headers, headers...); r.pristine {
		r.addedInPlace = headers
	}

	after := r.field(whole, "after")
	row, deleted := after, r.IsNull(&after)
	if deleted {
		row = r.field(whole, "before")
		// With neither image it is a truncate.
		if r.Dropped = op.Deletes == config.DropDeletes || r.IsNull(&row); r.Dropped {
			return
		}
	}
	if row = row.Given(false).Named(""); !r.open(&row, "row") {
		return
	}
	if op.RouteBy != "" {
		column := r.typed(row, op.RouteBy, envelope.String)
		if topic := r.what(column, tree.Printer(&column.Schema)); strings.TrimSpace(topic) != "" {
			r.Topic = topic
		}
	}
	fields := slices.Clone(row.Fields)
	switch {
	case op.Deletes == config.RewriteDeletes:
		fields = append(r.copied(fields), tree.Constant("__deleted", strconv.FormatBool(deleted)).Optional())
	case deleted && op.Deletes == config.DeleteToNull:
		r.Value = new(after.Named(""))
		return
	case deleted:
		r.Value = nil
		return
	}
	r.rebuild(&row, append(fields, r.envelopeFields(whole, op.Fields)...))
	r.Value = &row
}

// envelopeFields returns those of the wanted fields that there are, optional and without defaults.
func (r *Record) envelopeFields(whole tree.Node, wanted []config.EnvelopeField) []tree.Node {
	var fields []tree.Node
	for _, want := range wanted {
		parent := whole
		if want.Struct != "" {
			parent = r.field(whole, want.Struct)
		}
		field, found := parent.Field(want.Name)
		if !found {
			field, found = whole.Field(want.Name)
		}
		if found {
			field.Default, field.Schema.Default = nil, nil
			fields = append(fields, field.Within(parent).Named(want.As).Optional())
		} else if want.Struct == "source" || want.Struct == "transaction" {
			r.doubt("%s has no field %q, so %s is not added", want.Struct, want.Name, want.As)
		}
	}
	return fields
}

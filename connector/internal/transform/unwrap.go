package transform

import (
	"encoding/json"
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
	unwanted := r.listedFields(op.Drop)
	if unwanted != nil && op.Drop.FromKey && !r.IsNull(r.Key) && r.open(r.Key, "key") {
		r.dropFields(r.Key, unwanted, op.Drop)
	}
	switch {
	case op.Deletes == config.RewriteDeletes:
		row.Fields = append(r.copied(row.Fields), tree.Constant("__deleted", strconv.FormatBool(deleted)).Optional())
	case deleted && op.Deletes == config.DeleteToNull:
		r.Value = new(after.Named(""))
		return
	case deleted:
		r.Value = nil
		return
	}
	// Debezium drops fields of a delete before it adds the envelope's, and those of any other row afterwards.
	if deleted {
		r.dropFields(&row, unwanted, op.Drop)
	}
	if r.rebuild(&row, slices.Concat(row.Fields, r.envelopeFields(whole, op.Fields))); !deleted {
		r.dropFields(&row, unwanted, op.Drop)
	}
	r.Value = &row
}

// listedFields returns the names in the header of drop.fields.header.name, if the record has it.
func (r *Record) listedFields(drop *config.DroppedFields) (names []string) {
	if drop == nil {
		return nil
	}
	i := slices.IndexFunc(r.Headers, func(header tree.Node) bool { return header.Name == drop.Header })
	if i < 0 {
		return nil
	}
	// A literal is the same for every record, and asking for it would leave [Plans.Explore] guessing.
	header := r.Headers[i]
	list := string(header.Constant.Bytes)
	if header.Write != nil || header.Present != nil || header.Schema.Type != envelope.String {
		list = r.what(header, tree.Printer(&header.Schema))
	}
	if list != "" && json.Unmarshal([]byte(list), &names) != nil {
		r.fail(`the header %q, which drop.fields.header.name names, is not a list of names such as ["a","b"]`, drop.Header)
	}
	return names
}

func (r *Record) dropFields(n *tree.Node, names []string, drop *config.DroppedFields) {
	goes := func(field tree.Node) bool {
		return slices.Contains(names, field.Name) && (field.Schema.Optional || !drop.OnlyOptional)
	}
	if slices.ContainsFunc(n.Fields, goes) {
		r.rebuild(n, slices.DeleteFunc(r.copied(n.Fields), goes))
	}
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

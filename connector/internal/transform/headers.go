package transform

import (
	"slices"

	"github.com/walpost/walpost/connector/internal/tree"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

func (r *Record) hasHeader(name string) bool {
	if slices.ContainsFunc(r.Headers, func(header tree.Node) bool { return header.Name == name }) {
		return true
	}
	came := r.Came
	return came != nil && !slices.Contains(r.Removed, name) && r.whether(func() (bool, error) { return came(name), nil })
}

func (r *Record) dropHeaders(op config.DropHeaders) {
	r.Removed = append(r.Removed, op.Names...)
	r.Headers = slices.DeleteFunc(slices.Clone(r.Headers), func(header tree.Node) bool { return slices.Contains(op.Names, header.Name) })
}

// insertHeader reads a number or null out of its literal as Kafka Connect does, which then prints 007 as 7.
func (r *Record) insertHeader(op config.InsertHeader) {
	header := tree.Constant(op.Name, op.Literal)
	switch number := parseDecimal(op.Literal); {
	case op.Literal == "null":
		header = header.Optional().Given(true)
	case number == nil:
	case number.IsInt() && number.Num().IsInt64():
		header.Schema.Type, header.Constant = envelope.Int64, envelope.Datum{Int: number.Num().Int64()}
	case !number.IsInt():
		narrow, _ := number.Float32()
		header.Schema.Type, header.Constant = envelope.Float32, envelope.Datum{Float: float64(narrow)}
	}
	r.Headers = append(r.Headers, header)
}

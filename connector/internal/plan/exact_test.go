package plan_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
)

// reusedSlab keeps nothing for long.
type reusedSlab []byte

func (s *reusedSlab) Room() []byte             { return (*s)[:0] }
func (s *reusedSlab) Keep(bytes []byte) []byte { return bytes }

func TestTheHeaderHasOnlyInexactValuesThatAreNotHidden(t *testing.T) {
	f := setUp(t, `column.mask.with.1.chars=.*\.m.*`, `column.truncate.to.9.chars=.*\.c.*`,
		`column.exclude.list=.*\.x.*`)
	orders := f.compile(table("a interval", "b interval", "p pair", "m interval", "mp pair", "c interval", "cp pair",
		"x interval", "xp pair"))
	cells := row("1", "P1D", "P1M", unchanged, "P1M", "(1)", "P1M", "(1)", "P1M", "(1)")
	headers := orders.WithExact(new(reusedSlab), nil, cells, nil, cells)
	const want = `{"after":{"b":"P1M","p":"__debezium_unavailable_value"}}`
	if len(headers) != 1 || headers[0].Key != envelope.HeaderExact || string(headers[0].Value) != want {
		t.Errorf("got %s, want %s", headers, want)
	}
	fieldless := orders.Shape.Fieldless
	if len(fieldless) != 1 || fieldless[0].Name != "p" || fieldless[0].Position != 4 {
		t.Errorf("the fieldless columns are %+v", fieldless)
	}
}

func TestAKeyColumnThatATransformHidesIsNotInTheHeadersOfAKeyChange(t *testing.T) {
	source := table("mail text!")
	source.Key = []int{0, 1}
	orders := setUp(t, chain("MaskField$Key fields=mail")...).compile(source)
	header, err := orders.AppendKeyHeader(nil, row("1", "ann"))
	if string(header) != `{"id":1}` || err != nil || orders.ShowsKey("mail") {
		t.Errorf("got %s (%v)", header, err)
	}
}

func TestTheHeaderCostsNoAllocation(t *testing.T) {
	orders := setUp(t).compile(table("n numeric", "at timestamp", "span interval", "list numeric[]", "p pair"))
	cells := row("1", "NaN", "2024-01-02 03:04:05", "P1M", "{1.00,NaN}", "(1,a)")
	slab, context := new(make(reusedSlab, 1024)), make([]kgo.RecordHeader, 4)
	allocations := testing.AllocsPerRun(1000, func() { orders.WithExact(slab, context, cells, cells, cells) })
	if allocations > 0 {
		t.Errorf("a header takes %v allocations", allocations)
	}
}

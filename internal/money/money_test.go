package money

import "testing"

var (
	japan   = Locale{Digits: 0, Point: '.'}
	germany = Locale{Digits: 2, Point: ','}
	kuwait  = Locale{Digits: 3, Point: '.'}
)

func TestMoneyKeepsItsAmount(t *testing.T) {
	for _, test := range []struct {
		change     Func
		text, want string
	}{
		{japan.AppendAmount, "￥-1,234", "-1234"},
		{germany.AppendAmount, "-1.234,50 €", "-1234.50"},
		{C.AppendAmount, "($0.01)", "-0.01"},
		{kuwait.AppendAmount, "د.ك. 0.007", "0.007"},
		{germany.From(0), "￥1,234", "1234,00"},
		{japan.From(2), "1234.00", "1234"},
		{japan.From(2), "0.00", "0"},
		{kuwait.From(2), "-$92,233,720,368,547,758.08", "-92233720368547758.080"},
		{japan.FromCount(), "12.3400", "1234"},
		{kuwait.FromCount(), "-$0.01", "-0.001"},
		{germany.AppendNumber, "1.005", "1,005"},
		{germany.AppendNumber, "1,50 €", "1,50 €"},
		{japan.From(2), "$12.34", ""},
		{C.From(2), "$", ""},
	} {
		got, err := test.change(nil, []byte(test.text))
		if string(got) != test.want || (err == nil) != (test.want != "") {
			t.Errorf("%s gives %q (%v), want %q", test.text, got, err, test.want)
		}
	}
}

var (
	item    = &Layout{compositeKind, []*Layout{nil, Scalar, Array}}
	layouts = []*Layout{Array, item, {arrayKind, []*Layout{item}}, {rangeKind, []*Layout{Scalar}},
		{multirangeKind, []*Layout{Scalar}}}
)

func TestOnlyTheMoneyInAValueIsRewritten(t *testing.T) {
	for _, test := range []struct {
		layout     *Layout
		text, want string
	}{
		{Array, `[0:0][1:2]={{"$1,000.00",NULL}}`, `[0:0][1:2]={{"1000,00",NULL}}`},
		{item, `("$1.00, ""x""",$2.00,{$3.00})`, `("$1.00, ""x""","2,00","{\"3,00\"}")`},
		{item, `(,,)`, `(,,)`},
		{layouts[2], `{"($1.00,$2.00,)"}`, `{"($1.00,\"2,00\",)"}`},
		{layouts[3], `[$1.00,)`, `["1,00",)`},
		{layouts[3], `empty`, `empty`},
		{layouts[4], `{(,$1.00],[$2.00,$3.00)}`, `{(,"1,00"],["2,00","3,00")}`},
	} {
		got, err := test.layout.Rewrite(nil, []byte(test.text), germany.From(2))
		if string(got) != test.want || err != nil {
			t.Errorf("%s gives %s (%v), want %s", test.text, got, err, test.want)
		}
	}
}

func FuzzRewrite(f *testing.F) {
	f.Add(`{"(a,$2.00,\"{$3.00}\")"}`)
	f.Add(`[1:1]={-0.5}`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, layout := range layouts {
			_, _ = layout.Rewrite(nil, []byte(text), japan.FromCount()) // It must not panic.
		}
		once, err := C.From(3)(nil, []byte(text))
		if err != nil {
			return
		}
		if twice, err := C.From(3)(nil, once); err != nil || string(twice) != string(once) {
			t.Fatalf("%q gives %q, and then %q (%v)", text, once, twice, err)
		}
	})
}

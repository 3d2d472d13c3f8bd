package config

import "testing"

func TestTargetNamesKeepTheSourcesNamesAsText(t *testing.T) {
	for _, c := range []struct {
		format string
		fold   bool
		want   string
	}{
		{"${source.schema}.${source.table}", false, `Sa.les|Order"Items`},
		{"${source.table}", false, `|Order"Items`},
		{"copy_${source.name}.${topic}", true, "copy_shop|shop_sales_order_items"},
		{`"A.b"."${source.table}""s"`, true, `A.b|Order"Items"s`},
	} {
		sink := &Sink{NameFormat: c.format, FoldNames: c.fold}
		schema, name := sink.Target("shop", "shop.Sales.Order_Items", "Sa.les", `Order"Items`)
		if got := schema + "|" + name; got != c.want {
			t.Errorf("%s: got %s, want %s", c.format, got, c.want)
		}
	}
}

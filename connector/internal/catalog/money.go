package catalog

import (
	"context"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/money"
)

// markMoney sets Money in the types that were just read and that hold money at any depth.
func markMoney(ctx context.Context, conn *pgx.Conn, read map[typeID]*Type) error {
	var (
		oids  []string
		types []*Type
	)
	for id, t := range read {
		if t.mayHoldMoney() {
			oids, types = append(oids, strconv.FormatUint(uint64(id.oid), 10)), append(types, t)
		}
	}
	if len(types) == 0 {
		return nil
	}
	layouts, err := money.ReadLayouts(ctx, conn, oids)
	if err != nil || !slices.ContainsFunc(layouts, func(layout *money.Layout) bool { return layout != nil }) {
		return err
	}
	locale, err := money.ReadLocale(ctx, conn)
	if err != nil {
		return err
	}
	for i, t := range types {
		for ; t != nil && layouts[i] != nil; t = t.Element {
			t.Money = &locale
		}
	}
	return nil
}

// mayHoldMoney reports whether the type is money, a composite, a range of the user's, or an array of those.
func (t *Type) mayHoldMoney() bool {
	if t.Element != nil {
		return t.Element.mayHoldMoney()
	}
	return t.Name == "money" || t.Name == "" && !t.Enum
}

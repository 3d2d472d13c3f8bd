package connector

import (
	"context"
	"log/slog"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/plan"
	"github.com/walpost/walpost/connector/internal/visibility"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/verify"
)

// View shows the source as the connector publishes it. Programs use it through `walpost verify`:
// neither its argument nor its result is part of the public API.
func View(cfg *config.Source, log *slog.Logger) verify.View { return view{cfg, log} }

type view struct {
	cfg *config.Source
	log *slog.Logger
}

func (v view) AwaitVisible(ctx context.Context, conn *pgx.Conn, xids []uint32) error {
	return visibility.AwaitAll(ctx, conn, v.log, xids)
}

func (v view) Describe(ctx context.Context, conn *pgx.Conn, oid uint32,
	hidden map[int16][]string,
) (*verify.Published, error) {
	source, err := catalog.New(v.cfg).Current(ctx, conn, oid)
	if err != nil {
		return nil, err
	}
	if source, err = plan.WithFormerNames(v.cfg, source, hidden); err != nil {
		return nil, err
	}
	compiler, err := plan.NewCompiler(v.cfg, slog.New(slog.DiscardHandler)) // The connector has given its warnings.
	if err != nil {
		return nil, err
	}
	table := &verify.Published{Schema: source.Schema, Name: source.Name, RowFilter: source.RowFilter, KeyUnique: source.KeyUnique}
	for _, i := range source.Key {
		table.Key = append(table.Key, source.Columns[i].Name)
	}
	for i := range source.Columns {
		if carrier, err := compiler.Carrier(source, i); err != nil {
			return nil, err
		} else if carrier != nil {
			table.Columns = append(table.Columns, verify.PublishedColumn{
				Column: carrier.Column(), Altered: carrier.Altered(), Hidden: carrier.Hidden(), Carry: carrier.Carry,
			})
		}
	}
	return table, nil
}

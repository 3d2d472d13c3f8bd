// Package inspect finds what is wrong with a connector's servers and tables, and changes nothing. As far as it can,
// it does so by rehearsing the connector's own steps.
package inspect

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/publication"
	"github.com/walpost/walpost/connector/internal/publish"
	"github.com/walpost/walpost/connector/internal/wal"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
)

// Connector is what to inspect.
type Connector struct {
	Config *config.Source
	// Conn and Publisher are nil if their server cannot be reached. What needs it is then left out.
	Conn      *pgx.Conn
	Publisher *publish.Publisher
	// Slot is nil if there is none. Resuming is set if there is a position to go on from.
	Slot     *wal.Slot
	Resuming bool
	// Known, if it is set, picks the tables that need no look since they have been flowing.
	Known func(publication.Table) bool
}

type inspection struct {
	Connector
	found finding.List
}

// Inspect returns the shapes of the tables that it has looked at, and its findings. A shape has no columns if
// transforms change its events or mix them with others, and no topic if they scatter them.
// With an error, which is a fault of a connection as a rule, they are those made until then.
func (c Connector) Inspect(ctx context.Context) ([]*envelope.Table, finding.List, error) {
	i := &inspection{Connector: c}
	published := &publication.Inspection{}
	if c.Conn != nil {
		var err error
		if published, err = publication.Inspect(ctx, c.Conn, c.Config, c.Resuming); err != nil {
			return nil, published.Findings, err
		}
		i.found = published.Findings
		if err := i.server(ctx); err != nil {
			return nil, i.found, err
		}
		if err := i.filters(ctx); err != nil {
			return nil, i.found, err
		}
	}
	shapes, err := i.tables(ctx, published)
	return shapes, i.found, err
}

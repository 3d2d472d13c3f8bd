package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/query"
)

// preparedAtOnce is how many tables share each round trip.
const preparedAtOnce = 64

// prepareAll describes the tables as the snapshot sees them, and gives up those that do not exist. It keeps no lock,
// so a description counts only once [Snapshot.lock] has found the table unchanged.
func (s *Snapshot) prepareAll(ctx context.Context) error {
	captured := slices.DeleteFunc(slices.Clone(s.jobs), func(j *job) bool {
		return !slices.Contains(j.stored.Snapshots, j.progress)
	})
	var ready []*job
	for jobs := range slices.Chunk(captured, preparedAtOnce) {
		if err := s.prepare(ctx, jobs); err != nil {
			return jobs[0].failed(err)
		}
		for _, j := range jobs {
			if !errors.Is(j.obstacle, catalog.ErrNoTable) {
				ready = append(ready, j)
			} else if err := s.conclude(ctx, j, j.obstacle); err != nil {
				return err
			}
		}
	}
	s.jobs = ready
	return nil
}

func (s *Snapshot) prepare(ctx context.Context, jobs []*job) error {
	conn := s.readers[0]
	oids := make([]uint32, len(jobs))
	for i, j := range jobs {
		oids[i] = j.stored.OID
	}
	named, err := query.DescribeAll(ctx, conn, oids)
	if err != nil {
		return err
	}
	described, err := s.env.Catalog.CurrentAll(ctx, conn, oids)
	if err != nil {
		return err
	}
	for i, j := range jobs {
		j.sql, j.obstacle = named[i], described[i].Err
		if j.sql == nil {
			j.obstacle = catalog.ErrNoTable
		} else if j.obstacle == nil {
			j.obstacle = j.settle(described[i].Table, s.env.Config.Snapshot.Overrides)
		}
	}
	return unlock(ctx, conn)
}

// settle decides by which SELECT or key the table is read.
func (j *job) settle(source *catalog.Table, overrides map[string]string) (err error) {
	if j.source = source; source.Schema != j.stored.Schema || source.Name != j.stored.Name {
		return fmt.Errorf("%w under that name: it is now %s", catalog.ErrNoTable, source)
	}
	j.query = strings.TrimRight(cmp.Or(j.progress.Query, overrides[j.stored.String()]), "; \t\r\n")
	if j.query == "" && len(source.RowKey) > 0 {
		j.key, err = j.sql.Key(source, source.RowKey)
	}
	return err
}

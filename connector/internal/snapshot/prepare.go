package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/query"
)

// preparedAtOnce is how many tables share each round trip. It stays small, since an ALTER that comes between
// the first reader's lock and the last's holds up both itself and us.
const preparedAtOnce = 64

// prepareAll locks and describes the tables, and keeps those that can be read under this snapshot.
func (s *Snapshot) prepareAll(ctx context.Context) error {
	captured := slices.DeleteFunc(slices.Clone(s.jobs), func(j *job) bool { return !slices.Contains(j.stored.Snapshots, j.progress) })
	var ready []*job
	for jobs := range slices.Chunk(captured, preparedAtOnce) {
		obstacles, err := s.prepare(ctx, jobs)
		if err != nil {
			return jobs[0].failed(err)
		}
		for _, j := range jobs {
			switch err := obstacles[j]; {
			case errors.Is(err, catalog.ErrNoTable):
				if err := s.conclude(ctx, j, err); err != nil {
					return err
				}
			case errors.Is(err, errAltered):
				s.env.Log.Info("a table was rewritten after the snapshot was taken, and gets another", "table", j.stored.String())
			case err != nil:
				return j.failed(err)
			default:
				ready = append(ready, j)
			}
		}
	}
	s.jobs = ready
	return nil
}

// prepare returns why some of the tables cannot be read. After an error the sessions are of no more use.
func (s *Snapshot) prepare(ctx context.Context, jobs []*job) (map[*job]error, error) {
	conn, obstacles := s.readers[0], map[*job]error{}
	unhindered := func() []*job {
		return slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return obstacles[j] != nil })
	}
	named, err := query.DescribeAll(ctx, conn, oidsOf(jobs))
	if err != nil {
		return nil, err
	}
	for i, j := range jobs {
		if j.sql = named[i]; j.sql == nil {
			obstacles[j] = catalog.ErrNoTable
		}
	}
	jobs = unhindered()
	for _, reader := range s.readers {
		if err := lock(ctx, reader, jobs); err != nil {
			return nil, err
		}
	}
	if err := findRewritten(ctx, conn, jobs, obstacles); err != nil {
		return nil, err
	}
	jobs = unhindered()
	described, err := s.env.Catalog.CurrentAll(ctx, conn, oidsOf(jobs))
	if err != nil {
		return nil, err
	}
	for i, j := range jobs {
		if obstacles[j] = described[i].Err; obstacles[j] == nil {
			obstacles[j] = j.settle(described[i].Table, s.env.Config.Snapshot.Overrides)
		}
	}
	return obstacles, nil
}

func oidsOf(jobs []*job) []uint32 {
	oids := make([]uint32, len(jobs))
	for i, j := range jobs {
		oids[i] = j.stored.OID
	}
	return oids
}

// lock locks the tables in turn. Its error names the one at which it stopped.
func lock(ctx context.Context, conn *pgx.Conn, jobs []*job) error {
	statements := make([]string, len(jobs))
	for i, j := range jobs {
		statements[i] = j.sql.Lock()
	}
	results, locked := conn.PgConn().Exec(ctx, strings.Join(statements, "; ")), 0
	for results.NextResult() && results.ResultReader().Read().Err == nil {
		locked++
	}
	err := results.Close()
	if err != nil && locked < len(jobs) {
		return jobs[locked].failed(err)
	}
	return err
}

// findRewritten finds the tables that were renamed, rewritten or truncated since the snapshot. The last two read as
// empty under it.
func findRewritten(ctx context.Context, conn *pgx.Conn, jobs []*job, obstacles map[*job]error) error {
	// The row of pg_class is as the snapshot sees it, and the two functions tell of now.
	unchanged := `
		SELECT to_regclass($2) IS NOT DISTINCT FROM $1::oid AND NOT EXISTS (
			SELECT FROM pg_class
			WHERE ` + query.InTree("oid") + `
			AND relfilenode <> 0 AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid))`
	var batch pgx.Batch
	for _, j := range jobs {
		batch.Queue(unchanged, j.stored.OID, j.sql.Name).QueryRow(func(row pgx.Row) error {
			var same bool
			err := row.Scan(&same)
			if !same {
				obstacles[j] = errAltered
			}
			return err
		})
	}
	return conn.SendBatch(ctx, &batch).Close()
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

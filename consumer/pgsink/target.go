package pgsink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/retry"
)

// errTargetChanged ends a session whose tables are no longer as the session left them. The next session looks again.
var errTargetChanged = errors.New("the target was dropped, emptied, rewritten or restored")

// targetChanged reports whether an error may come from a database or table that was dropped or is half restored.
func targetChanged(err error) bool {
	const noDatabase, noSchema, noUniqueIndex = "3D000", "3F000", "42P10"
	codes := []string{noDatabase, noSchema, noUniqueIndex, postgres.UndefinedTable, postgres.UndefinedColumn}
	return errors.Is(err, errTargetChanged) || slices.Contains(codes, postgres.Code(err))
}

// currentFile is SQL, on a row of the tables table, for a number that changes when the target is dropped, truncated,
// restored or rewritten. A partitioned table goes by its oldest partition.
const currentFile = `coalesce(pg_relation_filenode(to_regclass(target)), (SELECT pg_relation_filenode(min(relid::oid))
	FROM pg_partition_tree(to_regclass(target)) WHERE isleaf), to_regclass(target)::oid)`

// fileChanged is the condition on the tables table for a target that must be reviewed before its next write.
const fileChanged = "(file = " + currentFile + ") IS NOT TRUE"

// storedTarget is a row of the tables table.
type storedTarget struct {
	tableName
	id                  int32
	target              string
	exists, hasVersions bool
}

// targets returns the sink's targets that meet a condition.
func (b books) targets(ctx context.Context, conn *pgx.Conn, condition string) ([]storedTarget, error) {
	rows, _ := conn.Query(ctx, `
		SELECT id, topic, source_schema, source_table, target, to_regclass(target) IS NOT NULL,
			EXISTS (SELECT FROM pg_attribute WHERE attrelid = to_regclass(target) AND attname = $1)
		FROM `+b.tables+` t WHERE sink = `+b.sink+` AND `+condition+` ORDER BY id`,
		pgx.QueryExecModeExec, config.CommitColumn)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (t storedTarget, _ error) {
		err := row.Scan(&t.id, &t.topic, &t.schema, &t.name, &t.target, &t.exists, &t.hasVersions)
		return t, err
	})
}

// restorePause is how long a restore may take to begin after its tables have been dropped.
const restorePause = 5 * time.Second

// awaitRestore keeps the sink from creating tables that a restore is about to create, and from reading half of them.
// A sink that was running when they went allows the restore some time to begin.
func (s *session) awaitRestore(ctx context.Context, wasRunning bool) error {
	begun, warned := time.Now(), false
	for {
		state, err := s.books.state(ctx, s.db.conn)
		if err != nil {
			return s.books.explain(err, s.db.conn, state)
		}
		lacking, restoring := len(state.missing) > 0, false
		if state.current() {
			dropped, err := s.targetsRead(ctx, "to_regclass(target) IS NULL")
			if err != nil {
				return err
			}
			lacking = len(dropped) > 0
		}
		if lacking {
			err := s.db.conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_stat_activity
				WHERE datname = current_database() AND application_name = 'pg_restore')`).Scan(&restoring)
			if err != nil {
				return err
			}
		}
		if !restoring && len(state.keyless) == 0 && (!lacking || !wasRunning || time.Since(begun) > restorePause) {
			return nil
		}
		if !warned {
			warned = true
			s.log.Warn("tables on the target are missing or have no primary key; waiting for a restore to end",
				"missing", strings.Join(state.missing, ","), "without_key", strings.Join(state.keyless, ","))
		}
		if err := retry.Sleep(ctx, restorePause/10); err != nil {
			return err
		}
	}
}

// targetsRead is [books.targets] without the targets of topics that the sink no longer reads.
func (s *session) targetsRead(ctx context.Context, condition string) ([]storedTarget, error) {
	targets, err := s.books.targets(ctx, s.db.conn, condition)
	return slices.DeleteFunc(targets, func(t storedTarget) bool {
		reads, _ := s.cfg.Reads(t.topic) // The source reports that error.
		return !reads
	}), err
}

// reviewTargets looks at the targets that are new, gone, or in other files than the sink has written.
// It returns errResume if the session's view of a target or a position no longer holds.
func (s *session) reviewTargets(ctx context.Context, starting bool) error {
	condition := fileChanged
	if starting { // Positions that are lost under a running sink end its session.
		condition = "(" + condition + " OR NOT EXISTS (SELECT FROM " + s.books.positions +
			" p WHERE (p.sink, p.topic) = (t.sink, t.topic)))"
	}
	targets, err := s.targetsRead(ctx, condition)
	if err != nil {
		return err
	}
	var changed bool
	for _, t := range targets {
		if !t.exists && !starting {
			return errTargetChanged // It may be about to be restored.
		}
		err := pgx.BeginFunc(ctx, s.db.conn, func(pgx.Tx) error {
			lost, err := s.reviewTarget(ctx, t)
			changed = changed || lost
			return err
		})
		if err != nil {
			return fmt.Errorf("table %s: %w", t.target, err)
		}
	}
	if changed && !starting {
		return errResume
	}
	return nil
}

// targetReview is what a target holds, beside what the positions say that it should hold.
type targetReview struct {
	// isNew is set at the target's first review. shared is set if its topic also fills other tables' targets,
	// and replaced if its table has been given another target.
	isNew, shared, replaced bool
	// empty is set if the target has no rows, and newest is the highest version among its rows.
	empty  bool
	newest envelope.Version
	// applied is the highest version among the last changes applied from the topic's partitions.
	applied envelope.Version
	// positioned is set if the topic has positions, and begun if one of those is past a record.
	positioned, begun bool
}

// lostRows reports whether the target lacks what the sink has applied. A hard delete leaves no row to show for it,
// so a target counts as having lost rows if that was its last change.
func (r targetReview) lostRows() bool {
	if r.shared || r.applied == (envelope.Version{}) { // Format 1 kept no versions.
		return r.empty && r.begun && !r.isNew
	}
	return r.newest.Compare(r.applied) < 0
}

// foreignRows reports whether the target has rows of which the positions know nothing.
func (r targetReview) foreignRows() bool {
	return r.newest != envelope.Version{} && (!r.positioned || r.isNew && r.applied == envelope.Version{})
}

// reviewTarget runs in a transaction, and reports whether it has moved any positions.
func (s *session) reviewTarget(ctx context.Context, t storedTarget) (moved bool, _ error) {
	conn, r := s.db.conn, targetReview{empty: true}
	// Every instance refuses to write the target until this transaction has stored its file.
	var upgraded bool
	err := conn.QueryRow(ctx, `
		SELECT file IS NULL, file IS NOT DISTINCT FROM 0, others.* FROM `+s.books.tables+` t, LATERAL (
			SELECT bool_or(NOT same), bool_or(same AND o.id > t.id) FROM `+s.books.tables+` o,
				LATERAL (SELECT (o.source_schema, o.source_table) = (t.source_schema, t.source_table)) s (same)
			WHERE (o.sink, o.topic) = (t.sink, t.topic)) others
		WHERE id = $1 FOR UPDATE OF t`, t.id).Scan(&r.isNew, &upgraded, &r.shared, &r.replaced)
	if errors.Is(err, pgx.ErrNoRows) { // Another instance has found the target gone.
		return true, nil
	}
	if err != nil {
		return false, err
	}
	// The positions come first: the rows can only be newer by the time that they are read.
	err = conn.QueryRow(ctx, `
		SELECT count(*) > 0, coalesce(bool_or(next_offset > 0), false),
			coalesce((max(ARRAY[version_commit, version_change]))[1], 0),
			coalesce((max(ARRAY[version_commit, version_change]))[2], 0)
		FROM `+s.books.positions+` WHERE sink = $1 AND topic = $2`, s.cfg.Name, t.topic,
	).Scan(&r.positioned, &r.begun, &r.applied.Commit, &r.applied.Change)
	if err != nil {
		return false, err
	}
	update := "UPDATE " + s.books.tables + " SET file = " + currentFile + " WHERE id = $1"
	if !t.exists {
		update = "WITH gone AS (DELETE FROM " + s.books.absent + " WHERE table_id = $1) " +
			"DELETE FROM " + s.books.tables + " WHERE id = $1"
	}
	if _, err := conn.Exec(ctx, update, t.id); err != nil || r.replaced || upgraded && t.exists && r.positioned {
		return false, err
	}
	if t.hasVersions {
		if r.newest, r.empty, err = newestVersion(ctx, conn, t.target); err != nil {
			return false, err
		}
	}
	return s.recoverTarget(ctx, t, r)
}

func (s *session) recoverTarget(ctx context.Context, t storedTarget, r targetReview) (moved bool, _ error) {
	name, history := s.db.readable(t.target), s.cfg.Table(t.schema, t.name).Write != config.WriteUpsert
	need := rebuild{topic: t.topic}
	switch {
	case r.lostRows() && r.empty:
		need.cause = "table " + name + " was dropped or emptied, or is new"
	case r.lostRows():
		need.cause = "table " + name + " was restored or rewritten, and may lack its last changes"
	case r.foreignRows() && (r.isNew || !history): // A history whose positions alone are gone is read again.
		need.cause = "table " + name + " has rows for which the sink has no position"
	default:
		return false, nil
	}
	if moved = (history || r.empty) && !r.shared; moved {
		if err := s.rewind(ctx, t, history && !r.empty); err != nil {
			return false, err
		}
	}
	need.optional = moved // The claim finds out whether the topic still has all that is to be read again.
	s.log.Warn("a table must be filled again", "topic", t.topic, "cause", need.cause)
	return moved, s.openRebuild(ctx, need)
}

// rewind moves the positions of a target's topic to the beginning, or to the end of the rows that a history has.
func (s *session) rewind(ctx context.Context, t storedTarget, toHistory bool) error {
	_, err := s.db.conn.Exec(ctx, `UPDATE `+s.books.positions+` SET next_offset = -1, reached = 0, epoch = epoch + 1,
		version_commit = 0, version_change = 0 WHERE sink = $1 AND topic = $2`, s.cfg.Name, t.topic)
	if err != nil || !toHistory {
		return err
	}
	_, err = s.db.conn.Exec(ctx, `
		INSERT INTO `+s.books.positions+` (sink, topic, partition, next_offset, topic_id)
		SELECT $1, $2, __partition, max(__offset) + 1, '' FROM `+t.target+`
		WHERE __topic = $2 AND __offset IS NOT NULL GROUP BY __partition
		ON CONFLICT (sink, topic, partition) DO UPDATE SET next_offset = excluded.next_offset`, s.cfg.Name, t.topic)
	return err
}

// newestVersion reads the whole table.
func newestVersion(ctx context.Context, conn *pgx.Conn, target string) (v envelope.Version, empty bool, _ error) {
	err := conn.QueryRow(ctx, "SELECT "+storedVersion+" FROM "+target+" t ORDER BY 1 DESC, 2 DESC LIMIT 1",
		pgx.QueryExecModeExec).Scan(&v.Commit, &v.Change)
	if errors.Is(err, pgx.ErrNoRows) {
		return v, true, nil
	}
	return v, false, err
}

// alterTarget runs DDL inside a fitting's transaction. A rewrite by the sink loses no rows, and needs no review.
func (f *fitting) alterTarget(ctx context.Context, ddl string) error {
	var reviewed bool
	conn, row := f.db.conn, " WHERE id = $1"
	same := "SELECT EXISTS (SELECT FROM " + f.books.tables + row + " AND file = " + currentFile + ")"
	err := conn.QueryRow(ctx, same, f.id).Scan(&reviewed)
	if err == nil {
		_, err = conn.Exec(ctx, ddl)
	}
	if err == nil && reviewed {
		_, err = conn.Exec(ctx, "UPDATE "+f.books.tables+" SET file = "+currentFile+row, f.id)
	}
	return err
}

// guardTargets queues a check that the targets of some changes are still in the files that were reviewed. A write to
// a target that has just been truncated or restored would hide the loss from the next review.
// Once the check has run, unchanged gives its result.
func (b books) guardTargets(ctx context.Context, db *database, changes []change) (unchanged func() bool, _ error) {
	var last *table
	var relations []string
	ids, seen := newRows("int4"), map[*table]bool{}
	// Inside a large transaction the session may have created a target, whose review must wait for the end.
	for i := 0; i < len(changes) && !db.inTransaction(); i++ {
		if t := changes[i].table; t != last && !seen[t] {
			seen[t] = true
			relations = append(relations, "SELECT FROM ONLY "+t.target+" WHERE false")
			ids.add(strconv.AppendInt(nil, int64(t.id), 10))
		}
		last = changes[i].table
	}
	count := 0
	err := db.queueRows(ctx, ids, func(source string) string {
		// Naming the targets locks them against TRUNCATE and DROP before their files are read.
		return "SELECT true FROM " + b.tables + ", " + source + " WHERE id = s.c0 AND file = " + currentFile +
			" AND (true OR EXISTS (" + strings.Join(relations, ") OR EXISTS (") + "))"
	}, func([][]byte) { count++ })
	return func() bool { return count == ids.count }, err
}

package verify

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

// repairLimit is the longest that one batch of repairs may keep the sink waiting.
const repairLimit = time.Minute

// repair makes the target's rows what the source's are now.
func (c *comparison) repair(ctx context.Context, certain []*suspect) error {
	if !c.Repair {
		return nil
	}
	for batch := range batches(certain) {
		limited, cancel := context.WithTimeout(ctx, repairLimit)
		err := pgx.BeginFunc(limited, c.target.conn, func(pgx.Tx) error { return c.repairBatch(limited, batch) })
		if cancel(); err != nil {
			return fmt.Errorf("repairing %d rows, the first with key (%.200s): %w", len(batch),
				strings.Join(c.keyTexts(batch[0]), ", "), err)
		}
		c.result.Repaired += int64(len(batch))
	}
	return nil
}

// repairBatch holds the sink off while it reads the source and writes the target, so what it writes is never older
// than what it replaces. It writes past the sink's version guard, and leaves a version that admits every change
// that is yet to be applied, and refuses a replay of those that were.
func (c *comparison) repairBatch(ctx context.Context, batch []*suspect) error {
	if err := c.holdOffSink(ctx); err != nil {
		return err
	}
	readings, _, _, err := c.read(ctx, batch)
	if err != nil {
		return err
	}
	latest := c.connector.state.ChangeVersion(0).Commit
	var removals, updates, inserts []values
	for _, r := range readings {
		version := c.caughtUp
		// A version that the connector has yet to reach did not come from it, and would have the sink refuse the row's changes.
		if r.version.Compare(version) > 0 && r.version.Commit <= latest {
			version = r.version
		}
		row := slices.Concat(r.key, values{strconv.AppendInt(nil, int64(version.Commit), 10), strconv.AppendInt(nil, int64(version.Change), 10), bookedKey(r.key)})
		switch {
		case r.wanted != nil && r.target != "":
			updates = append(updates, append(row, r.wanted...))
		case r.wanted != nil:
			inserts = append(inserts, append(row, r.wanted...))
		case r.target != "" && c.findsExtra:
			removals = append(removals, row)
		}
	}
	for _, write := range []struct {
		rows       []values
		statements func(rows string) []string
	}{{removals, c.removal}, {updates, c.update}, {inserts, c.insert}} {
		if len(write.rows) == 0 {
			continue
		}
		width := len(write.rows[0])
		for _, sql := range write.statements(unnest(width)) {
			if err := c.target.query(ctx, sql, arrays(write.rows, width), func(values) {}); err != nil {
				return err
			}
		}
	}
	return nil
}

// holdOffSink begins a transaction's work on the target.
// The target's triggers and defaults expect the role's own search_path.
func (c *comparison) holdOffSink(ctx context.Context) error {
	const sql = `SET LOCAL idle_in_transaction_session_timeout = %d; SET CONSTRAINTS ALL DEFERRED; %s;
		SELECT set_config('search_path', concat_ws(', ', nullif(current_setting('search_path'), ''), %s), true);
		SELECT pg_advisory_xact_lock(%d)`
	sink := c.sink.cfg
	_, err := c.target.conn.Exec(ctx, fmt.Sprintf(sql, repairLimit.Milliseconds(),
		postgres.ApplicationSearchPath(sink.Database),
		postgres.Literal(c.target.searchPath()), postgres.SinkLock(sink.Bookkeeping, sink.Name)))
	return err
}

// bookedKey is a key as the sink's absent_rows has it: a line of COPY's text.
func bookedKey(key values) []byte {
	parts := make([][]byte, len(key))
	for i, part := range key {
		parts[i] = []byte(copyEscapes.Replace(string(part)))
	}
	return append([]byte{}, bytes.Join(parts, []byte("\t"))...)
}

var copyEscapes = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`)

// A row to write has the key, these three, and then the columns.
func (c *comparison) commitTerm() string { return fmt.Sprintf("s.c%d::int8", len(c.key)) }
func (c *comparison) changeTerm() string { return fmt.Sprintf("s.c%d::int8", len(c.key)+1) }
func (c *comparison) bookedTerm() string { return fmt.Sprintf("s.c%d", len(c.key)+2) }

// written returns the columns that a write sets and their values: the sink's own, and those of the source's that pass.
func (c *comparison) written(deleted bool, passes func(*attribute) bool) (names, terms string) {
	names, terms = config.CommitColumn+", "+config.ChangeColumn, c.commitTerm()+", "+c.changeTerm()
	if c.marksDeleted {
		names, terms = names+", "+config.DeletedColumn, terms+", "+strconv.FormatBool(deleted)
	}
	for i, a := range c.target.columns {
		if !deleted && !a.Generated && passes(a) {
			names, terms = names+", "+postgres.Identifier(a.Name), fmt.Sprintf("%s, s.c%d::%s", terms, len(c.key)+3+i, a.Base)
		}
	}
	return names, terms
}

func (c *comparison) set(rows string, deleted bool) string {
	names, terms := c.written(deleted, func(a *attribute) bool { return !a.Identity })
	return fmt.Sprintf("UPDATE %s t SET (%s) = (%s) FROM %s WHERE %s", c.target.from, names, terms, rows, c.target.matches())
}

func (c *comparison) update(rows string) []string {
	return []string{c.set(rows, false), c.unlist(rows)}
}

func (c *comparison) insert(rows string) []string {
	names, terms := c.written(false, func(*attribute) bool { return true })
	return []string{fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s", c.target.from, names, terms, rows), c.unlist(rows)}
}

func (c *comparison) unlist(rows string) string {
	return fmt.Sprintf("DELETE FROM %s USING %s WHERE table_id = %d AND key = %s", c.sink.book("absent_rows"), rows, c.id, c.bookedTerm())
}

func (c *comparison) removal(rows string) []string {
	if c.modes.Delete == config.DeleteSoft && c.marksDeleted {
		return []string{c.set(rows, true)}
	}
	return []string{
		fmt.Sprintf("DELETE FROM %s t USING %s WHERE %s", c.target.from, rows, c.target.matches()),
		fmt.Sprintf(`INSERT INTO %s (table_id, key, version_commit, version_change) SELECT DISTINCT %d, %s, %s, %s FROM %s
			ON CONFLICT (table_id, key) DO UPDATE SET version_commit = excluded.version_commit, version_change = excluded.version_change, lacks = NULL, since = now()`,
			c.sink.book("absent_rows"), c.id, c.bookedTerm(), c.commitTerm(), c.changeTerm(), rows),
	}
}

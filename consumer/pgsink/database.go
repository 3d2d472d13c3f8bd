package pgsink

import (
	"context"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

// database is the connection to the target, with a queue of statements that go out together.
type database struct {
	conn     *pgx.Conn
	pooled   bool
	prepared map[string]string // names by SQL
	keywords []string

	batch  *pgconn.Batch
	queued []queued
}

type queued struct {
	// blame is the event that a statement is for, if it is for just one.
	blame *envelope.Event
	// row takes each row of its result, in binary.
	row func(values [][]byte)
}

func sessionSettings(cfg *config.Sink) map[string]string {
	idle := max(2*cfg.SessionTimeout, time.Minute)
	return map[string]string{
		// Every statement of ours finds rows by key, and must do so by index whatever the statistics say:
		// those of a table that is being filled are always out of date.
		"enable_hashjoin": "off", "enable_mergejoin": "off", "enable_seqscan": "off",
		"enable_memoize": "off", "jit": "off",
		// An instance that is frozen must not hold its locks for ever.
		"idle_in_transaction_session_timeout": strconv.FormatInt(idle.Milliseconds(), 10),
	}
}

func connect(ctx context.Context, cfg *config.Sink) (*database, error) {
	conn, err := postgres.ConnectAsApplication(ctx, cfg.Database, "sink "+cfg.Name)
	if err != nil {
		return nil, err
	}
	db := &database{conn: conn, prepared: map[string]string{}, batch: &pgconn.Batch{}}
	db.pooled = postgres.Pooled(conn.PgConn())
	if err = postgres.Set(ctx, conn, sessionSettings(cfg)); err == nil {
		err = conn.QueryRow(ctx, "SELECT array_agg(word) FROM pg_get_keywords() WHERE catcode <> 'U'").Scan(&db.keywords)
	}
	if err != nil {
		postgres.Close(conn)
		return nil, fmt.Errorf("setting up the session on the target: %w", err)
	}
	return db, nil
}

var quotedName, plainName = regexp.MustCompile(`"(?:[^"]|"")+"`), regexp.MustCompile(`^"([a-z_][a-z0-9_]*)"$`)

// readable takes the needless quotes out of SQL for the log, which would escape them.
func (db *database) readable(sql string) string {
	return quotedName.ReplaceAllStringFunc(sql, func(quoted string) string {
		if plain := plainName.FindStringSubmatch(quoted); plain != nil && !slices.Contains(db.keywords, plain[1]) {
			return plain[1]
		}
		return quoted
	})
}

func (db *database) inTransaction() bool { return db.conn.PgConn().TxStatus() != 'I' }

var binaryFormat = []int16{pgtype.BinaryFormatCode}

// queue adds a statement without parameters.
func (db *database) queue(sql string) {
	db.queuePreamble()
	db.batch.ExecParams(sql, nil, nil, nil, binaryFormat)
	db.queued = append(db.queued, queued{})
}

// queuePreamble begins a batch with the settings that a pooled connection needs in each transaction.
func (db *database) queuePreamble() {
	if !db.pooled || len(db.queued) > 0 {
		return
	}
	for _, sql := range postgres.Preamble(db.conn.PgConn()) {
		db.batch.ExecParams(sql, nil, nil, nil, binaryFormat)
		db.queued = append(db.queued, queued{})
	}
}

// queueRows adds the statement that sql makes of a subquery over r. For many rows it is planned afresh,
// for the table's present size; for one it is prepared, unless the connection is pooled.
func (db *database) queueRows(ctx context.Context, r *rows, sql func(source string) string, row func([][]byte)) error {
	if r.count == 0 {
		return nil
	}
	db.queuePreamble()
	const maxPrepared = 2000
	text, params := sql(r.source()), r.params()
	name, prepared := db.prepared[text]
	if !prepared && !db.pooled && r.count == 1 && len(db.prepared) < maxPrepared {
		name, prepared = "walpost_"+strconv.Itoa(len(db.prepared)), true
		if _, err := db.conn.PgConn().Prepare(ctx, name, text, nil); err != nil {
			return err
		}
		db.prepared[text] = name
	}
	if prepared {
		db.batch.ExecPrepared(name, params, binaryFormat, binaryFormat)
	} else {
		db.batch.ExecParams(text, params, nil, binaryFormat, binaryFormat)
	}
	db.queued = append(db.queued, queued{r.blame, row})
	return nil
}

// flush runs the queued statements.
func (db *database) flush(ctx context.Context) error {
	batch, statements := db.batch, db.queued
	if db.discard(); len(statements) == 0 {
		return nil
	}
	results := db.conn.PgConn().ExecBatch(ctx, batch)
	done := 0
	for ; results.NextResult(); done++ {
		result := results.ResultReader()
		for result.NextRow() {
			if row := statements[done].row; row != nil {
				row(result.Values())
			}
		}
		if _, err := result.Close(); err != nil {
			break
		}
	}
	err := results.Close()
	if err != nil && done < len(statements) && statements[done].blame != nil && refusedData(err) {
		return &poison{statements[done].blame, err}
	}
	return err
}

func (db *database) discard() { db.batch, db.queued = &pgconn.Batch{}, nil }

func (db *database) rollback(ctx context.Context) error {
	if db.discard(); !db.inTransaction() {
		return nil
	}
	_, err := db.conn.Exec(ctx, "ROLLBACK")
	return err
}

// rows is values for one statement, as a text array in PostgreSQL's binary format for each column.
type rows struct {
	types  []string
	arrays [][]byte
	count  int
	next   int // the column that the next value is for
	blame  *envelope.Event
}

// The header of a one-dimensional array: dimensions, whether it has NULLs, element type, length, lower bound.
const arrayHeader = 5 * 4

func newRows(types ...string) *rows {
	r := &rows{types: types, arrays: make([][]byte, len(types))}
	for i := range r.arrays {
		r.arrays[i] = make([]byte, arrayHeader, 64)
	}
	return r
}

// add appends the next value, row by row; nil is NULL.
func (r *rows) add(text []byte) {
	length := int32(len(text))
	if text == nil {
		length = -1
	}
	r.arrays[r.next] = append(binary.BigEndian.AppendUint32(r.arrays[r.next], uint32(length)), text...)
	if r.next++; r.next == len(r.arrays) {
		r.next, r.count = 0, r.count+1
	}
}

// expect makes room for total rows, once there are enough to judge their size by.
func (r *rows) expect(total int) {
	const sample, most = 64, 1 << 20
	if r.count == sample {
		for i, array := range r.arrays {
			r.arrays[i] = slices.Grow(array, min(len(array)*total/sample, most))
		}
	}
}

// source returns a subquery s with columns c0, c1 and so on.
func (r *rows) source() string {
	var sql strings.Builder
	sql.WriteString("(SELECT ")
	for i, cast := range r.types {
		if i > 0 {
			sql.WriteString(", ")
		}
		if r.count == 1 {
			sql.WriteString("$" + strconv.Itoa(i+1) + "::text")
		} else {
			sql.WriteString("unnest($" + strconv.Itoa(i+1) + "::text[])")
		}
		sql.WriteString("::" + cast + " AS c" + strconv.Itoa(i))
	}
	sql.WriteString(") s")
	return sql.String()
}

func (r *rows) params() [][]byte {
	params := make([][]byte, len(r.arrays))
	for i, array := range r.arrays {
		if r.count > 1 {
			header := array[:0]
			for _, n := range []uint32{1, 1, pgtype.TextOID, uint32(r.count), 1} {
				header = binary.BigEndian.AppendUint32(header, n)
			}
			params[i] = array
		} else if int32(binary.BigEndian.Uint32(array[arrayHeader:])) >= 0 {
			params[i] = array[arrayHeader+4:]
		}
	}
	return params
}

// valueWriter takes values row by row; nil is NULL.
type valueWriter interface{ add(text []byte) }

func addInt(w valueWriter, scratch []byte, n int64) { w.add(strconv.AppendInt(scratch[:0], n, 10)) }

func int64At(value []byte) int64 { return int64(binary.BigEndian.Uint64(value)) }

func versionAt(values [][]byte) envelope.Version {
	return envelope.Version{Commit: uint64(int64At(values[0])), Change: uint64(int64At(values[1]))}
}

package backfill

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/connector/internal/query"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/offsets"
	"github.com/walpost/walpost/signal"
)

// watermarks writes Debezium's rows into the signal table around each chunk.
//
// A window goes by the log's position, and so needs no watermark. With or without watermarks, a window closes only
// once the log is flushed, so that a chunk never shows an asynchronous commit that a crash could yet lose.
type watermarks struct {
	cfg *config.Source
	log *slog.Logger
	// off is set once the table has proved unwritable.
	off bool

	id, opened string // of the open watermark, if there is one
}

func (w *watermarks) table() string {
	return postgres.Identifier(w.cfg.Signals.Schema, w.cfg.Signals.Table)
}

func (w *watermarks) open(ctx context.Context, conn *pgx.Conn, req *request) error {
	if w.id = ""; w.off || w.cfg.Signals.ReadOnly || w.cfg.Signals.Table == "" {
		return nil
	}
	w.id, w.opened = uuid.NewString(), now()
	_, _, err := w.write(ctx, conn, "off", w.insert(req, "-open", signal.WindowOpen, ""))
	return err
}

// close returns a position that the stream reaches after every commit that was visible until now.
func (w *watermarks) close(ctx context.Context, conn *pgx.Conn, req *request) (offsets.LSN, error) {
	if w.id != "" && !w.off {
		statement := w.insert(req, "-close", signal.WindowClose, now())
		if w.cfg.Signals.DeleteWatermarks {
			// The columns go by their places, whatever their names.
			statement = fmt.Sprintf("DELETE FROM %[1]s AS s WHERE s.ctid IN (SELECT ctid FROM %[1]s AS t (id) WHERE t.id = %[2]s)",
				w.table(), postgres.Literal(w.id+"-open"))
		}
		if lsn, written, err := w.write(ctx, conn, "local", statement); written || err != nil {
			return lsn, err
		}
	}
	return query.AwaitFlush(ctx, conn, w.cfg)
}

// write commits a statement without waiting for standbys. It returns a position between that and its commit.
func (w *watermarks) write(ctx context.Context, conn *pgx.Conn, synchronous, statement string) (offsets.LSN, bool, error) {
	results, err := conn.PgConn().Exec(ctx, "SET LOCAL search_path TO DEFAULT; SET LOCAL synchronous_commit = "+synchronous+"; "+
		statement+" RETURNING pg_catalog.pg_current_wal_insert_lsn()").ReadAll()
	if err != nil && ctx.Err() == nil && !postgres.Transient(err) {
		w.off = true
		w.log.Warn("cannot write watermarks to the signal table; going on without them, as under read.only=true", "table", w.table(), "error", err)
		return 0, false, nil
	} else if err != nil || len(results[2].Rows) == 0 {
		return 0, false, err
	}
	var lsn offsets.LSN
	err = lsn.UnmarshalText(results[2].Rows[0][0])
	return lsn, true, err
}

func (w *watermarks) insert(req *request, suffix string, kind signal.Type, closed string) string {
	var fields []string
	for _, field := range [][2]string{
		{"openWindowTimestamp", w.opened}, {"closeWindowTimestamp", closed},
		{"correlationId", req.backfill.Signal}, {"dataCollectionId", req.table.String()},
	} {
		if field[1] != "" {
			value, _ := json.Marshal(field[1]) // Strings always encode.
			fields = append(fields, `"`+field[0]+`": `+string(value))
		}
	}
	data := "{" + strings.Join(fields, ", ") + "}"
	return fmt.Sprintf("INSERT INTO %s VALUES (%s, %s, %s)", w.table(), postgres.Literal(w.id+suffix), postgres.Literal(string(kind)), postgres.Literal(data))
}

func now() string { return time.Now().UTC().Format(time.RFC3339Nano) }

package session

import (
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/postgres"
)

// runActionQuery runs heartbeat.action.query at each heartbeat, until ctx ends. The slot advances without it,
// so a failure is logged and no more.
func runActionQuery(ctx context.Context, cfg config.Heartbeat, db config.Database, log *slog.Logger) error {
	if cfg.Interval == 0 || cfg.Query == "" {
		return nil
	}
	var (
		conn    *pgx.Conn
		lastErr string
	)
	defer func() {
		if conn != nil {
			postgres.Close(conn)
		}
	}()
	for tick := time.Tick(cfg.Interval); ; {
		select {
		case <-tick:
		case <-ctx.Done():
			return nil
		}
		var err error
		if conn == nil || conn.IsClosed() {
			conn, err = postgres.ConnectAsApplication(ctx, db, "heartbeat")
		}
		if err == nil {
			err = conn.PgConn().Exec(ctx, cfg.Query).Close()
		}
		if err == nil {
			lastErr = ""
		} else if ctx.Err() == nil && err.Error() != lastErr {
			lastErr = err.Error()
			log.Warn("heartbeat.action.query failed", "error", err)
		}
	}
}

package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/bookkeeping"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/postgres"
)

// Beginning is the position of a sink that is to read a partition from its first record.
const Beginning = -1

// SinkPosition is the offset of the next record that a sink reads in a partition, or [Beginning].
type SinkPosition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	// age is the longest that an unread record can have been waiting.
	age time.Duration
}

// sink is the two servers of a sink, seen from outside.
type sink struct {
	cfg    *config.Sink
	conn   *pgx.Conn
	client *kgo.Client
	admin  *kadm.Client
	// table is where its positions are. It is empty until a sink has run on the target.
	table string
	// format is that of its bookkeeping tables.
	format int
}

// withSink connects for the length of work.
func withSink[R any](ctx context.Context, cfg *config.Sink, log *slog.Logger, work func(*sink) (R, error)) (none R, _ error) {
	conn, err := postgres.Connect(ctx, cfg.Database, "admin")
	if err != nil {
		return none, err
	}
	defer postgres.Close(conn)
	client, err := kafka.Connect(ctx, cfg.Kafka, log)
	if err != nil {
		return none, err
	}
	defer client.Close()
	s := &sink{cfg: cfg, conn: conn, client: client, admin: kadm.NewClient(client)}
	if s.format, err = bookkeeping.ReadFormat(ctx, conn, cfg.Bookkeeping); err != nil {
		return none, err
	}
	if err := conn.QueryRow(ctx, "SELECT coalesce(to_regclass($1)::text, '')", postgres.Identifier(cfg.Bookkeeping, "positions")).Scan(&s.table); err != nil {
		return none, fmt.Errorf("looking for the positions of sink %s: %w", cfg.Name, err)
	}
	return work(s)
}

// SinkPositions returns the positions that a sink has stored in its target.
func SinkPositions(ctx context.Context, cfg *config.Sink, log *slog.Logger) ([]SinkPosition, error) {
	return withSink(ctx, cfg, log, func(s *sink) ([]SinkPosition, error) { return s.positions(ctx) })
}

func (s *sink) positions(ctx context.Context) ([]SinkPosition, error) {
	if s.table == "" {
		return []SinkPosition{}, nil
	}
	rows, _ := s.conn.Query(ctx, `SELECT topic, partition, next_offset, (extract(epoch FROM now() - complete_at) * 1e9)::int8
		FROM `+s.table+` WHERE sink = $1 ORDER BY topic COLLATE "C", partition`, s.cfg.Name)
	positions, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (p SinkPosition, _ error) { // It returns the query's error.
		err := row.Scan(&p.Topic, &p.Partition, &p.Offset, (*int64)(&p.age))
		return p, err
	})
	if err != nil {
		return nil, fmt.Errorf("reading the positions of sink %s: %w", s.cfg.Name, err)
	}
	return positions, nil
}

// members returns the hosts of the copies that are in the sink's group.
func (s *sink) members(ctx context.Context) ([]string, error) {
	kafka.AwaitCoordinator(ctx, s.client, s.cfg.Group)
	groups, err := s.admin.DescribeGroups(ctx, s.cfg.Group)
	if err == nil {
		err = groups[s.cfg.Group].Err
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("describing group %s: %w", s.cfg.Group, err)
	}
	hosts := []string{}
	for _, member := range groups[s.cfg.Group].Members {
		hosts = append(hosts, strings.TrimPrefix(member.ClientHost, "/"))
	}
	return hosts, nil
}

func (s *sink) awaitStopped(ctx context.Context) error {
	for deadline := time.Now().Add(stopping); ; {
		hosts, err := s.members(ctx)
		if err != nil || len(hosts) == 0 {
			return err
		}
		if time.Now().After(deadline) {
			return refuse(ErrRunning, "sink %s is running: group %s has a member at %s. Stop every copy first; one that was killed counts for another %s",
				s.cfg.Name, s.cfg.Group, hosts[0], s.cfg.SessionTimeout)
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

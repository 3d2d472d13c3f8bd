package pgsink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/failpoint"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/retry"
)

var errFenced = errors.New("another copy of the sink has taken over a partition, or its stored position was changed")

type partition struct {
	topic  string
	number int32
}

func partitionOf(p envelope.Position) partition { return partition{p.Topic, p.Partition} }

// claim is this copy's hold on a partition.
type claim struct {
	epoch int64
	// first is where it began, and next what the target now says.
	first, next int64
}

// positions is where the sink is in each partition. The target's table is the truth;
// the consumer group only shares out the partitions, and is told for the sake of lag tools.
type positions struct {
	cfg    *config.Sink
	books  books
	client *kgo.Client
	admin  *kadm.Client
	log    *slog.Logger

	mu     sync.Mutex // The group calls claim from a goroutine of its own.
	claims map[partition]claim

	nextAudit time.Time
	lastAudit map[partition]audited
}

func newPositions(cfg *config.Sink, b books, client *kgo.Client, log *slog.Logger) *positions {
	return &positions{
		cfg: cfg, books: b, client: client, admin: kadm.NewClient(client), log: log,
		claims: map[partition]claim{}, nextAudit: time.Now().Add(auditInterval),
	}
}

func (p *positions) claimOn(id partition) claim {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.claims[id]
}

// claimed reports whether this session has been given a partition.
func (p *positions) claimed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.claims) > 0
}

// claim fences the last owner of some partitions, and sets their offsets to the stored ones.
func (p *positions) claim(ctx context.Context, assigned []envelope.Position) error {
	var topics []string
	for _, position := range assigned {
		if !slices.Contains(topics, position.Topic) {
			topics = append(topics, position.Topic)
		}
	}
	inherited, err := p.inherited(ctx)
	if err != nil {
		return err
	}
	facts, err := p.describe(ctx, topics)
	if err != nil {
		return err
	}
	conn, err := postgres.Connect(ctx, p.cfg.Database, "sink "+p.cfg.Name+" claims")
	if err != nil {
		return err
	}
	defer postgres.Close(conn)
	if err := postgres.Set(ctx, conn, map[string]string{"lock_timeout": "3s"}); err != nil {
		return err
	}
	for i := range assigned {
		id := partitionOf(assigned[i])
		start, ok := inherited[id]
		if !ok {
			start = -1
		}
		row, err := p.claimOne(ctx, conn, id, start, facts.ids[id.topic])
		if err != nil {
			return fmt.Errorf("claiming the position in topic %s, partition %d: %w", id.topic, id.number, err)
		}
		if err := p.check(row, facts, 0); err != nil {
			return err
		}
		failpoint.PartitionClaimed.Reach()
		assigned[i].Offset = row.next
		p.mu.Lock()
		p.claims[id] = claim{epoch: row.epoch, first: row.next, next: row.next}
		p.mu.Unlock()
	}
	slices.Sort(topics)
	p.log.Info("partitions assigned", "partitions", len(assigned), "topics", strings.Join(topics, ","))
	return nil
}

func (p *positions) claimOne(ctx context.Context, conn *pgx.Conn, id partition, start int64, topicID string) (storedPosition, error) {
	row := storedPosition{partition: id}
	for {
		err := conn.QueryRow(ctx, `
			INSERT INTO `+p.books.positions+` AS p (sink, topic, partition, next_offset, topic_id) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (sink, topic, partition) DO UPDATE SET epoch = p.epoch + 1
			RETURNING next_offset, topic_id, epoch, now() - complete_at`,
			p.cfg.Name, id.topic, id.number, start, topicID).Scan(&row.next, &row.topicID, &row.epoch, &row.age)
		if postgres.Code(err) != postgres.LockNotAvailable {
			return row, err
		}
		// The partition is ours, so a copy that still has its row locked is frozen or cut off.
		p.log.Warn("ending the transaction of the partition's last owner", "topic", id.topic, "partition", id.number)
		if _, err := conn.Exec(ctx, `
			SELECT pg_terminate_backend(a.pid) FROM `+p.books.positions+` p JOIN pg_stat_activity a ON a.backend_xid = p.xmax
			WHERE (p.sink, p.topic, p.partition) = ($1, $2, $3) AND a.application_name LIKE 'walpost sink %' AND a.usename = session_user`,
			p.cfg.Name, id.topic, id.number); err != nil {
			return row, err
		}
	}
}

// inherited returns the offsets that a JDBC sink left in the group. Our own commits, which unlike those of
// Kafka Connect have metadata, never count: a target that was made anew must be filled from the beginning.
func (p *positions) inherited(ctx context.Context) (map[partition]int64, error) {
	offsets := map[partition]int64{}
	if !p.cfg.Inherit {
		return offsets, nil
	}
	committed, err := p.admin.FetchOffsets(ctx, p.cfg.Group)
	if err == nil {
		err = committed.Error()
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("reading the offsets of group %s: %w", p.cfg.Group, err)
	}
	committed.Each(func(o kadm.OffsetResponse) {
		if o.Metadata == "" {
			offsets[partition{o.Topic, o.Partition}] = o.At
		}
	})
	return offsets, nil
}

// awaitConnect waits until no task of Kafka Connect is in the group, which would share the partitions with it.
func (p *positions) awaitConnect(ctx context.Context) error {
	for backoff := (retry.Backoff{}); p.cfg.Inherit; backoff.Wait(ctx) {
		groups, err := p.admin.DescribeGroups(ctx, p.cfg.Group)
		if err != nil {
			return fmt.Errorf("describing group %s: %w", p.cfg.Group, err)
		}
		if !slices.ContainsFunc(groups[p.cfg.Group].Members, func(m kadm.DescribedGroupMember) bool {
			return strings.HasPrefix(m.ClientID, "connector-consumer-")
		}) {
			break
		}
		p.log.Warn("waiting for the JDBC sink to be stopped in Kafka Connect", "group", p.cfg.Group)
	}
	return nil
}

// advance queues the move of the stored positions, each only if it is still as this copy left it.
// Once that has run, moved says whether all were; once it has committed, note must be called.
func (p *positions) advance(ctx context.Context, db *database, next []envelope.Position, changes []change) (moved func() error, _ error) {
	written := map[partition]time.Time{}
	for i := range changes {
		if r := &changes[i].event.Record; i+1 == len(changes) || partitionOf(changes[i+1].event.Record.Position) != partitionOf(r.Position) {
			written[partitionOf(r.Position)] = r.Time
		}
	}
	r := newRows("text", "int4", "int8", "int8", "int8", "int8")
	for _, position := range next {
		id := partitionOf(position)
		held := p.claimOn(id)
		r.add([]byte(id.topic))
		for _, n := range []int64{int64(id.number), held.epoch, held.next, position.Offset, max(0, written[id].Unix())} {
			r.add([]byte(strconv.FormatInt(n, 10)))
		}
	}
	count := 0
	err := db.queueRows(ctx, r, func(source string) string {
		return `UPDATE ` + p.books.positions + ` p SET next_offset = c4, complete_at = greatest(complete_at, least(to_timestamp(c5), now()))
			FROM ` + source + ` WHERE (sink, topic, partition, epoch, next_offset) = (` + p.books.sink + `, c0, c1, c2, c3) RETURNING true`
	}, func([][]byte) { count++ })
	return func() error {
		if count < len(next) {
			return errFenced
		}
		return nil
	}, err
}

func (p *positions) note(next []envelope.Position) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, position := range next {
		held := p.claims[partitionOf(position)]
		held.next = position.Offset
		p.claims[partitionOf(position)] = held
	}
}

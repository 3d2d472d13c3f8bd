package pgsink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/failpoint"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/retry"
)

var errFenced = errors.New("another copy of the sink has taken over a partition, " +
	"or its stored position was changed or restored")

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
	// completeAt is a time before which all of the partition had been applied when it was claimed.
	completeAt time.Time
	// trail belongs to the session's goroutine.
	trail *trail
}

// storedPosition is a row of the positions table.
type storedPosition struct {
	partition
	next, reached, epoch int64
	topicID              string
	skipped              bool
	// witness has offset -1 if there is none.
	witness consumer.Witness
	// version and versionAt are the version and the source's time of the last change applied.
	version   envelope.Version
	versionAt time.Time
	// age is the longest that any unread record can have been waiting.
	age time.Duration
}

const positionColumns = `topic, partition, next_offset, reached, epoch, topic_id, skipped, witness_offset, witness_ms,
	witness_checksum, version_commit, version_change, version_ms, now() - complete_at`

func scanPosition(row pgx.CollectableRow) (p storedPosition, _ error) {
	var witnessMillis, versionMillis int64
	err := row.Scan(&p.topic, &p.number, &p.next, &p.reached, &p.epoch, &p.topicID, &p.skipped, &p.witness.Offset,
		&witnessMillis, &p.witness.Checksum, &p.version.Commit, &p.version.Change, &versionMillis, &p.age)
	p.witness.Topic, p.witness.Partition = p.topic, p.number
	p.witness.Time, p.versionAt = time.UnixMilli(witnessMillis), time.UnixMilli(versionMillis)
	return p, err
}

func (b books) readPositions(ctx context.Context, conn *pgx.Conn) ([]storedPosition, error) {
	rows, _ := conn.Query(ctx, "SELECT "+positionColumns+" FROM "+b.positions+" WHERE sink = "+b.sink)
	return pgx.CollectRows(rows, scanPosition)
}

// positions is where the sink is in each partition. The target's table is the truth;
// the consumer group only shares out the partitions, and is told for the sake of lag tools.
type positions struct {
	cfg    *config.Sink
	books  books
	client *kgo.Client
	admin  *kadm.Client
	log    *slog.Logger

	// The group calls claim from a goroutine of its own. claiming is held for the length of that call,
	// and mu guards the fields after it.
	claiming, mu sync.Mutex
	claims       map[partition]claim
	assigned     int // counts the calls of claim

	// witnesses has those that have yet to be stored.
	witnesses     map[partition]consumer.Witness
	nextAudit     time.Time
	lastAudit     map[partition]audited
	warnOfConfigs sync.Once
}

func newPositions(cfg *config.Sink, b books, client *kgo.Client, log *slog.Logger) *positions {
	return &positions{
		cfg: cfg, books: b, client: client, admin: kadm.NewClient(client), log: log,
		claims: map[partition]claim{}, witnesses: map[partition]consumer.Witness{},
		nextAudit: time.Now().Add(auditInterval),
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

func (p *positions) assignments() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.assigned
}

// owned returns the rows that no other instance has claimed since this session did.
func (p *positions) owned(rows []storedPosition) []storedPosition {
	return slices.DeleteFunc(rows, func(row storedPosition) bool { return p.claimOn(row.partition).epoch != row.epoch })
}

// verify fails unless the target has the positions that this session has left in the partitions that are assigned,
// which it returns. A batch would find that out too, but a topic may be quiet.
// Nothing is verified while a claim is under way.
func (p *positions) verify(
	ctx context.Context, conn *pgx.Conn, assigned func() []envelope.Position,
) (ours map[partition]bool, verified bool, _ error) {
	if !p.claiming.TryLock() {
		return nil, false, nil
	}
	defer p.claiming.Unlock()
	rows, err := p.books.readPositions(ctx, conn)
	if err != nil {
		return nil, false, err
	}
	unchanged, ours := map[partition]bool{}, map[partition]bool{}
	for _, row := range p.owned(rows) {
		unchanged[row.partition] = row.next == p.claimOn(row.partition).next
	}
	for _, position := range assigned() {
		if !unchanged[partitionOf(position)] {
			return nil, false, errFenced
		}
		ours[partitionOf(position)] = true
	}
	return ours, len(ours) > 0, nil
}

// claim fences the last owner of some partitions, repairs the positions that no longer hold, and sets the offsets.
func (p *positions) claim(ctx context.Context, assigned []envelope.Position) error {
	p.claiming.Lock()
	defer p.claiming.Unlock()
	conn, err := postgres.Connect(ctx, p.cfg.Database, "sink "+p.cfg.Name+" claims")
	if err != nil {
		return err
	}
	defer postgres.Close(conn)
	if err := postgres.Set(ctx, conn, map[string]string{"lock_timeout": "3s"}); err != nil {
		return err
	}
	rows, facts, err := p.claimRows(ctx, conn, assigned)
	if err != nil {
		return err
	}
	claims, lostEvents := map[partition]claim{}, false
	for i := range rows {
		row, completeAt := &rows[i], time.Now().Add(-rows[i].age)
		if d := p.assess(*row, facts, 0); d.kind != undamaged {
			if err := p.repair(ctx, conn, row, d, facts); err != nil {
				return fmt.Errorf("%s: %w", d.cause, err)
			}
			lostEvents = lostEvents || row.topic != p.cfg.TransactionTopic
		}
		assigned[i].Offset = row.next
		if row.topic != p.cfg.TransactionTopic { // The start is named, so that the source notices if it moves.
			start, _, _ := facts.span(row.partition)
			assigned[i].Offset = max(start, row.next)
		}
		claims[row.partition] = claim{
			epoch: row.epoch, first: row.next, next: row.next, completeAt: completeAt, trail: newTrail(*row, facts),
		}
	}
	if lostEvents && p.cfg.TransactionTopic != "" {
		if forgotten, err := p.forgetTransactions(ctx, conn); err != nil || forgotten {
			return cmp.Or(err, errResume)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.Copy(p.claims, claims)
	p.assigned++
	p.log.Info("partitions assigned", "partitions", len(assigned), "topics", strings.Join(topicsOf(rows), ","))
	return nil
}

// claimRows returns the row of each of the assigned partitions, and what the brokers said after the rows were fenced.
func (p *positions) claimRows(
	ctx context.Context, conn *pgx.Conn, assigned []envelope.Position,
) (rows []storedPosition, facts topicFacts, _ error) {
	inherited, err := p.inherited(ctx)
	if err != nil {
		return nil, facts, err
	}
	for _, position := range assigned {
		id := partitionOf(position)
		start, ok := inherited[id]
		if !ok {
			start = -1
		}
		row, err := p.claimOne(ctx, conn, id, start)
		if err != nil {
			return nil, facts, fmt.Errorf("claiming the position in topic %s, partition %d: %w",
				id.topic, id.number, err)
		}
		failpoint.PartitionClaimed.Reach()
		rows = append(rows, row)
	}
	if facts, err = p.examine(ctx, rows); err != nil {
		return nil, facts, err
	}
	identify := &pgx.Batch{}
	for _, row := range rows {
		if err := facts.require(row.partition); err != nil {
			return nil, facts, err
		}
		if id := facts.extents[row.topic].ID; row.topicID == "" && id != "" {
			identify.Queue("UPDATE "+p.books.positions+" SET topic_id = $1 "+
				"WHERE (sink, topic, partition, epoch) = ($2, $3, $4, $5)",
				id, p.cfg.Name, row.topic, row.number, row.epoch)
		}
	}
	return rows, facts, conn.SendBatch(ctx, identify).Close()
}

// claimOne raises the epoch of a position. A new position begins at start, and has skipped any records before that.
func (p *positions) claimOne(ctx context.Context, conn *pgx.Conn, id partition, start int64) (storedPosition, error) {
	for {
		rows, _ := conn.Query(ctx, `
			INSERT INTO `+p.books.positions+` AS p (sink, topic, partition, next_offset, skipped, topic_id)
			VALUES ($1, $2, $3, $4::int8, $4 > 0, '')
			ON CONFLICT (sink, topic, partition) DO UPDATE SET epoch = p.epoch + 1 RETURNING `+positionColumns,
			p.cfg.Name, id.topic, id.number, start)
		row, err := pgx.CollectExactlyOneRow(rows, scanPosition)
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
		kafka.AwaitCoordinator(ctx, p.client, p.cfg.Group)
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

// hear takes the witnesses of a batch, which are stored with the next move of their positions.
func (p *positions) hear(witnesses []consumer.Witness) {
	for _, w := range witnesses {
		p.witnesses[partitionOf(w.Position)] = w
	}
}

// advance queues the move of the stored positions, each only if it is still as this copy left it.
// Once that has run, moved says whether all were, and whether the targets are the same;
// once it has committed, note must be called.
func (p *positions) advance(ctx context.Context, db *database, next []envelope.Position, changes []change) (moved func() error, _ error) {
	lasts := map[partition]*envelope.Event{}
	for i := range changes {
		id := partitionOf(changes[i].event.Record.Position)
		if i+1 == len(changes) || partitionOf(changes[i+1].event.Record.Position) != id {
			lasts[id] = changes[i].event
		}
	}
	r := newRows(append([]string{"text", "int4"}, slices.Repeat([]string{"int8"}, 10)...)...)
	scratch := make([]byte, 0, 20)
	for _, position := range next {
		id := partitionOf(position)
		held := p.claimOn(id)
		r.add([]byte(id.topic))
		for _, n := range [...]int64{int64(id.number), held.epoch, held.next, position.Offset} {
			addInt(r, scratch, n)
		}
		addEvidence(r, scratch, lasts[id], p.witnesses[id])
	}
	count := 0
	err := db.queueRows(ctx, r, func(source string) string {
		return `UPDATE ` + p.books.positions + ` p SET next_offset = c4, reached = greatest(reached, c4),
				complete_at = greatest(complete_at, least(to_timestamp(coalesce(c5, 0)), now())),
				version_commit = coalesce(c6, version_commit), version_change = coalesce(c7, version_change),
				version_ms = coalesce(c8, version_ms), witness_offset = coalesce(c9, witness_offset),
				witness_ms = coalesce(c10, witness_ms), witness_checksum = coalesce(c11, witness_checksum)
			FROM ` + source + ` WHERE (sink, topic, partition, epoch, next_offset) = (` + p.books.sink + `, c0, c1, c2, c3) RETURNING true`
	}, func([][]byte) { count++ })
	if err != nil {
		return nil, err
	}
	unchanged, err := p.books.guardTargets(ctx, db, changes)
	return func() error {
		switch {
		case count < len(next):
			return errFenced
		case !unchanged():
			return errTargetChanged
		}
		return nil
	}, err
}

// addEvidence adds the values c5 to c11 of [positions.advance]. Those that are unknown are NULL.
func addEvidence(r *rows, scratch []byte, last *envelope.Event, w consumer.Witness) {
	add := func(known bool, values ...int64) {
		for _, n := range values {
			if known {
				addInt(r, scratch, n)
			} else {
				r.add(nil)
			}
		}
	}
	var version envelope.Version
	var written, committed time.Time
	if last != nil {
		version, written, committed = versionOf(last), last.Record.Time, cmp.Or(last.Origin.Time, last.Record.Time)
	}
	add(last != nil, max(0, written.Unix()))
	add(version != envelope.Version{}, int64(version.Commit), int64(version.Change), committed.UnixMilli())
	add(w.Topic != "", w.Offset, w.Time.UnixMilli(), int64(w.Checksum))
}

func (p *positions) note(next []envelope.Position) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, position := range next {
		held := p.claims[partitionOf(position)]
		held.next = position.Offset
		p.claims[partitionOf(position)] = held
		delete(p.witnesses, partitionOf(position))
	}
}

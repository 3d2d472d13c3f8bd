package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/walpost/walpost/connector"
	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/postgres"
	"github.com/walpost/walpost/internal/request"
	"github.com/walpost/walpost/internal/sharing"
	"github.com/walpost/walpost/offsets"
)

// teardown is what there is to remove.
type teardown struct {
	Change
	cfg *config.Source
	log *slog.Logger

	slot, publication, position bool
	topics                      []string
	sinks                       []*Change
}

// PlanTeardown prepares to remove a connector's slot, the publication if walpost made it, and its position.
// With topics it also deletes those, and the sinks' positions in them. A change without steps has found nothing.
func PlanTeardown(ctx context.Context, pipeline *config.Pipeline, log *slog.Logger, topics bool) (*Change, error) {
	t := &teardown{cfg: pipeline.Source, log: log}
	conn, err := postgres.Connect(ctx, t.cfg.Database, "teardown")
	if err != nil {
		return nil, err
	}
	defer postgres.Close(conn)
	server, err := awaitStopped(ctx, conn, t.cfg)
	if err != nil {
		return nil, err
	}
	stored, err := Load(ctx, t.cfg, log)
	if err != nil {
		return nil, fmt.Errorf("%w. If the slot cannot wait for Kafka, run in database %s: %s", err, t.cfg.Database.Name, dropSlotSQL(t.cfg.Slot.Name))
	}
	t.planSlot(server, stored)
	if err := t.planPublication(ctx, conn); err != nil {
		return nil, err
	}
	if _, t.position = stored.position(); t.position {
		t.discard(t.cfg, stored)
	}
	if topics {
		err = t.planTopics(ctx, stored, pipeline.Sinks)
	} else if len(t.Steps) > 0 {
		t.note("The topics stay; --topics deletes them.")
	}
	t.Apply = t.apply
	return &t.Change, err
}

func dropSlotSQL(name string) string {
	return "SELECT pg_drop_replication_slot(" + postgres.Literal(name) + ");"
}

func (t *teardown) planSlot(server *server, stored Stored) {
	cfg := t.cfg
	if stored.Status == offsets.Running && stored.Slot != cfg.Slot.Name && server.slot(stored.Slot) != nil {
		t.note("Slot %s stays, although the position is in it: slot.name is now %s. To drop it: %s", stored.Slot, cfg.Slot.Name, dropSlotSQL(stored.Slot))
	}
	slot := server.slot(cfg.Slot.Name)
	switch {
	case slot == nil:
		for _, other := range server.Slots {
			if other.Database == cfg.Database.Name && other.Reader == nil && other.Name != stored.Slot {
				t.note("There is no slot %s, but there is %s, which nothing reads. If that is the one, check slot.name.", cfg.Slot.Name, other.Name)
			}
		}
		return
	case slot.Database != cfg.Database.Name || slot.Plugin != "pgoutput":
		t.note("Slot %s stays: it is no pgoutput slot of database %s, and so is not this connector's.", slot.Name, cfg.Database.Name)
		return
	case stored.Debezium != nil:
		t.note("The position is Debezium's, which will not be able to go on either.")
	case stored.Status == "" || stored.Status == offsets.Running && stored.Slot != slot.Name:
		t.note("Connector %s has no position in slot %s. Make sure that the slot is not that of another connector, which is stopped.", cfg.Name, slot.Name)
	}
	t.slot = true
	t.step("drop slot %s in database %s, and with it the changes that are not yet published", slot.Name, slot.Database)
}

// planPublication spares one that another slot may need: that slot could never be read again.
func (t *teardown) planPublication(ctx context.Context, conn *pgx.Conn) error {
	const sql = `
		SELECT quote_ident(pubname), obj_description(oid, 'pg_publication') IS NOT DISTINCT FROM $2,
			pg_has_role(pubowner, 'USAGE') AND NOT pg_is_in_recovery()
		FROM pg_publication WHERE pubname = $1::text`
	users, perhaps, err := sharing.Readers(ctx, conn, t.cfg.Publication.Name, t.cfg.Slot.Name)
	if err != nil {
		return err
	}
	var name string
	var ours, allowed bool
	err = conn.QueryRow(ctx, sql, t.cfg.Publication.Name, postgres.PublicationMark).Scan(&name, &ours, &allowed)
	stays := func(why string) { t.note("Publication %s stays: %s. To drop it: DROP PUBLICATION %[1]s;", name, why) }
	switch {
	case errors.Is(err, pgx.ErrNoRows):
	case err != nil:
		return fmt.Errorf("looking up publication %s: %w", t.cfg.Publication.Name, err)
	case !ours:
		stays("walpost did not create it")
	case !allowed:
		stays("only its owner can drop it, on the primary")
	case len(users) > 0:
		stays("slot " + strings.Join(users, ", ") + " is read with it")
	case len(perhaps) > 0:
		stays("slot " + strings.Join(perhaps, ", ") + " may need it")
	default:
		t.publication = true
		t.step("drop publication %s, which walpost created", name)
	}
	return nil
}

func (t *teardown) planTopics(ctx context.Context, stored Stored, sinks []*config.Sink) error {
	for _, name := range slices.Sorted(maps.Keys(stored.neighbours)) {
		if status := stored.neighbours[name].Status; status == offsets.Running || status == offsets.Released {
			return fmt.Errorf("connector %s has the same topic.prefix, and so shares the topics. Leave --topics out, or tear that connector down first", name)
		}
	}
	names, err := t.topicNames(ctx, stored)
	if err != nil {
		return err
	}
	client, err := kafka.Connect(ctx, t.cfg.Admin, t.log)
	if err != nil {
		return err
	}
	defer client.Close()
	existing, err := kadm.NewClient(client).ListTopics(ctx)
	if err != nil {
		return fmt.Errorf("listing the topics: %w", err)
	}
	prefix := t.cfg.Topics.Prefix
	for _, name := range names {
		switch {
		case !existing.Has(name):
		case strings.HasPrefix(name, prefix) || strings.HasSuffix(name, prefix):
			t.topics = append(t.topics, name)
			t.step("delete topic %s", name)
		default:
			t.note("Topic %s stays: it is not named after topic.prefix, so others may write to it too.", name)
		}
	}
	if len(t.topics) == 0 {
		return nil
	}
	for _, sink := range sinks {
		reset, err := PlanSinkReset(ctx, sink, t.log)
		if err != nil {
			return err
		}
		t.sinks = append(t.sinks, reset)
		t.step("discard the positions of sink %s", sink.Name)
	}
	if len(sinks) > 0 {
		t.note("The sinks' tables stay. If the pipeline is started again, its snapshot brings them up to date.")
	}
	return nil
}

// topicNames goes by what the connector has recorded, and not by the prefix, with which another's may begin too.
// The topics that hold those records come last, so that an attempt that fails can be repeated.
func (t *teardown) topicNames(ctx context.Context, stored Stored) ([]string, error) {
	topics := &t.cfg.Topics
	control := envelope.ControlTopic(topics.Prefix)
	names := map[string]bool{topics.Transaction: true, topics.Heartbeat: true, topics.Message: true}
	for table := range stored.All() {
		names[topics.Table(table.Schema, table.Name)] = true
	}
	for _, name := range slices.Collect(maps.Keys(names)) {
		route, err := t.cfg.Destinations(name)
		if err != nil {
			return nil, err
		}
		for _, topic := range route.Topics {
			names[topic] = true
		}
	}
	err := readControl(ctx, t.cfg, t.log, kafka.Whole, func(c envelope.Control) {
		if c.Table != nil {
			names[c.Table.Topic] = true
		}
	})
	if err != nil {
		return nil, err
	}
	ordered := append(slices.Sorted(maps.Keys(names)), request.Topic(topics.Prefix), control)
	if _, found, err := offsets.LoadConnect(ctx, t.cfg, t.log); found {
		t.note("Topic %s stays: without its marker, the old offset that Kafka Connect holds would count again.", offsets.Topic(topics.Prefix))
		return ordered, nil
	} else if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
		return nil, err
	}
	return append(ordered, offsets.Topic(topics.Prefix)), nil
}

// apply drops the slot first, since that is what hurts the source. If a later step fails, the position that is left
// makes the next start name the gap.
func (t *teardown) apply(ctx context.Context) error {
	if err := t.drop(ctx); err != nil {
		return err
	}
	if t.position {
		if err := connector.Reset(ctx, t.cfg, t.log); err != nil {
			return err
		}
	}
	for _, sink := range t.sinks {
		if err := sink.Apply(ctx); err != nil {
			return err
		}
	}
	if len(t.topics) == 0 {
		return nil
	}
	client, err := kafka.Connect(ctx, t.cfg.Admin, t.log)
	if err != nil {
		return err
	}
	defer client.Close()
	for _, topic := range t.topics {
		if _, err := kadm.NewClient(client).DeleteTopic(ctx, topic); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return fmt.Errorf("deleting topic %s: %w. The principal needs Delete on it, and the brokers delete.topic.enable=true", topic, err)
		}
	}
	return nil
}

// drop holds the leader's lock, so that no connector starts in between.
func (t *teardown) drop(ctx context.Context) error {
	conn, err := postgres.Connect(ctx, t.cfg.Database, "teardown")
	if err != nil {
		return err
	}
	defer postgres.Close(conn)
	if _, err := awaitStopped(ctx, conn, t.cfg); err != nil {
		return err
	}
	var locked bool
	if err := conn.QueryRow(ctx, "SELECT pg_try_advisory_lock($1)", postgres.SlotLock(t.cfg.Slot.Name)).Scan(&locked); err != nil {
		return fmt.Errorf("taking the lock of slot %s: %w", t.cfg.Slot.Name, err)
	} else if !locked {
		return refuse(ErrRunning, "the connector is running: it has just been started. Stop every copy of walpost first")
	}
	if t.slot {
		if _, err := conn.Exec(ctx, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1", t.cfg.Slot.Name); err != nil {
			return fmt.Errorf("dropping slot %s: %w", t.cfg.Slot.Name, err)
		}
	}
	if !t.publication {
		return nil
	}
	name := t.cfg.Publication.Name
	drop := "DROP PUBLICATION IF EXISTS " + postgres.Identifier(name)
	dropped, err := sharing.AlterUnshared(ctx, conn, name, t.cfg.Slot.Name, drop)
	if err != nil {
		return fmt.Errorf("dropping publication %s: %w", name, err)
	}
	if !dropped {
		t.log.Warn("keeping the publication, which another connector has just begun to use", "publication", name)
	}
	return nil
}

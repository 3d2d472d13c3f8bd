package session

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/offsets"
)

// repairControl restores the control topic from its copy in the offsets topic, or that copy from the control topic.
func (s *session) repairControl(ctx context.Context) error {
	ledger, prefix := s.publisher.Topics.Ledger, s.cfg.Topics.Prefix
	control, err := s.publisher.Topics.Control(ctx)
	if err != nil {
		return err
	}
	loss, backedUp := ledger.State(control.Name).Loss, ledger.State(offsets.Topic(prefix)).BackedUp
	if control.Created && !s.memory.topics.tracked && s.memory.topics.loaded == offsets.Running {
		loss = offsets.LossDeleted // An earlier release had created it.
	}
	if loss != "" {
		cause := fmt.Sprintf("topic %s %s", control.Name, loss)
		s.log.Warn("the control topic lacks records; sending its table schemas and floors again", "cause", cause)
		if backedUp {
			err = s.restoreControl(ctx)
		} else {
			err = s.rebuildControl(ctx, cause)
		}
		if err != nil {
			return err
		}
		ledger.Settle(control.Name)
	}
	if backedUp {
		return nil
	}
	if !control.Created {
		if err := s.backUpControl(ctx); err != nil {
			return err
		}
	}
	ledger.Settle(offsets.Topic(prefix))
	ledger.SetBackedUp(offsets.Topic(prefix))
	return nil
}

func (s *session) restoreControl(ctx context.Context) error {
	records, err := offsets.LoadBackups(ctx, s.cfg, s.log)
	for i := range records {
		records[i].Topic = envelope.ControlTopic(s.cfg.Topics.Prefix)
	}
	if err != nil {
		return fmt.Errorf("reading the copy of the control topic: %w", err)
	}
	return s.addRecords(ctx, records)
}

// rebuildControl serves where the control topic and its copy are both gone. Reading a table again sends its present
// schema, and a floor that makes the earlier ones needless.
func (s *session) rebuildControl(ctx context.Context, cause string) error {
	s.announceAgain(s.captured)
	for _, table := range s.captured {
		if pending := wholeRead(table); pending != nil {
			pending.Floor = true
		} else if s.mayRead(table) && table.OID != 0 && s.isDescribed(table) {
			if err := s.readAgain(ctx, table, "", cause); err != nil {
				return err
			}
		}
	}
	return nil
}

// isDescribed reports whether the control topic may describe a table. It does not describe an outbox, for one.
func (s *session) isDescribed(table *offsets.Table) bool {
	destinations, err := s.cfg.Destinations(s.cfg.Topics.Table(table.Schema, table.Name))
	_, only := destinations.Only()
	return err == nil && only && !destinations.Flattened
}

// backUpControl copies what the control topic says about this connector's tables into the offsets topic.
// From then on the publisher copies each new record.
func (s *session) backUpControl(ctx context.Context) error {
	ours := map[[2]string]bool{}
	for table := range s.state.All() {
		ours[[2]string{table.Schema, table.Name}] = true
	}
	var backups []kgo.Record
	err := s.readControl(ctx, func(record *kgo.Record, c envelope.Control) {
		if c.Table != nil && ours[[2]string{c.Table.Schema, c.Table.Name}] ||
			c.Floor != nil && ours[[2]string{c.Floor.Schema, c.Floor.Name}] {
			if backup, ok := s.publisher.Topics.Backup(record); ok {
				backups = append(backups, backup)
			}
		}
	})
	if err != nil {
		return err
	}
	return s.addRecords(ctx, backups)
}

// readControl gives each the control records that this release can read. It gives none to a principal without Read.
func (s *session) readControl(ctx context.Context, each func(*kgo.Record, envelope.Control)) error {
	topic := envelope.ControlTopic(s.cfg.Topics.Prefix)
	_, err := kafka.ReadToEnd(ctx, s.cfg.Consumer, s.log, topic, []int32{0}, func(record *kgo.Record) error {
		if control, err := envelope.ParseControl(record.Value); err == nil {
			each(record, control)
		}
		return nil
	})
	if isAbsent(err) {
		return nil
	}
	return err
}

func (s *session) addRecords(ctx context.Context, records []kgo.Record) error {
	for _, record := range records {
		if s.batch.Full() {
			if err := s.ship(ctx); err != nil {
				return err
			}
		}
		s.batch.Add(record.Topic, record.Key, s.batch.Keep(append(s.batch.Room(), record.Value...)), nil, time.Now())
	}
	return nil
}

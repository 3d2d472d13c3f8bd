//go:build recovery

package recovery

import (
	"errors"
	"testing"

	"github.com/walpost/walpost/consumer"
	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func (p *pipeline) open(cfg consumer.KafkaConfig) *consumer.Kafka {
	p.Helper()
	cfg.Brokers, cfg.Topics = []string{p.Kafka.Addr}, []string{p.Topic("items")}
	source, err := consumer.OpenKafka(p.Context(), cfg)
	stack.Check(p, "opening the source", err)
	return source
}

// read commits batches until they have had n events, or the source fails.
func (p *pipeline) read(source *consumer.Kafka, n int) (err error) {
	p.Helper()
	stack.Await(p, "the events", func() bool {
		var batch *consumer.Batch
		if batch, err = source.Read(p.Context()); err == nil {
			n, err = n-len(batch.Events), source.Commit(p.Context(), batch)
		}
		return err != nil || n <= 0
	})
	return err
}

func TestLibrarySaysThatRetentionHasPassedItsGroup(t *testing.T) {
	p := newPipeline(t, stack.Merge(uncompacted, audit.Partitions(1)))
	p.Start()
	source := p.open(consumer.KafkaConfig{Group: p.DB.Name})
	stack.Check(t, "reading", p.read(source, 100))
	source.Close()
	p.change(changes)
	p.trim(p.Topic("items"))
	p.change("DELETE FROM items")

	source = p.open(consumer.KafkaConfig{Group: p.DB.Name})
	defer source.Close()
	if err := p.read(source, 1); !errors.Is(err, consumer.ErrPositionLost) {
		t.Fatalf("got %v, want a lost position", err)
	}
}

func TestLibraryReadsATopicThatIsMadeAgainFromItsBeginning(t *testing.T) {
	p := newPipeline(t, nil)
	p.Start()
	source := p.open(consumer.KafkaConfig{FromEnd: true})
	defer source.Close()
	p.change("DELETE FROM items WHERE id > 90")
	stack.Check(t, "reading", p.read(source, 10))
	p.Stop()
	p.deleteTopic(p.Topic("items"))
	p.Start()
	p.awaitRecords(90)
	stack.Check(t, "reading the new topic", p.read(source, 90))
}

package check

import (
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/finding"
)

func TestTopicsThatExistAreHeldAgainstTheirTables(t *testing.T) {
	p := newPipeline(t, orders+`
		CREATE TABLE audit (at int); CREATE TABLE visits (id int PRIMARY KEY, shop int);
		ALTER TABLE audit REPLICA IDENTITY FULL; ALTER TABLE visits REPLICA IDENTITY FULL`,
		properties{"message.key.columns": "public.visits:shop", "topic.creation.default.partitions": "2", "provide.transaction.metadata": "true"})
	stack.NeedJava(t)
	compact, expire := properties{"cleanup.policy": "compact"}, properties{"cleanup.policy": "delete"}
	p.kafka.CreateTopic(t, p.topic("audit"), 2, compact)
	p.kafka.CreateTopic(t, p.topic("visits"), 2, compact)
	p.kafka.CreateTopic(t, p.topic("orders"), 3, expire)
	p.kafka.CreateTopic(t, p.db.Name+".transaction", 2, expire)
	p.kafka.CreateTopic(t, "__walpost-offsets."+p.db.Name, 1, expire)
	p.addSink(true, properties{"consistency": "transaction", "write.mode": "append"})

	r := p.check()
	r.has(finding.Error, finding.Topics, p.topic("audit"), "without a key", "cleanup.policy=delete")
	r.has(finding.Warning, finding.Topics, p.topic("visits"), "keys are not unique")
	r.has(finding.Note, finding.Topics, p.topic("orders"), "not compacted")
	r.has(finding.Note, finding.Topics, p.topic("orders"), "has 3 partitions, and topic.creation.* asks for 2")
	r.has(finding.Warning, finding.Topics, "__walpost-offsets", "cleanup.policy=compact")
	r.has(finding.Note, finding.Topics, ".transaction", "uses only the first")
	p.exec("CREATE TABLE items (id int PRIMARY KEY)")
	p.check("--set", "topic.creation.default.retention.ms=soon").has(finding.Error, finding.Topics, "cannot be created", "retention.ms")
}

func TestTopicsAreThoseThatTheTransformsChoose(t *testing.T) {
	p := newPipeline(t, orders+`CREATE TABLE "a b" (id int PRIMARY KEY); CREATE TABLE a_b (id int PRIMARY KEY)`, properties{
		"transforms": "route", "transforms.route.type": "org.apache.kafka.connect.transforms.RegexRouter",
		"transforms.route.regex": `(.*)\.public\.(.*)`, "transforms.route.replacement": "$1-$2",
	})
	p.kafka.CreateTopic(t, p.db.Name+"-orders", 1, properties{"cleanup.policy": "delete"})
	r := p.check()
	r.has(finding.Note, finding.Topics, p.db.Name+"-orders", "not compacted")
	r.has(finding.Error, finding.Topics, "public.a_b", "would share topic", "public.a b")
}

func TestABrokerThatCannotRunTransactions(t *testing.T) {
	p := newPipeline(t, orders)
	p.kafka = stack.StartKafka(t, stack.KafkaConfig{Properties: properties{
		"transaction.state.log.replication.factor": "3", "transaction.max.timeout.ms": "10000",
	}})
	r := p.check()
	r.has(finding.Error, finding.Transactions, "1 broker", "transaction.state.log.replication.factor=1")
	r.has(finding.Error, finding.Transactions, "transaction.max.timeout.ms is 10000")
}

func TestTheRegistryIsAskedButGetsNoSchema(t *testing.T) {
	const avro = "io.confluent.connect.avro.AvroConverter"
	p := newPipeline(t, orders, properties{"value.converter": avro, "value.converter.schema.registry.url": "http://" + stack.FreeAddr(t)})
	r := p.check()
	r.has(finding.Error, finding.Registry, "check that it is running")
	if len(r.Tables) != 1 {
		t.Errorf("without the registry, the tables are %v", r.Tables)
	}

	url, subject := stack.SharedRegistry(t).URL(), p.topic("orders")+"-value"
	p.source["value.converter.schema.registry.url"] = url
	p.check().passes()
	registry, err := sr.NewClient(sr.URLs(url))
	stack.Check(t, "reaching the registry", err)
	if versions, err := registry.SubjectVersions(t.Context(), subject); err == nil {
		t.Errorf("the subject has versions %v", versions)
	}
	p.check("--set", "value.converter.auto.register.schemas=false").has(finding.Error, finding.Registry, "lacks this schema")

	p.stream().Stop(t)
	stack.Check(t, "setting the rule", registry.SetCompatibility(t.Context(), sr.SetCompatibility{Level: sr.CompatBackward}, subject)[0].Err)
	p.exec("ALTER TABLE orders ADD note int")
	p.check().passes()
	p.exec("ALTER TABLE orders ALTER total TYPE text")
	p.check().has(finding.Error, finding.Registry, "BACKWARD", "total")
	if versions, err := registry.SubjectVersions(t.Context(), subject); len(versions) != 1 {
		t.Errorf("the subject has versions %v: %v", versions, err)
	}
}

//go:build recovery

package recovery

import (
	"regexp"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// One private broker serves both parts, one after the other, since a broker takes long to start.
func TestOnAPrivateBroker(t *testing.T) {
	t.Parallel()
	stack.NeedJava(t)
	kafka := stack.StartKafka(t, stack.KafkaConfig{Properties: properties{
		"authorizer.class.name":          "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"allow.everyone.if.no.acl.found": "true",
	}})
	t.Run("a restore from older files leaves every target right", func(t *testing.T) { restoreBroker(t, kafka) })
	t.Run("the right that a sink asks for ends its wait", func(t *testing.T) { grantRight(t, kafka) })
}

// Each topic grows past the sink's position again, so that only the record at the position shows the restore.
func restoreBroker(t *testing.T, kafka *stack.Kafka) {
	source := stack.Merge(audit.Partitions(1), properties{"snapshot.mode": "when_needed"})
	stopped, running, quiet := pipelineOn(t, kafka, source), pipelineOn(t, kafka, source), pipelineOn(t, kafka, source)
	all := []*pipeline{stopped, running, quiet}
	for _, p := range all {
		p.run()
	}
	restore := kafka.Backup(t)
	for _, p := range all {
		p.Exec("UPDATE items SET v = 'lost' WHERE id <= 60")
		p.awaitEqual()
		p.Stop()
		p.Exec(changes)
		p.forbidDeletes()
	}
	stopped.stopSink()
	quiet.stopSink()
	quiet.startSink() // It has read nothing since its start.
	quiet.awaitReady()
	running.sink.Freeze(t)
	quiet.sink.Freeze(t)

	restore(t)
	for _, p := range all {
		p.DropSlot()
		p.Start()
		p.Flush()
	}
	stopped.startSink()
	running.sink.Thaw(t)
	quiet.sink.Thaw(t)
	for _, p := range all {
		p.awaitRight()
		p.sink.AwaitLog(t, "restored from an older copy")
	}
}

func grantRight(t *testing.T, kafka *stack.Kafka) {
	p := pipelineOn(t, kafka, uncompacted)
	p.Start()
	p.trim(p.Topic("items"))
	allow := func(topic string, operations ...kadm.ACLOperation) {
		t.Helper()
		acl := kadm.NewACLs().ResourcePatternType(kadm.ACLPatternLiteral).Topics(topic).
			Allow("User:ANONYMOUS").AllowHosts()
		results, err := kafka.Admin(t).CreateACLs(t.Context(), acl.Operations(operations...))
		stack.Check(t, "granting", err)
		for _, result := range results {
			stack.Check(t, "granting", result.Err)
		}
	}
	allow(p.requestTopic(), kadm.OpRead, kadm.OpDescribeConfigs) // which takes away all other rights
	p.Exits(p.Spawn("check", p.sinkFile()), 1, "does not allow Write", "0 errors")

	p.startSink()
	p.sink.AwaitLog(t, "kafka-acls.sh")
	p.awaitRebuilding()
	p.Exits(p.Spawn("status", p.sinkFile()), 1, "kafka-acls.sh")
	advice := regexp.MustCompile(`--add .* --operation Write --topic ([\w.-]+)`).FindStringSubmatch(p.sink.Log())
	if advice == nil {
		t.Fatal("the sink does not say which right it needs")
	}
	allow(advice[1], kadm.OpWrite)
	p.awaitRight()
}

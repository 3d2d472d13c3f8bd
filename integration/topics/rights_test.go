//go:build topics

package topics

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// guarded is a broker on which everybody may do all that no ACL denies.
func guarded(t *testing.T) *stack.Kafka {
	stack.NeedJava(t)
	return stack.StartKafka(t, stack.KafkaConfig{Properties: properties{
		"authorizer.class.name":          "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"allow.everyone.if.no.acl.found": "true",
	}})
}

// deny takes away a right on a topic, and returns a function that gives it back.
func deny(r *audit.Rig, topic string, right kadm.ACLOperation) (allow func()) {
	r.Helper()
	admin := r.Kafka.Admin(r)
	onTopic := func() *kadm.ACLBuilder {
		return kadm.NewACLs().Topics(topic).ResourcePatternType(kadm.ACLPatternLiteral)
	}
	denial := onTopic().Deny("User:*").DenyHosts("*").Operations(right)
	await := func(n int) {
		stack.Await(r, "the broker to have the ACLs", func() bool {
			results, err := admin.DescribeACLs(r.Context(), denial)
			return err == nil && len(results[0].Described) == n
		})
	}
	for _, acl := range []*kadm.ACLBuilder{onTopic().Allow("User:*").Operations(kadm.OpAll), denial} {
		_, err := admin.CreateACLs(r.Context(), acl)
		stack.Check(r, "creating an ACL", err)
	}
	await(1)
	return func() {
		_, err := admin.DeleteACLs(r.Context(), denial)
		stack.Check(r, "deleting an ACL", err)
		await(0)
	}
}

func TestNewBrokerWithACLs(t *testing.T) {
	t.Parallel()
	kafka := guarded(t)
	newRig := func(t *testing.T) *audit.Rig { return audit.Between(t, stack.NewDatabase(t), kafka, table("t", 5)) }

	t.Run("the first check passes", func(t *testing.T) {
		r := newRig(t)
		r.Exits(r.Spawn("check", r.NewSink().File()), 0)
	})

	t.Run("the stream needs no right on the request topic", func(t *testing.T) {
		t.Parallel()
		r := newRig(t)
		allow := deny(r, requestTopic(r), kadm.OpAll)
		r.Exits(r.Command("check"), 1, "--topic "+requestTopic(r))
		r.Start()
		r.AwaitLine("level=WARN", "cannot read requests", "Create and Read")
		r.Mirrors("t")
		r.Exits(r.Command("snapshot", "public.t"), 1, "kafka-acls.sh")
		allow()
		r.Stop()
		r.Start()
		r.Exits(r.Command("snapshot", "public.t"), 0)
	})

	t.Run("a topic that may not be altered is filled once it is compacted", func(t *testing.T) {
		t.Parallel()
		r := newRig(t)
		r.Start()
		r.Stop()
		allow := deny(r, r.Topic("t"), kadm.OpAlterConfigs)
		mistakes["created again by the broker"](r, r.Topic("t"))
		r.Start()
		awaitFloor(r, "t", "")
		awaitStatus(r, "Set cleanup.policy=compact", true)
		r.Exec("UPDATE t SET v = " + randomText(3) + " WHERE id = 1")
		r.Fails("max.message.bytes", "Raise that")

		allow()
		purge(r, r.Topic("t"))
		r.SetTopic(r.Topic("t"), "cleanup.policy", "compact")
		r.SetTopic(r.Topic("t"), "max.message.bytes", "4000000")
		r.Start()
		awaitMirror(r, "t")
		awaitStatus(r, "Set cleanup.policy=compact", false)
	})
}

//go:build compaction

package compaction

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

func TestSweepWaitsForTheRightToReadItsTopic(t *testing.T) {
	t.Parallel()
	stack.NeedJava(t)
	kafka := stack.StartKafka(t, stack.KafkaConfig{Properties: properties{
		"authorizer.class.name":          "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"allow.everyone.if.no.acl.found": "true",
	}})
	r := audit.Between(t, stack.NewDatabase(t), kafka, items(3), whenNeeded)
	r.Start()
	gap(r, "DELETE FROM items WHERE id = 2")

	admin := kafka.Admin(t)
	onTopic := func() *kadm.ACLBuilder {
		return kadm.NewACLs().Topics(r.Topic("items")).ResourcePatternType(kadm.ACLPatternLiteral)
	}
	denial := onTopic().Deny("User:*").DenyHosts("*").Operations(kadm.OpRead)
	for _, acl := range []*kadm.ACLBuilder{onTopic().Allow("User:*").Operations(kadm.OpAll), denial} {
		_, err := admin.CreateACLs(t.Context(), acl)
		stack.Check(t, "creating an ACL", err)
	}
	stack.Await(t, "the broker to have the ACLs", func() bool {
		results, err := admin.DescribeACLs(t.Context(), denial)
		return err == nil && len(results[0].Described) == 1
	})

	r.Start()
	r.AwaitLine("level=ERROR", "stale keys", "Allow this principal Read")
	r.Flush()
	r.Exits(r.Command("status"), 1, "public.items", "Allow this principal Read")

	_, err := admin.DeleteACLs(t.Context(), denial)
	stack.Check(t, "deleting an ACL", err)
	awaitSweep(r, "items", 1)
	compactsToTable(r, "items")
	r.Exits(r.Command("status"), 0)
}

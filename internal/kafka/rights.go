package kafka

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
)

// Right is an operation in an ACL, as kafka-acls.sh spells it.
type Right string

// The rights that walpost needs.
const (
	Read            Right = "Read"
	Write           Right = "Write"
	Create          Right = "Create"
	DescribeConfigs Right = "DescribeConfigs"
	AlterConfigs    Right = "AlterConfigs"
)

var operations = map[Right]kmsg.ACLOperation{
	Read: kmsg.ACLOperationRead, Write: kmsg.ACLOperationWrite, Create: kmsg.ACLOperationCreate,
	DescribeConfigs: kmsg.ACLOperationDescribeConfigs, AlterConfigs: kmsg.ACLOperationAlterConfigs,
}

// TopicAccess is a topic as one principal sees it.
type TopicAccess struct {
	// Hidden is set if the principal has no right at all, and so cannot tell whether the topic exists.
	Hidden, Missing      bool
	Partitions, Replicas int
	// allowed is empty if the cluster does not say.
	allowed []kmsg.ACLOperation
}

// Lacks returns those of the rights that the principal is known not to have.
func (a TopicAccess) Lacks(rights ...Right) []Right {
	return slices.DeleteFunc(slices.Clone(rights), func(right Right) bool {
		return !a.Hidden && (len(a.allowed) == 0 || slices.Contains(a.allowed, operations[right]))
	})
}

// Access describes topics by name, without creating any, and counts the brokers.
func Access(ctx context.Context, client *kgo.Client, topics []string) (_ map[string]TopicAccess, brokers int, _ error) {
	request := brokersOnly()
	request.AllowAutoTopicCreation, request.IncludeTopicAuthorizedOperations = false, true
	for _, name := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, 0, fmt.Errorf("describing the topics: %w", err)
	}
	found := make(map[string]TopicAccess, len(topics))
	for _, topic := range response.Topics {
		err := kerr.ErrorForCode(topic.ErrorCode)
		access := TopicAccess{
			Hidden: errors.Is(err, kerr.TopicAuthorizationFailed), Missing: errors.Is(err, kerr.UnknownTopicOrPartition),
			Partitions: len(topic.Partitions), allowed: kadm.DecodeACLOperations(topic.AuthorizedOperations),
		}
		if len(topic.Partitions) > 0 {
			access.Replicas = len(topic.Partitions[0].Replicas)
		}
		if topic.Topic != nil {
			found[*topic.Topic] = access
		}
	}
	return found, len(response.Brokers), nil
}

// MayJoin reports false if the principal is known to lack Read on a consumer group. It does not join.
func MayJoin(ctx context.Context, client *kgo.Client, group string) (bool, error) {
	AwaitCoordinator(ctx, client, group)
	request := kmsg.NewPtrDescribeGroupsRequest()
	request.Groups, request.IncludeAuthorizedOperations = []string{group}, true
	response, err := request.RequestWith(ctx, client)
	if errors.Is(err, kerr.GroupAuthorizationFailed) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("describing group %s: %w", group, err)
	}
	return !slices.ContainsFunc(response.Groups, func(g kmsg.DescribeGroupsResponseGroup) bool {
		allowed := kadm.DecodeACLOperations(g.AuthorizedOperations)
		return g.ErrorCode == kerr.GroupAuthorizationFailed.Code || len(allowed) > 0 && !slices.Contains(allowed, kmsg.ACLOperationRead)
	}), nil
}

// Resource is what an ACL is about.
type Resource struct {
	// Kind is topic, group or transactional-id.
	Kind, Name string
	// Prefix, if Name starts with it, makes the cure one ACL for all such names.
	Prefix string
}

// Refusal is the finding that a client lacks rights, with the command that grants them. Start-up tolerates it,
// since not every kind of broker reports rights as it enforces them.
func Refusal(cfg config.Kafka, on Resource, rights ...Right) finding.Finding {
	principal := "PRINCIPAL"
	if cfg.SASL != nil && cfg.SASL.User != "" {
		principal = cfg.SASL.User
	}
	command := "kafka-acls.sh --bootstrap-server " + shellWord(cfg.Brokers[0]) + " --add --allow-principal " + shellWord("User:"+principal)
	names := make([]string, len(rights))
	for i, right := range rights {
		names[i], command = string(right), command+" --operation "+string(right)
	}
	if on.Prefix != "" && strings.HasPrefix(on.Name, on.Prefix) {
		command += " --" + on.Kind + " " + shellWord(on.Prefix) + " --resource-pattern-type prefixed"
	} else {
		command += " --" + on.Kind + " " + shellWord(on.Name)
	}
	f := finding.Finding{
		Severity: finding.Error, Check: finding.ACLs, Tolerated: true,
		Problem: "Kafka does not allow " + strings.Join(names, ", ") + " on ", Cure: "have an administrator run: " + command,
	}
	if on.Kind == "topic" {
		f.Topic, f.Problem = on.Name, f.Problem+"the topic"
	} else {
		f.Problem += strings.ReplaceAll(on.Kind, "-", " ") + " " + on.Name
	}
	return f
}

var plainWord = regexp.MustCompile(`^[\w.:@/=-]+$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walpost/walpost/internal/cluster"
	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/request"
	"github.com/walpost/walpost/offsets"
)

// Rehearsal notes the topics that a connector would ask for, and then compares them with the cluster's.
// It is for one goroutine.
type Rehearsal struct {
	// Topics answers as if each topic had just been created, and makes no request.
	Topics *Topics
	// Keyless is for the caller to fill with the topics that get records without a key.
	Keyless map[string]bool

	cfg   *config.Source
	names []string
	specs map[string]cluster.TopicSpec
	roles map[string]role
	found finding.List
}

// role is what a topic is for, if not for a table.
type role int

const (
	boundaries role = iota + 1 // of transactions
	chatter                    // heartbeats and notifications, for which any policy will do
)

// Rehearse begins a rehearsal with the topics that belong to no table.
func Rehearse(ctx context.Context, cfg *config.Source, log *slog.Logger) (*Rehearsal, error) {
	r := &Rehearsal{Keyless: map[string]bool{}, cfg: cfg, specs: map[string]cluster.TopicSpec{}, roles: map[string]role{}}
	r.Topics = &Topics{cfg: cfg, log: log, known: map[string]*Topic{}, rehearsal: r}
	if _, err := r.Topics.Offsets(ctx); err != nil {
		return nil, err
	}
	for _, kind := range []struct {
		name   string
		wanted bool
		role   role
	}{
		{cfg.Topics.Transaction, cfg.Events.TransactionMetadata, boundaries},
		{cfg.Topics.Heartbeat, cfg.Heartbeat.Interval > 0, chatter},
		{cfg.Topics.Notification, cfg.Topics.Notification != "", chatter},
	} {
		destinations, err := cfg.Destinations(kind.name)
		name, only := destinations.Only()
		switch {
		case err != nil, !kind.wanted, !only, r.Topics.known[name] != nil:
		case kind.role == boundaries:
			r.roles[name] = kind.role
			_, err = r.Topics.Transactions(ctx, name)
		case name == kind.name: // One that is routed may go to a table's topic, whose settings then count.
			r.roles[name] = kind.role
			_, err = r.note(name, nil)
		}
		if err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *Rehearsal) note(name string, adjust func(*cluster.TopicSpec)) (*Topic, error) {
	spec, err := r.Topics.spec(name, adjust)
	if err != nil {
		return nil, err
	}
	topic := newTopic(name, merged(map[string]string{limitSetting: strconv.Itoa(cluster.LargeLimit)}, spec.Settings))
	r.names, r.specs[name], r.Topics.known[name] = append(r.names, name), spec, topic
	return topic, nil
}

// Compare finds what keeps the cluster from taking the records, or from keeping them as they are meant.
// Afterwards each [Topic] that was handed out has the settings that the real one has, or would get.
func (r *Rehearsal) Compare(ctx context.Context, p *Publisher) (finding.List, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	producer, brokers, err := kafka.Access(ctx, p.client, r.names)
	admin := producer
	if err == nil && p.Topics.client != p.client {
		admin, _, err = kafka.Access(ctx, p.Topics.client, r.names)
	}
	if err != nil {
		return nil, err
	}
	var existing, missing []string
	for _, name := range r.names {
		r.checkRights(name, producer[name], admin[name], p.Topics.client != p.client)
		if access := admin[name]; access.Missing {
			missing = append(missing, name)
		} else if access.Partitions > 0 && len(access.Lacks(kafka.DescribeConfigs)) == 0 {
			existing = append(existing, name)
		}
	}
	described, err := kafka.DescribeTopics(ctx, p.Topics.client, existing,
		policySetting, limitSetting, segmentSetting, "min.insync.replicas")
	if err != nil {
		return r.found, fmt.Errorf("reading the topics' settings: %w", err)
	}
	for _, name := range existing {
		if topic, ok := described[name]; ok && topic.Err == nil {
			r.compareTopic(name, admin[name], r.enlarged(name, admin[name], topic.Settings), brokers)
		}
	}
	const perRequest = 100 // A controller limits the partitions that one request may ask for.
	for names := range slices.Chunk(missing, perRequest) {
		if err := r.tryCreating(ctx, p, names, brokers); err != nil {
			return r.found, err
		}
	}
	err = r.checkRequests(ctx, p)
	return r.found, err
}

// enlarged returns a topic's settings as they would be once [Topics.Enlarge] had raised Kafka's default limit.
func (r *Rehearsal) enlarged(name string, access kafka.TopicAccess, settings map[string]string) map[string]string {
	_, configured := r.specs[name].Settings[limitSetting]
	isDefault := settings[limitSetting] == strconv.Itoa(cluster.DefaultLimit)
	if configured || !isDefault || len(access.Lacks(kafka.AlterConfigs)) > 0 {
		return settings
	}
	return merged(settings, map[string]string{limitSetting: strconv.Itoa(cluster.LargeLimit)})
}

// checkRequests only warns, since a connector streams without its request topic.
func (r *Rehearsal) checkRequests(ctx context.Context, p *Publisher) error {
	name := request.Topic(r.cfg.Topics.Prefix)
	access, _, err := kafka.Access(ctx, p.client, []string{name})
	if err != nil {
		return err
	}
	rights := []kafka.Right{kafka.Write}
	if r.consumesAsProducer() {
		rights = []kafka.Right{kafka.Read, kafka.Write}
	}
	rights = access[name].Lacks(rights...)
	if access[name].Hidden {
		rights = append(rights, kafka.Create)
	} else if access[name].Missing {
		creation, _ := r.cfg.Topics.Creation(name) // Only a refusal of the right counts here.
		_, err := p.Topics.creator.Negotiate(ctx, cluster.QueueSpec(name, creation.ReplicationFactor))
		if errors.Is(err, kerr.TopicAuthorizationFailed) {
			rights = append(rights, kafka.Create)
		}
	}
	if len(rights) > 0 {
		refusal := kafka.Refusal(r.cfg.Kafka, r.resource(name), rights...)
		refusal.Severity, refusal.Logged = finding.Warning, true
		refusal.Problem += ", so `walpost snapshot` and sinks cannot have tables read again"
		r.found.Add(refusal)
	}
	return nil
}

func (r *Rehearsal) consumesAsProducer() bool {
	return r.cfg.Consumer.SASL == r.cfg.Kafka.SASL && r.cfg.Consumer.TLS == r.cfg.Kafka.TLS
}

func (r *Rehearsal) resource(name string) kafka.Resource {
	return kafka.Resource{Kind: "topic", Name: name, Prefix: r.cfg.Topics.Prefix + "."}
}

func (r *Rehearsal) checkRights(name string, producer, admin kafka.TopicAccess, apart bool) {
	writing, managing := producer.Lacks(kafka.Write), admin.Lacks(kafka.DescribeConfigs)
	if name == offsets.Topic(r.cfg.Topics.Prefix) && r.consumesAsProducer() {
		writing = producer.Lacks(kafka.Read, kafka.Write)
	}
	if admin.Hidden {
		managing = append(managing, kafka.Create)
	}
	if !apart {
		writing, managing = append(writing, managing...), nil
	}
	if len(writing) > 0 {
		r.found.Add(kafka.Refusal(r.cfg.Kafka, r.resource(name), writing...))
	}
	if len(managing) > 0 {
		r.found.Add(kafka.Refusal(r.cfg.Admin, r.resource(name), managing...))
	}
	swept := r.Topics.known[name].Compacted && r.roles[name] == 0 && !r.Topics.isOwn(name)
	if swept && len(producer.Lacks(kafka.Read)) > 0 {
		refusal := kafka.Refusal(r.cfg.Kafka, r.resource(name), kafka.Read)
		refusal.Severity = finding.Warning
		refusal.Problem += ", so rows that are deleted in a gap would stay in it"
		r.found.Add(refusal)
	}
}

// tryCreating has the controller validate the creation of topics, and no more.
func (r *Rehearsal) tryCreating(ctx context.Context, p *Publisher, names []string, brokers int) error {
	dryRun := kmsg.NewPtrCreateTopicsRequest()
	dryRun.ValidateOnly = true
	var failure error // The dry run shows it again, for each topic that it concerns.
	for _, name := range names {
		spec, settings := r.specs[name], map[string]string(nil)
		if failure == nil {
			settings, failure = p.Topics.creator.Negotiate(ctx, spec)
		}
		if failure != nil {
			settings = spec.Settings
		}
		topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: spec.Partitions, ReplicationFactor: spec.Replicas}
		for key, value := range settings {
			topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
		}
		dryRun.Topics = append(dryRun.Topics, topic)
	}
	response, err := dryRun.RequestWith(ctx, p.Topics.client)
	if err != nil {
		return fmt.Errorf("asking whether the topics can be created: %w", err)
	}
	for _, topic := range response.Topics {
		switch err := kerr.ErrorForCode(topic.ErrorCode); {
		case errors.Is(err, kerr.TopicAuthorizationFailed), errors.Is(err, kerr.ClusterAuthorizationFailed):
			refusal := kafka.Refusal(r.cfg.Admin, r.resource(topic.Topic), kafka.Create)
			refusal.Cure, refusal.Tolerated = "create the topic yourself, or "+refusal.Cure, false
			r.found.Add(refusal)
		case errors.Is(err, kerr.TopicAlreadyExists), kafka.Transient(err):
		case err != nil:
			r.found.Add(finding.Finding{
				Severity: finding.Error, Check: finding.Topics, Property: creationProperty(err), Topic: topic.Topic,
				Problem: "the topic cannot be created: " + strings.TrimSuffix(cmp.Or(*cmp.Or(topic.ErrorMessage, new("")), err.Error()), "."),
				Cure:    "mend " + cmp.Or(creationProperty(err), "topic.creation.*") + ", or create the topic yourself",
			})
		default:
			settings := map[string]string{}
			for _, setting := range topic.Configs {
				settings[setting.Name] = *cmp.Or(setting.Value, new(""))
			}
			access := kafka.TopicAccess{Missing: true, Partitions: int(topic.NumPartitions), Replicas: int(topic.ReplicationFactor)}
			r.compareTopic(topic.Topic, access, settings, brokers)
		}
	}
	return nil
}

func creationProperty(err error) string {
	if errors.Is(err, kerr.InvalidReplicationFactor) {
		return "topic.creation.default.replication.factor"
	}
	return ""
}

// compareTopic holds a topic, as it is or will be, against the one that the connector would make.
func (r *Rehearsal) compareTopic(name string, access kafka.TopicAccess, settings map[string]string, brokers int) {
	topic, spec := r.Topics.known[name], r.specs[name]
	add := func(severity finding.Severity, problem, cure string) {
		r.found.Add(finding.Finding{Severity: severity, Check: finding.Topics, Topic: name, Problem: problem, Cure: cure, Tolerated: true})
	}
	const alter = " with kafka-configs.sh --alter --entity-type topics"
	wanted := topic.Compacted
	switch topic.take(settings); {
	case topic.Compacted == wanted, r.roles[name] == chatter:
	case r.Keyless[name]:
		add(finding.Error, "the topic is compacted, and so refuses the records of a table without a key",
			"give the table a primary key, name a key in message.key.columns, or set cleanup.policy=delete"+alter)
	case topic.Compacted:
		add(finding.Warning, "the topic is compacted although its keys are not unique, so all but the last record of each key will go", "set cleanup.policy=delete"+alter)
	case r.Topics.isOwn(name):
		add(finding.Warning, "retention will delete what walpost keeps in this topic", "set cleanup.policy=compact"+alter)
		r.found[len(r.found)-1].Logged = true
	default:
		add(finding.Note, "the topic is not compacted, so a consumer that starts after its retention has passed misses rows",
			"to keep the whole table in it, set cleanup.policy=compact"+alter)
	}

	switch {
	case access.Partitions <= 0, spec.Partitions <= 0, access.Partitions == int(spec.Partitions), r.Topics.isOwn(name):
	case r.roles[name] == boundaries:
		add(finding.Note, "the transaction topic has several partitions; "+
			"to keep its order walpost uses only the first, unless others have records",
			"if others have records, delete the topic before starting a sink with consistency=transaction")
	default:
		add(finding.Note, fmt.Sprintf("the topic has %s, and topic.creation.* asks for %d", finding.Count(access.Partitions, "partition"), spec.Partitions),
			"that applies only to new topics; adding partitions to this one would move keys, and break their order")
	}

	inSync, _ := strconv.Atoi(settings["min.insync.replicas"]) // Zero is below any count.
	if access.Replicas > 0 && inSync > access.Replicas {
		add(finding.Warning, fmt.Sprintf("the topic has min.insync.replicas=%d but %s, so a broker before Kafka 4 refuses every write", inSync, finding.Count(access.Replicas, "replica")),
			"raise topic.creation.default.replication.factor before the topic is created, or lower min.insync.replicas"+alter)
	} else if access.Replicas == 1 && brokers > 1 {
		add(finding.Note, "the topic has one replica, so its records are lost with that broker",
			"set topic.creation.default.replication.factor before the topic is created, or add replicas with kafka-reassign-partitions.sh")
	}
}

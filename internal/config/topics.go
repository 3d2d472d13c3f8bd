package config

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"
)

const maxTopicName = 249

// Topics names the connector's topics and says how they are created.
type Topics struct {
	Prefix string
	// Transaction, Heartbeat, Message and Notification are whole names. The last is empty unless asked for.
	Transaction, Heartbeat, Message, Notification string
	// ConnectOffsets are the topics in which Kafka Connect keeps this connector's offset, the one it writes to first.
	ConnectOffsets []string

	delimiter string
	// groups ends with the default group, which matches every topic.
	groups []topicGroup
}

type topicGroup struct {
	topics Filter
	TopicCreation
}

// TopicCreation is the user's wishes for a new topic. A count of -1 leaves it to the broker.
type TopicCreation struct {
	Partitions        int32
	ReplicationFactor int16
	// Configs is shared, and must not be changed.
	Configs map[string]string
}

// Table names the topic of a table. As in Debezium, each UTF-16 unit that Kafka does not allow becomes an underscore.
func (t *Topics) Table(schema, table string) string {
	var name []byte
	for _, c := range strings.Join([]string{t.Prefix, schema, table}, cmp.Or(t.delimiter, ".")) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '.' || c == '-' {
			name = append(name, byte(c))
		} else {
			name = append(name, "__"[:utf16.RuneLen(c)]...)
		}
	}
	return string(name[:min(len(name), maxTopicName)])
}

// Creation returns what topic.creation.* says about a topic.
func (t *Topics) Creation(topic string) (TopicCreation, error) {
	for _, group := range t.groups {
		if ok, err := group.topics.Allows(topic); ok || err != nil {
			return group.TopicCreation, err
		}
	}
	return TopicCreation{Partitions: -1, ReplicationFactor: -1}, nil
}

func readTopics(s *settings) Topics {
	const maxPrefix = 200 // It leaves room for the names of our own topics.
	prefix, delimiter := s.topicName("topic.prefix"), s.topicName("topic.delimiter")
	if len(prefix) > maxPrefix {
		s.fail("topic.prefix", "may have at most %d characters", maxPrefix)
	}
	t := Topics{
		Prefix:      prefix,
		Transaction: prefix + delimiter + s.topicName("topic.transaction"),
		Heartbeat:   cmp.Or(s.topicName("topic.heartbeat.name"), s.topicName("topic.heartbeat.prefix")+delimiter+prefix),
		Message:     prefix + ".message",
		delimiter:   delimiter,
	}
	worker := s.topicName("offset.storage.topic")
	t.ConnectOffsets = slices.Compact([]string{cmp.Or(s.topicName("offsets.storage.topic"), worker), worker})
	if s.boolean("topic.creation.enable") {
		t.groups = readTopicGroups(s)
	}
	return t
}

var topicName = regexp.MustCompile(`^[\w.-]*$`)

func (s *settings) topicName(name string) string {
	value := s.text(name)
	if !topicName.MatchString(value) || len(value) > maxTopicName {
		s.fail(name, "%q cannot be part of a topic's name, which has up to %d letters, digits, dots, hyphens and underscores", value, maxTopicName)
	}
	return value
}

func readTopicGroups(s *settings) []topicGroup {
	const prefix = "topic.creation."
	names := slices.DeleteFunc(s.list(prefix+"groups"), func(name string) bool { return name == "default" })
	fallback := readTopicCreation(s.below(prefix+"default."), TopicCreation{Partitions: -1, ReplicationFactor: -1})
	var groups []topicGroup
	for _, name := range names {
		g := s.below(prefix + name + ".")
		group := topicGroup{Filter{g.exactPatterns("include"), g.exactPatterns("exclude")}, readTopicCreation(g, fallback)}
		if group.topics.Include == nil {
			s.note(prefix+"groups", "the group %s has no include list, so no topic is in it", name)
			continue
		}
		groups = append(groups, group)
	}
	return append(groups, topicGroup{TopicCreation: fallback})
}

func readTopicCreation(g *settings, fallback TopicCreation) TopicCreation {
	count := func(name string, most, fallback int) int {
		if !g.isSet(name) {
			return fallback
		}
		n := g.integer(name, -1, most)
		if n == 0 && g.text(name) == "0" {
			g.fail(name, "cannot be 0; -1 leaves it to the broker")
		}
		return n
	}
	creation := TopicCreation{
		Partitions:        int32(count("partitions", math.MaxInt32, int(fallback.Partitions))),
		ReplicationFactor: int16(count("replication.factor", math.MaxInt16, int(fallback.ReplicationFactor))),
		Configs:           map[string]string{},
	}
	for _, name := range g.captures("<config>") {
		if slices.Contains([]string{"partitions", "replication.factor", "include", "exclude"}, name) || !g.isSet(name) {
			continue
		}
		value := g.text(name)
		if name == "cleanup.policy" || name == "compression.type" { // The broker insists on lower case.
			value = strings.Join(splitList(strings.ToLower(value)), ",")
		}
		creation.Configs[name] = value
	}
	return creation
}

// Fixed lists the topics of the records that come from no table.
func (t *Topics) Fixed() []string {
	return []string{t.Transaction, t.Heartbeat, t.Message, t.Notification}
}

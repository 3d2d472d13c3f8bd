package session

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/walpost/walpost/internal/finding"
	"github.com/walpost/walpost/offsets"
)

// The subjects of a table's warnings about its topics.
const (
	topicWarning = "topic"
	lossWarning  = "lost records"
	keysWarning  = "moved keys"
)

// checkTopics is what `walpost check` says of the topics that have lost records.
func (s *session) checkTopics(ctx context.Context) (found finding.List) {
	s.memory.topics.loaded = s.state.Status
	losses, err := s.publisher.Topics.Losses(ctx, s.state.Topics())
	if err != nil {
		return finding.List{finding.Unfinished(err)}
	}
	sources, err := s.topicSources()
	if err != nil {
		return finding.List{finding.Unfinished(err)}
	}
	for _, topic := range losses {
		if s.unreadable(topic, sources[topic.Name]) != nil {
			found.Add(finding.FromError(finding.Topics, "snapshot.mode", s.unrepairedError(topic)))
			continue
		}
		found.Add(finding.Finding{
			Severity: finding.Note, Check: finding.Topics, Topic: topic.Name,
			Problem: "the topic " + string(topic.Loss) + ", and the connector will send again what it can",
		})
	}
	return found
}

// warnOfTopics tells `walpost status` of the topics that have unused partitions, or that should be compacted.
func (s *session) warnOfTopics() error {
	warnings := map[string]string{}
	for name, topic := range s.state.Topics() {
		switch {
		case topic.NeedsCompaction:
			warnings[name] = fmt.Sprintf("a broker created topic %s again without compaction, so retention will remove rows. "+
				"Set cleanup.policy=compact on the topic; walpost then sends the rows that are gone", name)
		case topic.Compacted && topic.Partitions > topic.KeyPartitions:
			warnings[name] = fmt.Sprintf("topic %s has %d partitions, and its keys stay on the first %d "+
				"so that compaction works. To use all of them, delete the topic: walpost creates it again "+
				"with %[2]d partitions and reads the table again", name, topic.Partitions, topic.KeyPartitions)
		}
	}
	texts := map[*offsets.Table]string{}
	if len(warnings) > 0 {
		sources, err := s.topicSources()
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(warnings)) {
			for _, table := range sources[name] {
				texts[table] = warnings[name]
				if !s.mayRead(table) {
					texts[table] += ". That needs snapshot.mode and snapshot.include.collection.list to allow reading the table"
				}
			}
		}
	}
	for _, table := range s.captured {
		if s.state.Warn(table, topicWarning, offsets.Warning{Text: texts[table]}) && texts[table] != "" {
			s.emitter.Log(slog.LevelWarn, texts[table], "table", table.String())
		}
	}
	return nil
}

package config

import (
	"maps"
	"slices"
	"strings"
)

// Load reads a connector that was posted to the worker. The pipeline has one source or one sink. The error is an [*Error],
// whose places are empty but for those in the worker's file.
func (w *Worker) Load(properties map[string]string) (*Pipeline, error) {
	var entries []*entry
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		// As in Kafka Connect, the name is what the URL says, and only the worker has config providers.
		entries = append(entries, &entry{key: key, value: properties[key], literal: key == "name" || key == "connector.class"})
	}
	own := connectorPart(Place{}, entries)
	l := &loader{report: &report{}, document: &document{parts: []*part{own}}, files: map[string][]*entry{}, fence: w.fence}
	for _, inherited := range w.defaults {
		l.worker = append(l.worker, &inherited)
	}
	l.admit(entries, ownLayer)

	pipeline := l.build(Anything)
	if pipeline == nil {
		return nil, l.err()
	}
	s := l.settings(own)
	s.fenceOverrides(entries)
	if source := pipeline.Source; source != nil {
		s.fenceDatabase(&source.Database, "database.hostname", "database.iam.enabled")
	}
	for _, sink := range pipeline.Sinks {
		s.fenceDatabase(&sink.Database, "connection.url", "connection.iam.enabled")
		// The workers' topics hold the secrets of other connectors.
		reads := sink.Reads
		sink.Reads = func(topic string) (bool, error) {
			if strings.HasPrefix(topic, workerTopicPrefix) {
				return false, nil
			}
			return reads(topic)
		}
	}
	for _, key := range []string{"errors.deadletterqueue.topic.name", "transaction.topic", "signal.kafka.topic", "notification.sink.topic.name"} {
		if row := s.table.find(key); row != nil && strings.HasPrefix(s.text(key), workerTopicPrefix) {
			s.fail(key, "names a topic of the workers' own")
		}
	}
	if err := l.err(); err != nil {
		return nil, err
	}
	pipeline.Warnings = inOrder(l.warnings)
	return pipeline, nil
}

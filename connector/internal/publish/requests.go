package publish

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/walpost/walpost/internal/cluster"
	"github.com/walpost/walpost/internal/request"
)

// Requests describes the request topic. If the topic is missing, Requests creates it and returns a transient error.
// Any goroutine may call it.
func (t *Topics) Requests(ctx context.Context) (*cluster.Extent, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	name := request.Topic(t.cfg.Topics.Prefix)
	extents, err := cluster.Extents(ctx, t.producer, name)
	if err != nil {
		return nil, err
	}
	if extent := extents[name]; !extent.Missing {
		return extent, extent.Err
	}
	creation, err := t.cfg.Topics.Creation(name)
	if err != nil {
		return nil, err
	}
	_, err = t.creator.Create(ctx, cluster.QueueSpec(name, creation.ReplicationFactor))
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return nil, err
	}
	return nil, kerr.LeaderNotAvailable
}

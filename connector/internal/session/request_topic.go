package session

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/kafka"
	"github.com/walpost/walpost/internal/request"
	"github.com/walpost/walpost/internal/retry"
)

// requestPosition is how far a session has delivered the request topic.
type requestPosition struct {
	topicID string
	next    int64
}

// requestReader returns the goroutine that creates the request topic and delivers its records, from the first on.
// Its troubles are logged and never stop the stream, since ACLs may not cover the topic.
//
// Requests are rare, so the reader keeps no consumer open. It polls the topic's end, and reads when the end has moved.
func (s *session) requestReader() func(context.Context) error {
	const pollEvery, retryDenied = time.Second, 30 * time.Second
	s.requests.arrived = make(chan *kgo.Record)
	topic := request.Topic(s.cfg.Topics.Prefix)
	return func(ctx context.Context) error {
		var position requestPosition
		for warned := false; ; {
			err, wait := s.deliverRequests(ctx, &position), pollEvery
			if err != nil && !kafka.Transient(err) && ctx.Err() == nil {
				wait = retryDenied
				if !warned {
					s.warnOfRequestTopic(topic, err)
				}
				warned = true
			}
			if retry.Sleep(ctx, wait) != nil {
				return nil //nolint:nilerr // The session is ending.
			}
		}
	}
}

func (s *session) warnOfRequestTopic(topic string, err error) {
	fix := "create the topic yourself, with one partition"
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		fix = "allow this principal Create and Read on the topic"
	}
	s.log.Warn("cannot read requests, so `walpost snapshot` and sinks cannot have tables read again; "+fix,
		"topic", topic, "error", err)
}

// deliverRequests hands the loop the records after position.
func (s *session) deliverRequests(ctx context.Context, position *requestPosition) error {
	extent, err := s.publisher.Topics.Requests(ctx)
	if err != nil {
		return err
	}
	if extent.ID != position.topicID || extent.Ends[0] < position.next {
		*position = requestPosition{topicID: extent.ID}
	}
	if extent.Ends[0] <= max(position.next, extent.Starts[0]) {
		return nil
	}
	err = s.readRequests(ctx, func(record *kgo.Record) error {
		if record.Offset < position.next {
			return nil
		}
		select {
		case s.requests.arrived <- record:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	if err == nil {
		position.next = extent.Ends[0]
	}
	return err
}

func (s *session) readRequests(ctx context.Context, each func(*kgo.Record) error) error {
	_, err := kafka.ReadToEnd(ctx, s.cfg.Consumer, s.log, request.Topic(s.cfg.Topics.Prefix), []int32{0}, each)
	return err
}

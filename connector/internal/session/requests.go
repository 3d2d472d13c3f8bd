package session

import "github.com/twmb/franz-go/pkg/kgo"

// requests is the loop's end of the request channel.
type requests struct {
	arrived chan *kgo.Record
	// waiting is a record that waits for the end of a transaction.
	waiting *kgo.Record
}

// next delivers the next record, unless one is waiting.
func (r *requests) next() <-chan *kgo.Record {
	if r.waiting != nil {
		return nil
	}
	return r.arrived
}

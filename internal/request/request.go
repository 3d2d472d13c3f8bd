// Package request is walpost's own channel to a connector, which is always on. `walpost snapshot`, and a sink that
// cannot go on from its topic, use the channel to have tables read again.
package request

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/envelope"
)

// Format is the version of the records that this package writes, and the highest that it reads.
const Format = 1

// The most bytes that a request's ID and a whole request may have.
const (
	maxID   = 256
	maxSize = 256 << 10
)

// Topic names the topic that all connectors with this topic.prefix read. Only its partition 0 is used.
func Topic(prefix string) string { return "__walpost-requests." + prefix }

// Request asks for tables to be read again. A table that is read whole ends with a floor that names the request.
type Request struct {
	ID string `json:"id"`
	// Connector is the connector that is asked. If the name is empty, every connector with the prefix is.
	Connector string `json:"connector,omitempty"`
	// Topics asks for the tables that are published to these data topics.
	Topics []string `json:"topics,omitempty"`
	// Tables asks for tables by name or by regular expression, as a signal's data-collections do.
	Tables []string `json:"tables,omitempty"`
	// Blocking asks for a snapshot, during which the stream waits, instead of a backfill.
	Blocking bool `json:"blocking,omitempty"`
	// Filter is SQL that narrows the rows. A connector refuses a filter unless its user has enabled signals.
	Filter string `json:"filter,omitempty"`
	// SurrogateKey is a column to read by, instead of the table's key.
	SurrogateKey string `json:"surrogateKey,omitempty"`
	// Above is the highest version that the sender holds. The rows, and all later events, get higher versions.
	Above *envelope.Version `json:"above,omitempty"`
	// Cause says who asks and why, for the connector's log.
	Cause string `json:"cause,omitempty"`
}

// value is the JSON of a record.
type value struct {
	Format int `json:"format"`
	Request
}

// Record returns the record that carries the request. Its producer needs [kgo.ManualPartitioner].
func (r Request) Record(prefix string) *kgo.Record {
	text, _ := json.Marshal(value{Format, r}) // Strings and versions always encode.
	return &kgo.Record{Topic: Topic(prefix), Key: []byte(r.ID), Value: text}
}

// Parse reads the value of a record. With an error it still returns the ID, if the record has a valid one.
func Parse(text []byte) (Request, error) {
	if len(text) > maxSize {
		return Request{}, fmt.Errorf("the request has %d bytes, and may have %d", len(text), maxSize)
	}
	var v value
	err := json.Unmarshal(text, &v)
	switch {
	case len(v.ID) > maxID:
		return Request{}, fmt.Errorf("the request's ID has %d bytes, and may have %d", len(v.ID), maxID)
	case v.Format > Format:
		err = fmt.Errorf("the request has format %d, and this walpost reads up to %d; upgrade the connector", v.Format, Format)
	case err != nil:
		err = fmt.Errorf("the request is damaged: %w", err)
	case v.Format < 1 || v.ID == "":
		err = errors.New("the request has no format or no ID")
	case len(v.Topics) == 0 && len(v.Tables) == 0:
		err = errors.New("the request names no table and no topic")
	default:
		return v.Request, nil
	}
	return Request{ID: v.ID}, err
}

// Package signal reads Debezium's signals, and holds the window that makes an incremental snapshot safe beside
// a running stream. It does no I/O.
package signal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The most bytes that a signal's id and data may have.
const (
	maxID   = 256
	maxData = 64 << 10
)

// Type says what a signal asks for.
type Type string

// The types of signal.
const (
	ExecuteSnapshot Type = "execute-snapshot"
	StopSnapshot    Type = "stop-snapshot"
	PauseSnapshot   Type = "pause-snapshot"
	ResumeSnapshot  Type = "resume-snapshot"
	Log             Type = "log"
	// WindowOpen and WindowClose are the watermarks that the connector itself writes around a chunk.
	WindowOpen  Type = "snapshot-window-open"
	WindowClose Type = "snapshot-window-close"
)

// Signal is a request to a running connector.
type Signal struct {
	ID   string
	Type Type
	// Collections are regular expressions for schema.table, or literal names.
	Collections []string
	// Blocking is set for a snapshot during which the stream waits.
	Blocking   bool
	Conditions []Condition
	// SurrogateKey is a column to read by, instead of the table's key.
	SurrogateKey string
	// Message is the text of a [Log] signal.
	Message string
}

// Condition narrows the snapshot of the tables that match Collection.
type Condition struct {
	Collection string `json:"data-collection"`
	// Filter is SQL: a condition for an incremental snapshot, and a whole SELECT for a blocking one.
	Filter string `json:"filter"`
}

// data is the JSON in a signal's third column.
type data struct {
	Collections  []string    `json:"data-collections,omitempty"`
	Kind         string      `json:"type,omitempty"`
	Conditions   []Condition `json:"additional-conditions,omitempty"`
	OldCondition string      `json:"additional-condition,omitempty"`
	SurrogateKey string      `json:"surrogate-key,omitempty"`
	Message      string      `json:"message,omitempty"`
}

var bom = []byte("\uFEFF")

// Parse reads a row of the signal table. Beside an error it still returns the id.
func Parse(id, kind string, text []byte) (Signal, error) {
	s := Signal{ID: id, Type: Type(strings.ToLower(strings.TrimSpace(kind)))}
	if len(id) > maxID {
		s.ID = id[:maxID]
		return s, fmt.Errorf("its id has %d bytes, and may have %d", len(id), maxID)
	}
	switch s.Type {
	case WindowOpen, WindowClose, PauseSnapshot, ResumeSnapshot:
		return s, nil
	case ExecuteSnapshot, StopSnapshot, Log:
	default:
		return s, fmt.Errorf("%.64q is not a type of signal; those are %s, %s, %s, %s and %s",
			kind, ExecuteSnapshot, StopSnapshot, PauseSnapshot, ResumeSnapshot, Log)
	}
	if len(text) > maxData {
		return s, fmt.Errorf("its data has %d bytes, and may have %d", len(text), maxData)
	}
	var d data
	if text = bytes.TrimSpace(bytes.TrimPrefix(text, bom)); len(text) > 0 {
		if err := json.Unmarshal(text, &d); err != nil {
			return s, fmt.Errorf(`its data is not JSON like {"data-collections": ["public.orders"]}: %w`, err)
		}
	}
	s.Collections, s.Conditions, s.SurrogateKey, s.Message = d.Collections, d.Conditions, d.SurrogateKey, d.Message
	snapshot := strings.ToLower(strings.TrimSpace(d.Kind))
	s.Blocking = snapshot == "blocking"
	switch {
	case s.Type == Log:
		return s, nil
	case snapshot != "" && snapshot != "incremental" && !s.Blocking:
		return s, fmt.Errorf("%.64q is not a type of snapshot; those are incremental and blocking", d.Kind)
	case s.Type == StopSnapshot && s.Blocking:
		return s, errors.New("only an incremental snapshot can be stopped")
	case s.Type == ExecuteSnapshot && len(s.Collections) == 0:
		return s, errors.New(`it names no table; its data must be like {"data-collections": ["public.orders"]}`)
	case d.OldCondition != "":
		// Passing over it, as Debezium does, would read the whole table.
		return s, errors.New(`additional-condition is now written "additional-conditions": [{"data-collection": "public.orders", "filter": "…"}]`)
	case slices.ContainsFunc(s.Conditions, func(c Condition) bool { return c.Collection == "" || strings.TrimSpace(c.Filter) == "" }):
		return s, errors.New("each of its additional-conditions needs a data-collection and a filter")
	}
	return s, nil
}

// record is the value of a record on the signal topic.
type record struct {
	ID   json.RawMessage `json:"id"`
	Type string          `json:"type"`
	Data json.RawMessage `json:"data"`
}

// ParseRecord reads the value of a record on the Kafka signal topic.
func ParseRecord(value []byte) (Signal, error) {
	if len(value) > 2*maxData {
		return Signal{}, fmt.Errorf("it has %d bytes, and may have %d", len(value), 2*maxData)
	}
	var r record
	if err := json.Unmarshal(bytes.TrimPrefix(value, bom), &r); err != nil {
		return Signal{}, fmt.Errorf(`it is not JSON like {"id": "1", "type": "execute-snapshot", "data": {…}}: %w`, err)
	}
	return Parse(unquoted(r.ID), r.Type, []byte(unquoted(r.Data)))
}

// unquoted returns the text in a JSON string, and any other value as it is written.
func unquoted(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

// Data returns the JSON for the third column of the signal table.
func (s Signal) Data() []byte {
	d := data{Collections: s.Collections, Conditions: s.Conditions, SurrogateKey: s.SurrogateKey, Message: s.Message}
	if s.Blocking {
		d.Kind = "blocking"
	}
	text, _ := json.Marshal(d) // Strings always encode.
	return text
}

// Record returns the value of a record for the signal topic.
func (s Signal) Record() []byte {
	id, _ := json.Marshal(s.ID) // Strings always encode.
	text, _ := json.Marshal(record{ID: id, Type: string(s.Type), Data: s.Data()})
	return text
}

package envelope

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// ControlTopic names the topic on which the connector with this topic.prefix, which is also every event's
// source.name, tells its consumers what the envelopes cannot. It is compacted and has one partition.
//
// A control record commits in the same Kafka transaction as the events it speaks of, or an earlier one.
func ControlTopic(prefix string) string { return "__walpost-control." + prefix }

// ControlFormat is the format of a [Control] record that every release can read.
const ControlFormat = 1

// latestControlFormat is the highest format that this package reads. [Control.Encode] says which records have it.
const latestControlFormat = 2

// Control is the value of a record on the control topic, in JSON. One of its pointers is set;
// a reader skips a record in which it knows none.
type Control struct {
	Format int     `json:"format"`
	Table  *Table  `json:"table,omitempty"`
	Floor  *Floor  `json:"floor,omitempty"`
	Canary *Canary `json:"canary,omitempty"`
	Server *Server `json:"server,omitempty"`
}

// Encode returns the value of the record, with the lowest format whose readers cannot get the record wrong. A reader of
// format 1 would write money of another locale as another amount, and take a truncate's deletes for the source's.
func (c Control) Encode() ([]byte, error) {
	c.Format = ControlFormat
	localMoney := func(column Column) bool {
		return column.MoneyDigits != nil && (*column.MoneyDigits != 2 || column.Type != "money")
	}
	if c.Floor != nil && c.Floor.Deletes ||
		c.Table != nil && slices.ContainsFunc(c.Table.Columns, localMoney) {
		c.Format = latestControlFormat
	}
	return json.Marshal(c)
}

// ParseControl reads the value of a record on the control topic. It refuses a format that is newer than this package.
func ParseControl(value []byte) (Control, error) {
	var c Control
	err := json.Unmarshal(value, &c)
	switch {
	case c.Format > latestControlFormat: // A newer format may not fit the fields, so this comes first.
		return Control{}, fmt.Errorf("a control record has format %d, and this release reads up to %d; upgrade it",
			c.Format, latestControlFormat)
	case err != nil:
		return Control{}, fmt.Errorf("a control record is damaged: %w", err)
	}
	return c, nil
}

// Server says which database a connector reads, so that a sink can refuse to write into its own source.
// A connector publishes it each time it becomes the leader, after all that the control topic had lost.
type Server struct {
	Connector string `json:"connector"`
	Prefix    string `json:"prefix"`
	// SystemID is empty if the server withholds its ID.
	SystemID string `json:"systemId"`
	Database string `json:"database"`
	// Slot is empty if no stream follows the snapshot.
	Slot string `json:"slot,omitempty"`
	// Started is when the server was started, which tells the server from a physical copy with the same SystemID.
	Started time.Time `json:"started"`
}

// Canary says that all of a connector's changes that were committed at the source before Time are in their topics.
// They lie below the ends that the partitions have once the canary has been read.
type Canary struct {
	Connector string `json:"connector"`
	// Time is by the connector's clock.
	Time time.Time `json:"time"`
	// Final says only that no more canaries follow: they were turned off, or the position was released or reset.
	Final bool `json:"final,omitempty"`
	// Version is at or above the version of every event that the connector had published.
	Version Version `json:"version,omitzero"`
}

// Table is the shape of a source table. An event has the shape with the greatest Since that is not above
// its own version; compaction keeps every shape.
type Table struct {
	Topic   string   `json:"topic"`
	Schema  string   `json:"schema"`
	Name    string   `json:"name"`
	Since   Version  `json:"since"`
	Columns []Column `json:"columns"`
	// Fieldless describes the columns that have no field in the envelope, and whose values are all in [HeaderExact].
	Fieldless []Column `json:"fieldless,omitempty"`
	// Key names the columns of the record key, in order. It is empty for a table without one.
	Key []string `json:"key,omitempty"`
	// Signal marks the connector's signal table, which is no part of the application's data.
	Signal bool `json:"signal,omitempty"`
}

// Column is a column that is in the row images, the key, or both.
type Column struct {
	// Name is the column's name in PostgreSQL.
	Name string `json:"name"`
	// Field is its name in the envelope, where name adjustment has made that differ.
	Field string `json:"field,omitempty"`
	// Type is its type as format_type prints it, such as "numeric(12,2)" or "timestamp(3) with time zone[]".
	// Domains are resolved to their base type, and the types of extensions are unqualified.
	Type string `json:"type"`
	// Enum is set if Type is an enum or an array of one; Type is then qualified by its schema.
	Enum    bool `json:"enum,omitempty"`
	NotNull bool `json:"notNull,omitempty"`
	// Bytes is the binary.handling.mode of a column whose bytes are sent as a string.
	Bytes string `json:"bytes,omitempty"`
	// Deterministic is set on a key column that has a collation. It is false if that holds different strings equal.
	Deterministic *bool `json:"deterministic,omitempty"`
	// Position is set for a fieldless column. It is the column's place among all that the table describes, from 1.
	Position int `json:"position,omitempty"`
	// MoneyDigits is set if the column holds money. It is the number of fraction digits of the source's lc_monetary.
	MoneyDigits *int `json:"moneyDigits,omitempty"`
	// Schema says how the envelope carries its values.
	Schema *Schema `json:"schema"`
}

// Floor says that a table's rows with a version below Version no longer exist, although no delete was sent
// for them. A consumer that has read each partition of Topic up to its end in Ends may remove those rows,
// and must refuse older events from then on.
type Floor struct {
	Topic   string     `json:"topic"`
	Schema  string     `json:"schema"`
	Name    string     `json:"name"`
	Version Version    `json:"version"`
	Cause   FloorCause `json:"cause"`
	// Ends holds an offset for each partition, by its number. The record before an end may be aborted
	// or a transaction marker.
	Ends []int64 `json:"ends"`
	// Deletes is set if deletes with [HeaderMissed] follow a truncate.
	Deletes bool `json:"deletes,omitempty"`
	// TopicID is Kafka's ID of Topic, in base64. Ends mean nothing in a topic that was made anew, which has another ID.
	TopicID string `json:"topicId,omitempty"`
	// Request is the ID of the request or signal that had the table read again, if there was one.
	Request string `json:"request,omitempty"`
}

// FloorCause is what made a table's older rows void.
type FloorCause string

// The causes of a [Floor].
const (
	FloorTruncate FloorCause = "truncate"
	FloorSnapshot FloorCause = "snapshot" // the whole table was read again
)

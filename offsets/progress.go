package offsets

import (
	"encoding/json"
	"net/url"

	"github.com/walpost/walpost/envelope"
)

// Table is what is remembered of one captured table.
type Table struct {
	Schema string `json:"schema"`
	Name   string `json:"name"`
	// OID is set once the table's existing rows are published, are on their way, or are not wanted.
	// Another table under the same name has another OID.
	OID uint32 `json:"oid,omitempty"`
	// Listing is the OID of the publication's entry for the table. One that was taken out and put back,
	// and so has missed changes, has another.
	Listing uint32 `json:"listing,omitempty"`
	// Shape is a fingerprint of the description that the control topic last got.
	Shape string `json:"shape,omitempty"`
	// Snapshots are the initial and blocking snapshots that are unfinished, oldest first.
	Snapshots []*Snapshot `json:"snapshots,omitempty"`
	// Backfills are the incremental snapshots that are running or waiting, oldest first.
	Backfills []*Backfill `json:"backfills,omitempty"`
	// Coverage is how the stream last covered the table. With a zero OID it marks a table that has missed changes.
	Coverage *Coverage `json:"coverage,omitempty"`
	// Definition is the table's keys and user-defined types as the stream last knew them. A backlog is decoded by the
	// definition, since the catalog may have changed. The connector's catalog package owns the format.
	Definition json.RawMessage `json:"definition,omitempty"`
	// Sweep is the unfinished search of the table's topic for stale keys, if there is one.
	Sweep *Sweep `json:"sweep,omitempty"`
	// Truncated is the version of the table's last truncate.
	Truncated *envelope.Version `json:"truncated,omitempty"`
	// Dropped is set for a partition that was dropped. Its topic is swept once the stream has reached this position.
	Dropped LSN `json:"dropped,omitempty"`
	// Parent is the OID of a dropped partition's parent, whose definition stands in for the partition's.
	Parent uint32 `json:"parent,omitempty"`
	// Hidden is set if a rule hides any of the table's columns. It outlasts the table's name.
	Hidden *Hidden `json:"hidden,omitempty"`
	// KeyForm is a fingerprint of how the table's record keys were last encoded.
	KeyForm string `json:"keyForm,omitempty"`
	// Rekeyed is set from a change of KeyForm until a new read of the table is scheduled.
	Rekeyed bool `json:"rekeyed,omitempty"`
	// Warnings are what `walpost status` says about the table, by subject.
	Warnings map[string]Warning `json:"warnings,omitempty"`
}

// Warning is something that the user should know about a table.
type Warning struct {
	// Text names the cause and the fix.
	Text string `json:"text"`
	// Problem is set if changes of the table do not arrive, which fails `walpost status`.
	Problem bool `json:"problem,omitempty"`
}

// empty reports whether there is nothing to remember.
func (t *Table) empty() bool {
	return t.OID == 0 && t.Shape == "" && len(t.Readings()) == 0 && len(t.Warnings) == 0 &&
		t.Coverage == nil && t.Sweep == nil && t.Dropped == 0 && t.Hidden == nil
}

// String returns schema.table, unquoted.
func (t *Table) String() string { return t.Schema + "." + t.Name }

// Readings returns what is common to each of the table's unfinished snapshots and backfills.
func (t *Table) Readings() []*Reading {
	var readings []*Reading
	for _, snapshot := range t.Snapshots {
		readings = append(readings, &snapshot.Reading)
	}
	for _, backfill := range t.Backfills {
		readings = append(readings, &backfill.Reading)
	}
	return readings
}

// Reading is what both kinds of snapshot remember.
type Reading struct {
	// Signal is the id of the signal that asked for it, if one did.
	Signal string `json:"signal,omitempty"`
	// Marred is set once another table of the same signal has failed.
	Marred bool `json:"marred,omitempty"`
	// Floor is set if the topic may hold rows that the table no longer does, so that a floor is due at the end.
	Floor bool `json:"floor,omitempty"`
	// Since is the version of the first rows, once there are any.
	Since *envelope.Version `json:"since,omitempty"`
	// Cut is where the table's topic ended when the read began. It is nil if the topic was empty, or needs no sweep.
	Cut *Cut `json:"cut,omitempty"`
	// Key names the columns and types that the stored keys are values of. If it changes they mean nothing.
	Key string `json:"key,omitempty"`
	// Rows is how many were published, and Total an estimate of how many there are.
	Rows  int64 `json:"rows,omitempty"`
	Total int64 `json:"total,omitempty"`
}

// Snapshot is an unfinished snapshot, during which the stream waits.
type Snapshot struct {
	Reading
	// Query is the SELECT that a signal gave.
	Query string `json:"query,omitempty"`
	// Left holds the ranges of the key that are unfinished, in order. Nil is the whole table.
	Left []Range `json:"left,omitempty"`
	// Losses counts the attempts in a row whose rows had to be read again, because a migration needed the table.
	Losses int `json:"losses,omitempty"`
	// Storage holds fingerprints of the table's files and of its columns when the last ranges were read.
	Storage [2]string `json:"storage,omitzero"`
}

// Range is the keys above After, up to and including Through. A nil end is open.
type Range struct {
	After   Key `json:"after,omitempty"`
	Through Key `json:"through,omitempty"`
}

// Backfill is an unfinished incremental snapshot.
type Backfill struct {
	Reading
	// Turn orders the backfills of all tables.
	Turn int64 `json:"turn"`
	// From is where the stream must be before the backfill begins. What lies before may be of an earlier table.
	From LSN `json:"from,omitempty"`
	// Filter is the condition that a signal gave, and Surrogate the column that it chose to go by.
	Filter    string `json:"filter,omitempty"`
	Surrogate string `json:"surrogate,omitempty"`
	// Left is what remains. Its upper end is nil until the first chunk has fixed it.
	Left Range `json:"left"`
}

// Key holds a value for each column of a key. Only the server compares keys.
type Key []KeyPart

// KeyPart is PostgreSQL's text for a value.
type KeyPart string

// MarshalText escapes the value, since JSON would spoil text that is not UTF-8.
func (p KeyPart) MarshalText() ([]byte, error) { return []byte(url.PathEscape(string(p))), nil }

// UnmarshalText undoes [KeyPart.MarshalText].
func (p *KeyPart) UnmarshalText(text []byte) error {
	value, err := url.PathUnescape(string(text))
	*p = KeyPart(value)
	return err
}

// Signals is what signals have changed, apart from the tables' own progress.
type Signals struct {
	// Paused holds back all backfills.
	Paused bool `json:"paused,omitempty"`
	// Next is the offset of the next record of the Kafka signal topic, once one has been acted on.
	Next int64 `json:"next,omitempty"`
	// Outcomes tell how the latest snapshots that signals asked for ended, oldest first.
	Outcomes []Outcome `json:"outcomes,omitempty"`
}

func (s *Signals) keepLatest(n int) { s.Outcomes = s.Outcomes[max(0, len(s.Outcomes)-n):] }

// Outcome is the end of one table's part in a signal.
type Outcome struct {
	Signal string `json:"signal"`
	Table  string `json:"table"`
	Rows   int64  `json:"rows"`
	// Failure says why the table was not done. It is empty if it was.
	Failure string `json:"failure,omitempty"`
}

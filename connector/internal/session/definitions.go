package session

import (
	"encoding/json"
	"time"

	"github.com/walpost/walpost/offsets"
)

// definitions is the refresh of stored definitions.
type definitions struct {
	// due has the tables that the present round has yet to read, and nextRound is when the next round begins.
	due       []*offsets.Table
	nextRound time.Time
	// read has definitions that are stored once the stream reaches readAt.
	read   []readDefinition
	readAt offsets.LSN
}

type readDefinition struct {
	table    *offsets.Table
	old, new json.RawMessage
}

package pgsink

import (
	"time"

	"github.com/walpost/walpost/envelope"
)

// pruned stands for the rows that have been pruned from a table's part of absent_rows.
type pruned struct {
	version envelope.Version
	// at is a time before which all of those deletes were committed at the source.
	at time.Time
	// reported is set once a refusal has been logged.
	reported bool
}

// absentReviews schedules the reviews of absent_rows. Its zero value is ready to use.
type absentReviews struct {
	pending           []*absentReview
	nextRound, nextGo time.Time
	nextPrune         map[int32]time.Time // by table
}

// absentReview is the review of one table. It waits until the sink has passed the ends that the topic had at a time.
type absentReview struct {
	table         int32
	topic, target string
	at            time.Time
	ends          []int64
	// after is the last key that was pruned.
	after *string
}

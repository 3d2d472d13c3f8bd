package offsets

import "github.com/walpost/walpost/envelope"

// Cut divides a table's topic in two. Every row that the table still has, or gets later, has a record after the cut.
// A key whose last record lies before the cut is therefore stale.
type Cut struct {
	Topic string `json:"topic"`
	// TopicID is Kafka's ID of Topic, in base64. Ends mean nothing in a topic that was made anew.
	TopicID string `json:"topicId,omitempty"`
	// Ends holds the first offset after the cut for each partition, by its number.
	Ends []int64 `json:"ends"`
}

// Sweep is an unfinished search of a table's topic for stale keys, each of which gets a delete and a tombstone.
type Sweep struct {
	Cut
	// Below is above the version of every stale record, and not above that of any row of the table.
	Below envelope.Version `json:"below"`
	// Cause is why the rows are gone.
	Cause envelope.Missed `json:"cause"`
	// Partition and Offset are where the search resumes.
	Partition int32 `json:"partition,omitempty"`
	Offset    int64 `json:"offset,omitempty"`
	// Deleted counts the stale keys so far.
	Deleted int64 `json:"deleted,omitempty"`
}

package envelope

// HeaderMissed is on a delete or a tombstone that is not in the source's log: the connector found a key in the topic
// that the table lacks. The header's value is a [Missed]. Such a delete belongs to no transaction, and its before
// image holds only the key.
const HeaderMissed = "__walpost.missed"

// Missed says why the connector deleted a key by itself.
type Missed string

// The values of [HeaderMissed].
const (
	// MissedSnapshot means that the table was read again whole, and no longer had the row.
	MissedSnapshot Missed = "snapshot"
	// MissedTruncate means that the table was truncated, or was a partition and was dropped.
	MissedTruncate Missed = "truncate"
	// MissedMoved means that the row's key now has other bytes or another partition. Only the old record is void.
	MissedMoved Missed = "moved"
)

// Missed returns the value of [HeaderMissed], which is empty for an event that the source logged.
func (e *Event) Missed() Missed {
	if e.Op != OpDelete {
		return ""
	}
	return Missed(e.Record.Header(HeaderMissed))
}

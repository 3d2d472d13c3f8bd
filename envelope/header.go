package envelope

// The Kafka headers that carry meaning beside the envelope.
const (
	// HeaderVersion is on a tombstone, and holds the [Version] of its delete as text. After compaction
	// the tombstone may be all that is left of that delete.
	HeaderVersion = "__walpost.version"
	// HeaderUnchanged is a JSON array of the columns whose place in the after image is held by a
	// placeholder: the update left their large values alone, so PostgreSQL did not log them.
	HeaderUnchanged = "__walpost.unchanged"
	// HeaderReselected is a JSON array of the columns whose values the connector read from the table
	// instead of sending placeholders. Such a value may be newer than its event, but is never older.
	HeaderReselected = "__walpost.reselected"
	// HeaderExact holds PostgreSQL's text for the values that their fields cannot hold, and for the columns that
	// have no field. It is a JSON object with the members key, before and after, each of which maps field names
	// to text or null: {"after":{"span":"P1M2D"}}. A record without such values has no such header.
	HeaderExact = "__walpost.exact"
	// HeaderBase is on a transaction's BEGIN and END if versions have a base, and holds that base in decimal.
	HeaderBase = "__walpost.base"
	// HeaderNewKey is on the delete and the tombstone with which a change of key begins.
	HeaderNewKey = "__debezium.newkey"
	// HeaderOldKey is on the create with which a change of key ends.
	HeaderOldKey = "__debezium.oldkey"
)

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
	// HeaderNewKey is on the delete and the tombstone with which a change of key begins.
	HeaderNewKey = "__debezium.newkey"
	// HeaderOldKey is on the create with which a change of key ends.
	HeaderOldKey = "__debezium.oldkey"
)

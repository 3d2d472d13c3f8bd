package pgsink

// keyEquality describes a key that the target may hold equal for records whose keys differ: a citext 'A' and 'a',
// or a configured key that leaves out part of the record key. Each such record key is a spelling of the target's key.
type keyEquality struct {
	// columns tell spellings apart. The key's own columns come first, and then the rest of the record key.
	columns []spellingColumn
	// scattered is set if the spellings of one key may be in different partitions.
	scattered bool
	// mayCoexist is set unless the source is known to allow only one live spelling of a key.
	mayCoexist bool
}

type spellingColumn struct {
	planColumn
	target *relationColumn
	// canonical is a format for an SQL expression. Values of one record key give the same text in that expression.
	canonical string
}

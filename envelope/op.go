package envelope

// Op is what happened to a row. Its value is the letter in the envelope's op field.
type Op byte

// The operations, under Debezium's letters.
const (
	OpRead     Op = 'r' // a row that a snapshot read
	OpCreate   Op = 'c'
	OpUpdate   Op = 'u'
	OpDelete   Op = 'd'
	OpTruncate Op = 't'
	OpMessage  Op = 'm' // a logical decoding message
)

// String returns the operation's letter.
func (op Op) String() string { return string(rune(op)) }

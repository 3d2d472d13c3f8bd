package envelope

// Datum is a value on its way into a record, in no format yet. Its [Schema] says which member holds it.
// It owns no memory, so that one can be made for each column of each row without allocating.
type Datum struct {
	Null bool
	// Int holds the integer types, and a boolean as 0 or 1.
	Int int64
	// Float holds both floating-point types.
	Float float64
	// Bytes holds a string or bytes. A decimal is its unscaled value, big-endian in two's complement.
	Bytes []byte
	// Items holds an array's elements, a struct's fields in order, or a map's keys and values in turn.
	Items []Datum
}

// Encoder appends a datum in one format. The datum must fit the schema that the encoder was made from.
type Encoder func(dst []byte, d Datum) []byte

package tree

import "github.com/walpost/walpost/envelope"

var null = envelope.Datum{Null: true}

// MayBeNull reports whether it takes a record to tell if the node is null. Otherwise Constant tells.
func (n Node) MayBeNull() bool {
	return !n.Constant.Null && (n.Present != nil || n.Write != nil && n.Schema.Optional && !n.notNull)
}

// Given returns the node for the records in which it is known to be null, or known not to be. Its schema stays.
func (n Node) Given(isNull bool) Node {
	if isNull {
		n = n.Open()
		n.Write, n.Stamp, n.Constant = nil, nil, null
	}
	n.Present, n.notNull = nil, !isNull
	return n
}

// Reader returns a function that gives the node's datum, which lasts until another leaf is read or written.
// Of a group it tells only whether it is null.
func (n Node) Reader() func() (envelope.Datum, error) {
	present, write, constant := n.Present, n.Write, n.Constant
	var written envelope.Datum
	keep := func(dst []byte, d envelope.Datum) []byte {
		written = d
		return dst
	}
	return func() (d envelope.Datum, err error) {
		switch {
		case present != nil && !present():
			return null, nil
		case write == nil:
			return constant, nil
		}
		_, err = write(nil, keep)
		d, written.Bytes, written.Items = written, nil, nil // or an idle table would hold on to the buffer of its last row
		return d, err
	}
}

// Map returns a leaf of another schema, whose datum is made of n's. Null stays null.
func (n Node) Map(schema envelope.Schema, change func(envelope.Datum) (envelope.Datum, error)) Node {
	mapped := Node{Name: n.Name, Schema: schema, Present: n.Present, altered: true, notNull: !n.MayBeNull()}
	if n.Constant.Null {
		return mapped.Given(true)
	}
	n.Present = nil
	read := n.Reader()
	mapped.Write = func(dst []byte, encode envelope.Encoder) ([]byte, error) {
		d, err := read()
		if err == nil && !d.Null {
			d, err = change(d)
		}
		if err != nil {
			return dst, err
		}
		return encode(dst, d), nil
	}
	return mapped
}

// OrDefault has the default, if there is one, stand in for null.
func (n Node) OrDefault() Node {
	if n.Default == nil || !n.MayBeNull() && !n.Constant.Null {
		return n
	}
	read, standIn := n.Reader(), n.Default
	n.Present, n.Constant, n.notNull = nil, envelope.Datum{}, true
	n.Write = func(dst []byte, encode envelope.Encoder) ([]byte, error) {
		d, err := read()
		if err != nil {
			return dst, err
		} else if d.Null {
			d = *standIn
		}
		return encode(dst, d), nil
	}
	return n
}

// Within returns a field for use outside its struct: it is null whenever that is.
func (n Node) Within(parent Node) Node {
	own, outer := n.Present, parent.Present
	switch {
	case parent.Constant.Null:
		return n.Given(true)
	case outer == nil || n.Constant.Null:
	case own == nil:
		n.Present = outer
	default:
		n.Present = func() bool { return outer() && own() }
	}
	return n
}

// Open makes a group of a leaf that is a struct, such as a point. It returns any other node as it is.
func (n Node) Open() Node {
	if n.Schema.Type != envelope.Struct || n.Write == nil {
		return n
	}
	read := n.Reader()
	group := Node{Name: n.Name, Schema: n.Schema, altered: true}
	group.Schema.Fields = nil
	if n.MayBeNull() {
		group.Present = func() bool {
			d, err := read()
			return err != nil || !d.Null // The first field to be written returns the error.
		}
	}
	for i, field := range n.Schema.Fields {
		group.Fields = append(group.Fields, Node{Name: field.Name, Schema: *field.Schema, Write: func(dst []byte, encode envelope.Encoder) ([]byte, error) {
			d, err := read()
			if err != nil {
				return dst, err
			}
			return encode(dst, d.Items[i]), nil
		}})
	}
	return group
}

// Each returns the tree with every node replaced by what change makes of it, fields first.
func (n Node) Each(change func(Node) Node) Node {
	fields := make([]Node, len(n.Fields))
	for i, field := range n.Fields {
		fields[i] = field.Each(change)
	}
	n.Fields = fields
	return change(n)
}

package main

import (
	"math/rand/v2"
	"strconv"
	"sync"
)

// extraColumns makes the rows wider. Nil is none.
type extraColumns struct {
	types []string
	// value returns an int32 for an integer, and for a text a string that JSON need not escape.
	value func(c change, column int) any
}

var manyColumns = &extraColumns{
	types: func() (types []string) {
		for range 95 {
			types = append(types, "integer", "text")
		}
		return types
	}(),
	value: func(c change, column int) any {
		n := int32((c.id*7919 + int64(column)*104729) % 100_000)
		if column%2 == 0 {
			return n
		}
		return channels[n%4] + " " + strconv.Itoa(int(n))
	},
}

const longTextBytes = 100_000

// longText is new in every revision, so that an update logs it too.
var longText = &extraColumns{
	types: []string{"text"},
	value: func(c change, _ int) any {
		text := prose()
		return text[(c.id*104729+int64(c.revision)*7919)%int64(len(text)-longTextBytes):][:longTextBytes]
	},
}

// prose is made-up words, of which a few are frequent. It compresses about as well as English.
var prose = sync.OnceValue(func() string {
	random := rand.New(rand.NewPCG(3, 4))
	frequent := rand.NewZipf(random, 1.2, 2, 20_000)
	var text []byte
	for len(text) < 40*longTextBytes {
		word := rand.NewPCG(frequent.Uint64(), 5)
		for range 2 + word.Uint64()%8 {
			text = append(text, 'a'+byte(word.Uint64()%26))
		}
		text = append(text, ' ')
	}
	return string(text)
})

func (e *extraColumns) columnTypes() []string {
	if e == nil {
		return nil
	}
	return e.types
}

// row returns what a change leaves in its table.
func (e *extraColumns) row(c change) order {
	o := orderAt(c.id, c.revision)
	for column := range e.columnTypes() {
		o.extra = append(o.extra, e.value(c, column))
	}
	return o
}

package convert

import (
	"slices"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/walpost/walpost/envelope"
)

// SortLikeJava puts a map's keys and values, which stand in turn, in the order of a Java HashMap into which they were
// put one by one. Keys are strings or small integers.
func SortLikeJava(s *Scratch, pairs []envelope.Datum) { s.sortByBucket(pairs, 16) }

// sortByBucket is for a map that starts with the given number of buckets, a power of two.
func (s *Scratch) sortByBucket(pairs []datum, buckets uint32) {
	for len(pairs)/2 > int(buckets*3/4) {
		buckets *= 2
	}
	order := s.limbs[:0]
	for i := 0; i < len(pairs); i += 2 {
		hash := javaHash(pairs[i])
		order = append(order, uint64((hash^hash>>16)%buckets)<<32|uint64(i))
	}
	slices.Sort(order)
	s.limbs = order
	unsorted := s.group(pairs...).Items
	for i, entry := range order {
		copy(pairs[2*i:2*i+2], unsorted[uint32(entry):])
	}
}

func javaHash(key datum) uint32 {
	hash := uint32(key.Int)
	for text := key.Bytes; len(text) > 0; {
		r, size := utf8.DecodeRune(text)
		if text = text[size:]; size == utf8.UTFMax {
			var high rune
			high, r = utf16.EncodeRune(r)
			hash = 31*hash + uint32(high)
		}
		hash = 31*hash + uint32(r)
	}
	return hash
}

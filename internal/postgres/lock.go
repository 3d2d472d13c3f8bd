package postgres

import "hash/fnv"

// SlotLock is the key of the advisory lock that the leader among a slot's connectors holds.
// Every release must derive the same one, or two of them could lead at once.
func SlotLock(slot string) int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte("walpost slot " + slot)) // Writing to a hash cannot fail.
	return int64(hash.Sum64() >> 1)
}

package postgres

import (
	"hash/fnv"
)

// LockKey is the key of one of walpost's advisory locks. Every release must derive the same one.
func LockKey(name string) int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte("walpost " + name)) // Writing to a hash cannot fail.
	return int64(hash.Sum64() >> 1)
}

// SlotLock is the key of the lock that the leader among a slot's connectors holds.
func SlotLock(slot string) int64 { return LockKey("slot " + slot) }

// SinkLock is the key of the lock that a sink's batches hold shared, and whoever must keep them out holds alone.
func SinkLock(bookkeeping, sink string) int64 {
	return LockKey(Identifier(bookkeeping) + " " + sink)
}

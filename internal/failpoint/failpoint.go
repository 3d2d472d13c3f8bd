// Package failpoint names the places at which a crash is most likely to do harm, so that a test can stop the process
// exactly there. Without the build tag "failpoints" it compiles to nothing.
//
// With the tag, a test arms a point by creating a file of the point's name in the folder that [Env] names. The first
// goroutine to reach the point renames the file to NAME.PID, and waits for as long as that exists. Meanwhile the test
// kills or freezes the process.
package failpoint

// Env is the environment variable that names the folder.
const Env = "WALPOST_FAILPOINTS"

// Point is a place in the code. docs/guarantees.md says why a crash at each is safe.
type Point string

// The connector's points.
const (
	LockTaken        Point = "lock-taken"        // the earlier producer is not yet fenced
	OffsetRead       Point = "offset-read"       // the stream has not begun
	SlotCreated      Point = "slot-created"      // no offset speaks of it yet
	TransactionBegun Point = "transaction-begun" // Kafka has none of its records
	RecordsWritten   Point = "records-written"   // neither the floors nor the commit have followed
	Committed        Point = "committed"         // the slot is not yet confirmed
	PartCommitted    Point = "part-committed"    // Kafka has the first changes of a source transaction
	SnapshotImported Point = "snapshot-imported" // no table has been read under it
	RangeCopied      Point = "range-copied"      // the snapshot's progress does not say so yet
	ChunkRead        Point = "chunk-read"        // a backfill's window is open
	ChunkPublished   Point = "chunk-published"   // its rows are in a batch that is not committed
)

// The sink's points.
const (
	PartitionClaimed Point = "partition-claimed" // it is not yet read
	PositionsMoved   Point = "positions-moved"   // in an open transaction that has none of the rows
	RowsPrepared     Point = "rows-prepared"     // the versions are read, and the commit is not sent
	RowsCommitted    Point = "rows-committed"    // the consumer group has not been told
	FloorDue         Point = "floor-due"         // the rows below it are still there
)

//go:build chaos

package chaos

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walpost/walpost/internal/failpoint"
)

func (v *service) connectorFaults() []fault {
	reconnect := func() { v.leader.Load().postgres.Cut() }
	signal := func(kind string) func() {
		return v.provocation(func(conn *pgx.Conn) error { return execute(v.ctx, conn, snapshotSignal(kind)) })
	}
	terminate := func(which string) func(*rand.Rand) {
		return func(random *rand.Rand) {
			v.await("a backend to kill", func() bool {
				_, err := v.db.number(v.ctx, "SELECT pg_terminate_backend(pid)::int FROM (SELECT pid FROM pg_stat_activity WHERE "+which+
					" ORDER BY hashint8(pid + $1::int8) LIMIT 1) a", random.Int32())
				return err == nil
			})
		}
	}
	return slices.Concat(v.commonFaults(),
		v.pointFaults(failpoint.LockTaken, reconnect),
		v.pointFaults(failpoint.OffsetRead, reconnect),
		v.pointFaults(failpoint.TransactionBegun, nil),
		v.pointFaults(failpoint.Committed, nil),
		v.pointFaults(failpoint.PartCommitted, v.provocation(func(conn *pgx.Conn) error { return v.load(v.ctx, conn, 1200) })),
		v.pointFaults(failpoint.SnapshotImported, signal("blocking")),
		v.pointFaults(failpoint.RangeCopied, signal("blocking")),
		v.pointFaults(failpoint.ChunkRead, signal("incremental")),
		v.pointFaults(failpoint.ChunkPublished, signal("incremental")),
		[]fault{
			{"walsender killed", terminate("pid IN (SELECT active_pid FROM pg_replication_slots)")},
			{"another backend killed", terminate("application_name LIKE 'walpost%' AND backend_type = 'client backend'")},
			{"freeze until the server gives up", func(*rand.Rand) {
				defer v.leader.Load().suspend()()
				v.awaitProgress()
			}},
			{"link to PostgreSQL black-holed until the server gives up", func(*rand.Rand) {
				link := v.leader.Load().postgres
				link.Blackhole()
				defer link.Restore()
				v.awaitProgress()
			}},
		})
}

func (v *service) sinkFaults() []fault {
	truncate := v.provocation(func(conn *pgx.Conn) error { return v.truncate(v.ctx, conn) })
	faults := slices.Concat(v.commonFaults(),
		v.pointFaults(failpoint.PartitionClaimed, func() { v.copies[0].postgres.Cut(); v.copies[1].postgres.Cut() }),
		v.pointFaults(failpoint.PositionsMoved, nil),
		v.pointFaults(failpoint.RowsPrepared, nil),
		v.pointFaults(failpoint.RowsCommitted, nil),
		v.pointFaults(failpoint.FloorDue, truncate))
	if v.name == whole {
		return faults
	}
	setBack := func(table string, records int) {
		v.await("the positions", func() bool {
			return v.db.exec(v.ctx, "UPDATE walpost.positions SET next_offset = greatest(0, next_offset - $1) WHERE topic = $2", records, v.rig.Topic(table)) == nil
		})
		// A copy that runs would notice only at the partition's next record.
		v.copies[0].restart()
		v.copies[1].restart()
	}
	return append(faults,
		fault{"positions set back", func(random *rand.Rand) { setBack("accounts", random.IntN(5000)) }},
		fault{"positions set back past a truncate", func(*rand.Rand) {
			truncate()
			v.awaitProgress()
			setBack("bulk", 500)
		}})
}

// provocation returns a function that writes to the source, or fails to. It is called until it has had its effect.
func (v *service) provocation(write func(*pgx.Conn) error) func() {
	return func() {
		v.await("the source", func() bool { return v.source.with(v.ctx, write) == nil })
	}
}

// victim is the connector's leader, or either copy of a sink.
func (v *service) victim(random *rand.Rand) *instance {
	if v == v.connectors {
		return v.leader.Load()
	}
	return v.copies[random.IntN(len(v.copies))]
}

// commonFaults may strike at any moment.
func (v *service) commonFaults() []fault {
	return []fault{
		{"kill", func(random *rand.Rand) { v.victim(random).crash() }},
		{"kill both copies", func(*rand.Rand) { v.copies[0].crash(); v.copies[1].crash() }},
		{"SIGTERM", func(random *rand.Rand) { v.victim(random).restart() }},
		{"short freeze", func(random *rand.Rand) {
			defer v.victim(random).suspend()()
			v.sleep(between(random, 0, time.Second))
		}},
	}
}

// pointFaults kill a copy at a point, or freeze it there until the other has taken over all its work.
func (v *service) pointFaults(point failpoint.Point, provoke func()) []fault {
	stop := func(random *rand.Rand) *instance {
		v.arm(point)
		c := v.awaitHeld(point, provoke)
		dwell(random)
		return c
	}
	return []fault{
		{"kill at " + string(point), func(random *rand.Rand) { stop(random).crash() }},
		{"freeze at " + string(point), func(random *rand.Rand) {
			c := stop(random)
			defer c.suspend()()
			if v == v.connectors {
				c.postgres.Strand() // as the server would do after its timeout
			}
			v.awaitProgress()
		}},
	}
}

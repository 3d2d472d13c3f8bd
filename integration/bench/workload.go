package main

import (
	"math/rand/v2"
	"strconv"

	"github.com/walpost/walpost/envelope"
)

// The mix of one transaction.
const (
	insertsEach, updatesEach, deletesEach = 60, 30, 10

	changesEach = insertsEach + updatesEach + deletesEach
)

// change is one event that a subject must deliver.
type change struct {
	id       int64
	revision int32
	op       envelope.Op
}

// workload is a backlog of mixed changes.
type workload struct {
	changes int
	each    int // transaction: changesEach or 1
	tables  int
	extra   *extraColumns
}

func baseCase(size int) workload { return workload{changes: size, each: changesEach, tables: 1} }
func oneRow(size int) workload   { return workload{changes: size / 5, each: 1, tables: 1} }

// rounds is how many times each table gets the mix.
func (w workload) rounds() int { return max(1, w.changes/changesEach/w.tables) }

// tableOf returns the number of the table that has a row. Each has a range of ids.
func (w workload) tableOf(id int64) int { return min(int(id-1)/(w.rounds()*insertsEach), w.tables-1) }

func tableName(number int) string {
	if number == 0 {
		return "orders"
	}
	return "orders_" + strconv.Itoa(number)
}

// list returns the changes. The tables take turns.
func (w workload) list() []change {
	one := mixedChanges(w.rounds() * changesEach)
	changes := make([]change, 0, w.tables*len(one))
	for start := 0; start < len(one); start += changesEach {
		for table := range w.tables {
			for _, c := range one[start:][:changesEach] {
				c.id += int64(table * w.rounds() * insertsEach)
				changes = append(changes, c)
			}
		}
	}
	return changes
}

// mixedChanges returns n changes, in whole transactions. Updates and deletes fall on any row that exists by then, so
// a sink gains little by merging the changes of one key.
func mixedChanges(n int) []change {
	random := rand.New(rand.NewPCG(1, 2))
	changes := make([]change, 0, n)
	var live []change
	var lastID int64
	for len(changes) < n {
		for range insertsEach {
			lastID++
			live = append(live, change{id: lastID, op: envelope.OpCreate})
		}
		changes = append(changes, live[len(live)-insertsEach:]...)
		// Each row that is picked moves to the end, out of reach of the next pick.
		for picked := range updatesEach + deletesEach {
			i, end := random.IntN(len(live)-picked), len(live)-picked-1
			live[i], live[end] = live[end], live[i]
		}
		for i := len(live) - updatesEach - deletesEach; i < len(live); i++ {
			if i < len(live)-deletesEach {
				live[i].op, live[i].revision = envelope.OpUpdate, live[i].revision+1
			} else {
				live[i].op = envelope.OpDelete
			}
			changes = append(changes, live[i])
		}
		live = live[:len(live)-deletesEach]
	}
	return changes
}

// newRows returns a change of one kind for each of n rows.
func newRows(n int, op envelope.Op) []change {
	changes := make([]change, n)
	for i := range changes {
		changes[i] = change{id: int64(i + 1), op: op}
	}
	return changes
}

// recordCount counts the tombstone after each delete too.
func recordCount(changes []change) int64 {
	n := int64(len(changes))
	for _, c := range changes {
		if c.op == envelope.OpDelete {
			n++
		}
	}
	return n
}

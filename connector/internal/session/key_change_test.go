package session

import (
	"testing"

	"github.com/walpost/walpost/connector/internal/catalog"
	"github.com/walpost/walpost/connector/internal/wal"
)

func TestAChangeOfKeyIsPlacedByTransactionAndRelationMessage(t *testing.T) {
	const by, until = 1<<32 - 2, 1000
	narrowed, widened := catalog.KeyChange{By: by, Narrowed: true}, catalog.KeyChange{By: by}
	ahead, dropped := catalog.KeyChange{By: by, Ahead: true}, catalog.KeyChange{}
	type tx = wal.Transaction
	for name, test := range map[string]struct {
		change           catalog.KeyChange
		transaction      wal.Transaction
		described, again bool
		want             keyPhase
	}{
		"an earlier transaction":              {widened, tx{XID: by - 1}, true, true, formerKey},
		"a later one, past the wraparound":    {widened, tx{XID: 3}, true, false, currentKey},
		"a later one without a message":       {narrowed, tx{XID: 3}, false, false, uncertainKey},
		"a commit after the change was seen":  {widened, tx{XID: by - 1, Commit: until}, false, false, currentKey},
		"the migration, before its message":   {widened, tx{XID: by}, false, true, formerKey},
		"the migration, after its message":    {narrowed, tx{XID: by}, true, true, uncertainKey},
		"a narrowing migration, first seen":   {narrowed, tx{XID: by}, true, false, formerKey},
		"a widening migration, first seen":    {widened, tx{XID: by}, true, false, uncertainKey},
		"a message without the new column":    {ahead, tx{XID: 3}, true, true, formerKey},
		"a dropped key, at the first message": {dropped, tx{XID: 3}, true, false, formerKey},
		"a dropped key, at the next":          {dropped, tx{XID: 3}, true, true, currentKey},
	} {
		key := keyState{change: &test.change, phase: formerKey, until: until, again: test.again}
		if got := key.phaseIn(&test.transaction, test.described); got != test.want {
			t.Errorf("%s: got phase %d, want %d", name, got, test.want)
		}
	}
}

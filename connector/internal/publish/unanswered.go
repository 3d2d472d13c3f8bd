package publish

import (
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// unanswered counts the requests to end a transaction that went out and got no answer.
//
// The client sends such a request again by itself. Under transaction.version 1 nothing in it says which transaction
// it is for, so a first copy that was only delayed would commit whatever part of the next one it finds.
// Only a new producer epoch makes that copy harmless.
type unanswered struct{ atomic.Int64 }

// OnBrokerWrite implements [kgo.HookBrokerWrite].
func (u *unanswered) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, written int, _, _ time.Duration, _ error) {
	if key == kmsg.EndTxn.Int16() && written > 0 {
		u.Add(1)
	}
}

// OnBrokerRead implements [kgo.HookBrokerRead].
func (u *unanswered) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	if key == kmsg.EndTxn.Int16() && err == nil {
		u.Add(-1)
	}
}

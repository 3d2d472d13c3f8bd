//go:build chaos

package chaos

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/failpoint"
)

// commitFaults are those whose outcome depends on Kafka's transaction.version.
func (v *service) commitFaults() []fault {
	return append(v.pointFaults(failpoint.RecordsWritten, nil),
		fault{"EndTxn dropped", func(*rand.Rand) { v.catchEndTxn(func(stack.KafkaRequest) {}) }},
		fault{"EndTxn applied and its reply lost", func(*rand.Rand) { v.catchEndTxn(deliver) }},
		fault{"EndTxn applied and its sender killed", func(*rand.Rand) {
			v.catchEndTxn(func(request stack.KafkaRequest) { deliver(request); v.leader.Load().crash() })
		}},
		fault{"EndTxn delayed into the next transaction", func(*rand.Rand) {
			v.deliverMidTransaction(v.catchEndTxn(func(stack.KafkaRequest) {}))
		}},
		fault{"EndTxn delayed into a successor's transaction", func(*rand.Rand) {
			v.deliverMidTransaction(v.catchEndTxn(func(stack.KafkaRequest) { v.leader.Load().crash() }))
		}})
}

// catchEndTxn takes the next EndTxn off the wire, calls meanwhile while its sender waits, and then closes its connection.
func (v *service) catchEndTxn(meanwhile func(stack.KafkaRequest)) stack.KafkaRequest {
	var caught atomic.Pointer[stack.KafkaRequest]
	done := make(chan struct{})
	defer close(done)
	v.trap.Store(new(func(request stack.KafkaRequest) bool {
		if request.Key != kmsg.EndTxn || !caught.CompareAndSwap(nil, &request) {
			return true
		}
		<-done
		return false
	}))
	defer v.trap.Store(nil)
	v.await("an EndTxn", func() bool { return caught.Load() != nil })
	meanwhile(*caught.Load())
	return *caught.Load()
}

// deliverMidTransaction has a stale EndTxn arrive when one broker has its records of a later transaction and
// the others have not. Under transaction.version 1 the two transactions have the same epoch, unless the producer has
// seen to it that they do not, and the stale request then commits half of the later one.
func (v *service) deliverMidTransaction(stale stack.KafkaRequest) {
	var first atomic.Pointer[stack.KafkaRequest]
	done := make(chan struct{})
	defer close(done)
	v.trap.Store(new(func(request stack.KafkaRequest) bool {
		if request.Key != kmsg.Produce {
			return true
		}
		first.CompareAndSwap(nil, &request)
		<-done
		return false
	}))
	defer v.trap.Store(nil)
	v.await("another transaction", func() bool { return first.Load() != nil })
	deliver(*first.Load())
	deliver(stale)
	v.leader.Load().crash() // before it can send the rest
}

// deliver ignores an error, which means that another fault has got there first. The request is then simply lost.
func deliver(request stack.KafkaRequest) { _ = request.Deliver() }

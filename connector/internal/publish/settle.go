package publish

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// usualSettling is about how long a nearby, idle cluster takes to write the markers of a commit.
const usualSettling = 4 * time.Millisecond

// settle waits until the last commit has its markers. The coordinator answers a commit before it writes those,
// and a broker puts off a transaction that begins in between by 20 ms at a time.
func (p *Publisher) settle(ctx context.Context) {
	const firstPause, lastPause, patience = time.Millisecond, 8 * time.Millisecond, 2 * time.Second
	if time.Now().Before(p.askAgain) {
		time.Sleep(usualSettling)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request := kmsg.NewPtrDescribeTransactionsRequest()
	request.TransactionalIDs = []string{p.id}
	for pause := firstPause; pause <= lastPause; pause += firstPause {
		time.Sleep(pause)
		response, err := request.RequestWith(ctx, p.client)
		if err != nil || len(response.TransactionStates) != 1 || response.TransactionStates[0].ErrorCode != 0 {
			p.askAgain = time.Now().Add(time.Minute) // A broker before Kafka 3.0 cannot be asked. Any other fault shows in the next commit.
			return
		}
		if response.TransactionStates[0].State != "PrepareCommit" {
			return
		}
	}
}

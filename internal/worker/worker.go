// Package worker runs many connectors and sinks in one process, behind Kafka Connect's REST API.
//
// Workers share nothing but one compacted topic. A request stores a wish there, and every worker then runs its own copy of
// each connector that is wanted: the slot's lock picks the leader among a source's copies, and the consumer group shares
// out a sink's partitions. Each worker also reports there how its copies are doing, so that any can tell the status of all.
package worker

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/monitor"
)

type worker struct {
	cfg     *config.Worker
	log     *slog.Logger
	version string
	// process names this run of the worker in the topic, and address names it to people.
	process, address string
	cluster          string

	store    *store
	restorer restorer
	copies   *copies
	// trouble is why the worker last failed to write to its topic and read that back, or nil if it has since succeeded.
	trouble atomic.Pointer[error]
	// checking limits how many configurations are checked against their servers at once.
	checking chan struct{}
}

// Run serves the API and runs the connectors until ctx ends.
func Run(ctx context.Context, cfg *config.Worker, tasks *monitor.Monitor, log *slog.Logger) error {
	const checksAtOnce = 4
	sockets, err := listen(cfg.Listeners)
	if err != nil {
		return err
	}
	defer sockets.close()
	w := &worker{
		cfg: cfg, log: log, version: tasks.Version(), process: rand.Text(), address: sockets.advertised(cfg),
		copies: newCopies(cfg, tasks, log), checking: make(chan struct{}, checksAtOnce),
	}
	if w.store, err = openStore(ctx, cfg, log); err != nil {
		return err
	}
	defer w.store.client.Close()

	// The topic is followed, and told of the copies, for as long as any of them runs.
	following, stopFollowing := context.WithCancel(context.WithoutCancel(ctx))
	var follower sync.WaitGroup
	defer follower.Wait()
	defer stopFollowing()
	follower.Go(func() { w.store.follow(following) })
	if err := w.join(ctx); err != nil {
		return err
	}
	routes := w.routes(tasks)

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	announcing, stopAnnouncing := context.WithCancel(following)
	var running sync.WaitGroup
	running.Go(func() { returnMemory(ctx) })
	running.Go(func() { w.announce(announcing) })
	running.Go(func() {
		defer stopAnnouncing()
		w.copies.run(ctx, w.store)
	})
	err = sockets.serve(ctx, cfg, routes, log)
	stop()
	running.Wait()
	w.leave(following)
	return err
}

// returnMemory gives the system back what a busy spell has left. Quiet connectors make so little garbage
// that the collector would not come round to their pooled buffers for many minutes.
func returnMemory(ctx context.Context) {
	const every = 20 * time.Second
	for tick := time.Tick(every); ; {
		select {
		case <-tick:
			// A pool is emptied by two collections with no use between, and even a quiet connector polls Kafka.
			runtime.GC()
			debug.FreeOSMemory()
		case <-ctx.Done():
			return
		}
	}
}

// join returns once the worker has read all that was in the topic.
func (w *worker) join(ctx context.Context) error {
	const patience = 4 * storeTimeout // for the transaction of a worker that died to time out
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	metadata, err := kadm.NewClient(w.store.client).BrokerMetadata(ctx)
	if err != nil {
		return fmt.Errorf("asking Kafka for its cluster id: %w", err)
	}
	w.cluster = metadata.Cluster
	if err := w.store.tell(ctx, w.pulse()); err != nil {
		return err
	}
	w.restorer = restorer{store: w.store}
	return w.restorer.run(ctx) // The first run learns the topic's ID.
}

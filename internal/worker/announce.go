package worker

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/kafka"
)

const (
	announceEvery = 250 * time.Millisecond
	pulseEvery    = 2 * time.Second
	// silence is how long a worker may go unheard before its reports count no more.
	silence = 10 * time.Second
	// forgotten is the silence after which its records are removed. If it does come back, it writes them again.
	forgotten = 10 * time.Minute
)

func (w *worker) pulse() *kgo.Record {
	return encode(key{Kind: pulseKind, Process: w.process}, &value{Pulse: &pulse{Address: w.address}})
}

// announce keeps the topic true to this worker's copies until ctx ends.
func (w *worker) announce(ctx context.Context) {
	for {
		pause := announceEvery
		if w.trouble.Load() != nil { // All is news to a view that stands still.
			pause = pulseEvery
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		records := w.news(time.Now())
		if len(records) == 0 {
			continue
		}
		telling, cancel := context.WithTimeout(ctx, silence)
		err := w.restorer.run(telling)
		if err == nil {
			err = w.store.tell(telling, records...)
		}
		err = kafka.WithGrant(err)
		cancel()
		switch {
		case ctx.Err() != nil:
		case err != nil && w.trouble.Swap(&err) == nil:
			w.log.Error("out of touch with the workers' topic; connectors go on as they are, but cannot be changed here", "error", err)
		case err == nil && w.trouble.Swap(nil) != nil:
			w.log.Info("in touch with the workers' topic again")
		}
	}
}

// news returns the records that the topic lacks, and tombstones for those that are of no more use.
func (w *worker) news(now time.Time) []*kgo.Record {
	var records []*kgo.Record
	reports, topics := w.copies.reports(), w.copies.topics()
	w.store.read(func(v *view) {
		if now.Sub(v.pulses[w.process].heard) >= pulseEvery {
			records = append(records, w.pulse())
		}
		for name, r := range reports {
			if k := (key{Kind: reportKind, Connector: name, Process: w.process}); v.reports[k] != r {
				records = append(records, encode(k, &value{Report: &r}))
			}
		}
		for _, k := range topics {
			if !v.topics[k] && v.tracks(k) {
				records = append(records, encode(k, &value{}))
			}
		}
		for _, k := range v.leftovers(w.process, reports, now) {
			records = append(records, encode(k, nil))
		}
	})
	return records
}

// tracks reports whether a topic's record belongs to its connector's present list.
func (v *view) tracks(topic key) bool {
	wanted := v.wishes[topic.Connector]
	return wanted != nil && wanted.Tracking == topic.Tracking
}

// leftovers returns the keys that the process self, whose copies have the given reports, may remove.
func (v *view) leftovers(self string, reports map[string]report, now time.Time) []key {
	// To a worker that is cut off, all others seem silent.
	gone := func(process string) bool {
		return process != self && now.Sub(v.pulses[process].heard) > forgotten && now.Sub(v.pulses[self].heard) < silence
	}
	var keys []key
	for k := range v.reports {
		if _, runs := reports[k.Connector]; gone(k.Process) || (k.Process == self && !runs) {
			keys = append(keys, k)
		}
	}
	for process := range v.pulses {
		if gone(process) {
			keys = append(keys, key{Kind: pulseKind, Process: process})
		}
	}
	for k := range v.topics {
		if !v.tracks(k) {
			keys = append(keys, k)
		}
	}
	return keys
}

// leave removes this worker's records, so that the others need not wait for its silence.
func (w *worker) leave(ctx context.Context) {
	const patience = 3 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	records := []*kgo.Record{encode(key{Kind: pulseKind, Process: w.process}, nil)}
	w.store.read(func(v *view) {
		for _, k := range v.leftovers(w.process, nil, time.Now()) {
			records = append(records, encode(k, nil))
		}
	})
	if err := w.store.tell(ctx, records...); err != nil {
		w.log.Warn("cannot tell the other workers that this one has stopped", "error", err)
	}
}

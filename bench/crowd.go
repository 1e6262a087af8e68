package main

import (
	"context"
	"errors"
	"runtime"
	"time"
)

// crowdCost is what 100 idle consumers in one application cost.
type crowdCost struct{ startMillis, stopMillis, memoryKiB float64 }

// crowd times the start until each queue's one waiting message has been handled.
// The queues exist already, as they do on every start but the first.
func crowd(name string, read reader, pick func(crowdCost) float64) contender {
	const consumers = 100
	return contender{name, func(ctx context.Context, l *lab) (float64, error) {
		all := newCountdown(consumers)
		r := reading{workers: 4, handle: func(*order) { all.tick() }}
		for range consumers {
			queue, err := l.queue(ctx, "", 1, orderOf(256))
			if err != nil {
				return 0, err
			}
			r.queues = append(r.queues, queue)
		}
		before, began := liveKiB(ctx), time.Now()
		start, stop, err := read(ctx, l.direct, r)
		if err != nil {
			return 0, err
		}
		if err := errors.Join(start(), all.wait(ctx)); err != nil {
			return 0, err
		}
		cost := crowdCost{startMillis: time.Since(began).Seconds() * 1000}
		cost.memoryKiB = liveKiB(ctx) - before
		began = time.Now()
		err = stop()
		cost.stopMillis = time.Since(began).Seconds() * 1000
		return pick(cost), errors.Join(err, l.expect(ctx, r.queues[consumers-1], 0))
	}}
}

func liveKiB(ctx context.Context) float64 {
	calm(ctx)
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc+stats.StackInuse) / 1024
}

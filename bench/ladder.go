package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/leveret-mq/leveret/publisher"
)

// delaying gives how many delayed messages get from a publish to their handler in
// a second, not counting the delay itself.
func delaying(name string, delay time.Duration) contender {
	return contender{name, func(ctx context.Context, l *lab) (float64, error) { return ladderRate(ctx, l, delay) }}
}

func ladderRate(ctx context.Context, l *lab, delay time.Duration) (float64, error) {
	const batch = 1000
	n := l.sized(20000, batch)
	first, all := newCountdown(1), newCountdown(n+1)
	queue, stop, err := listen(ctx, l, readLeveret, func(*order) {
		first.tick()
		all.tick()
	})
	if err != nil {
		return 0, err
	}
	// A queue's first delay declares its way out of the ladder, which is not timed.
	m := publisher.Message{Queue: queue, Body: orderOf(256), Delay: time.Millisecond}
	if err = l.admin.pub.Publish(ctx, m); err == nil {
		err = first.wait(ctx)
	}
	calm(ctx)
	m.Delay = delay
	began := time.Now()
	for sent := 0; sent < n && err == nil; sent += batch {
		err = l.admin.pub.Publish(ctx, slices.Repeat([]publisher.Message{m}, batch)...)
	}
	if err == nil {
		err = all.wait(ctx)
	}
	rate := float64(n) / (time.Since(began) - delay).Seconds()
	return rate, errors.Join(err, stop(), l.expect(ctx, queue, 0))
}

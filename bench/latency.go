package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leveret-mq/leveret/internal/broker/ladder"
	"github.com/leveret-mq/leveret/internal/pace"
	"github.com/leveret-mq/leveret/publisher"
)

// idleLatency is the median time, in microseconds, from a publish to its handler
// when nothing else is going on.
func idleLatency(name string, write writer, read reader) contender {
	const samples = 100
	return contender{name, func(ctx context.Context, l *lab) (float64, error) {
		arrived := make(chan time.Time, 1)
		queue, stopReader, err := listen(ctx, l, read, func(*order) { arrived <- time.Now() })
		if err != nil {
			return 0, err
		}
		publish, stopWriter, err := write(ctx, l.direct, queue, 1)
		if err != nil {
			return 0, err
		}
		calm(ctx)
		o, times := orderOf(256), make([]float64, samples)
		for i := range times {
			pace.Sleep(ctx, 5*time.Millisecond)
			began := time.Now()
			if err := publish(o, 1); err != nil {
				return 0, err
			}
			select {
			case at := <-arrived:
				times[i] = float64(at.Sub(began).Microseconds())
			case <-ctx.Done():
				return 0, ctx.Err()
			}
		}
		calm(ctx)
		return quantile(times, 0.5), errors.Join(stopWriter(), stopReader(), l.expect(ctx, queue, 0))
	}}
}

// listen starts a reader on a new, empty queue.
func listen(ctx context.Context, l *lab, read reader, handle func(*order)) (queue string, stop func() error, err error) {
	if queue, err = l.queue(ctx, "", 0, nil); err != nil {
		return "", nil, err
	}
	start, stop, err := read(ctx, l.direct, reading{queues: []string{queue}, workers: 4, handle: handle})
	if err != nil {
		return "", nil, err
	}
	return queue, stop, start()
}

// delayAccuracy publishes 50,000 delays of up to 8 s, at 2,000 a second. It
// returns how many milliseconds after its time the 99th percentile arrived,
// counted from the call to Publish, and fails if any was early.
func delayAccuracy(ctx context.Context, l *lab) (float64, error) {
	const perTick, tick, longest = 10, 5 * time.Millisecond, 8 * time.Second
	n := l.sized(50000, perTick)
	late, all := make(chan float64, n), newCountdown(n)
	epoch := time.Now()
	queue, stop, err := listen(ctx, l, readLeveret, func(o *order) {
		if o.ID > 0 {
			late <- (time.Since(epoch) - time.Duration(o.ID)).Seconds() * 1000
			all.tick()
		}
	})
	if err != nil {
		return 0, err
	}
	// The ladder is built once in the life of a vhost, so that is not timed.
	for _, delay := range []time.Duration{longest, longest - ladder.Step} {
		if err := l.admin.pub.Publish(ctx, publisher.Message{Queue: queue, Body: order{}, Delay: delay}); err != nil {
			return 0, err
		}
	}
	calm(ctx)

	random, template, began := rand.New(rand.NewPCG(1, 1)), *orderOf(256), time.Now()
	var calls errgroup.Group
	calls.SetLimit(256)
	for i := 0; i < n/perTick && pace.Sleep(ctx, time.Until(began.Add(time.Duration(i)*tick))); i++ {
		msgs := make([]publisher.Message, perTick)
		for j := range msgs {
			o, delay := template, 1+time.Duration(random.Int64N(int64(longest)))
			o.ID = int64(time.Since(epoch) + delay) // When it is due.
			msgs[j] = publisher.Message{Queue: queue, Body: o, Delay: delay}
		}
		calls.Go(func() error { return l.admin.pub.Publish(ctx, msgs...) })
	}
	if err := errors.Join(calls.Wait(), all.wait(ctx), stop(), l.expect(ctx, queue, 0)); err != nil {
		return 0, err
	}
	lateness := make([]float64, n)
	for i := range lateness {
		lateness[i] = <-late
	}
	if earliest := slices.Min(lateness); earliest < 0 {
		return 0, fmt.Errorf("a message was %.2f ms early", -earliest)
	}
	return quantile(lateness, 0.99), nil
}

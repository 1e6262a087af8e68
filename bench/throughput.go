package main

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/internal/pace"
)

// load describes the messages of a run, and the way to the broker.
type load struct {
	n    int
	size int // Zero means 256 bytes.
	kind consumer.QueueType
	via  func(*lab) target // Nil means direct.
}

func (w load) order() *order { return orderOf(cmp.Or(w.size, 256)) }

func (w load) target(l *lab) target {
	if w.via == nil {
		return l.direct
	}
	return w.via(l)
}

// backlog is the work of emptying a queue.
type backlog struct {
	load
	workers int           // Zero means 4.
	each    time.Duration // How long a handler takes.
	storm   bool          // Every message is retried.
}

// by times a reader from its subscribing to the last message.
func (b backlog) by(name string, read reader) contender {
	return contender{name, func(ctx context.Context, l *lab) (float64, error) {
		queue, err := l.queue(ctx, b.kind, b.n, b.order().encode())
		if err != nil {
			return 0, err
		}
		all, retries := newCountdown(b.n), 0
		r := reading{queues: []string{queue}, kind: b.kind, workers: cmp.Or(b.workers, 4), slow: b.each > 10*time.Millisecond, handle: func(*order) {
			time.Sleep(b.each)
			all.tick()
		}}
		if b.storm {
			r.handle, r.retried, retries = func(*order) {}, all.tick, b.n
		}
		start, stop, err := read(ctx, b.target(l), r)
		if err != nil {
			return 0, err
		}
		calm(ctx)
		began := time.Now()
		if err := start(); err != nil {
			return 0, err
		}
		err = all.wait(ctx)
		rate := float64(b.n) / time.Since(began).Seconds()
		// The broker can be far behind with a peer's acks, and a close would lose the last.
		pace.Sleep(ctx, 1500*time.Millisecond)
		return rate, errors.Join(err, stop(), l.expect(ctx, queue, 0), l.expect(ctx, queue+"-retry", retries))
	}}
}

// publishing is the work of filling a queue, with confirms.
type publishing struct {
	load
	callers, batch int
}

// by times a writer from its first publish to its last confirm.
func (p publishing) by(name string, write writer) contender {
	return contender{name, func(ctx context.Context, l *lab) (float64, error) {
		queue, err := l.queue(ctx, p.kind, 0, nil)
		if err != nil {
			return 0, err
		}
		publish, stop, err := write(ctx, p.target(l), queue, p.callers)
		if err != nil {
			return 0, err
		}
		o := p.order()
		if err := publish(o, 1); err != nil { // Every contender has its channel open before the clock starts.
			return 0, err
		}
		calm(ctx)
		var sent atomic.Int64
		var callers errgroup.Group
		began := time.Now()
		for range p.callers {
			callers.Go(func() (err error) {
				for err == nil && sent.Add(int64(p.batch)) <= int64(p.n) {
					err = publish(o, p.batch)
				}
				return err
			})
		}
		err = callers.Wait()
		rate := float64(p.n) / time.Since(began).Seconds()
		return rate, errors.Join(err, stop(), l.expect(ctx, queue, p.n+1))
	}}
}

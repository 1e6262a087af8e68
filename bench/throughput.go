package main

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/internal/pace"
	"github.com/leveret-mq/leveret/publisher"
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

	packed, singleActive bool
	label                func(i int, m *publisher.Message) // It gives a message its type or key.
}

func (b backlog) of(n int) backlog {
	b.n = n
	return b
}

func (b backlog) fill(ctx context.Context, l *lab) (queue string, err error) {
	if queue, err = l.declare(ctx, consumer.Config{QueueType: b.kind, SingleActive: b.singleActive}); err != nil {
		return "", err
	}
	c, err := connectLeveret(ctx, target{url: l.direct.url, packed: b.packed})
	if err != nil {
		return "", err
	}
	body := b.order().encode()
	return queue, errors.Join(c.fill(ctx, b.n, func(i int) publisher.Message {
		m := publisher.Message{Queue: queue, Body: body}
		if b.label != nil {
			b.label(i, &m)
		}
		return m
	}), c.close())
}

// reading has handlers that take b's time, and count in all.
func (b backlog) reading(all *countdown, queues ...string) reading {
	return reading{queues: queues, kind: b.kind, workers: cmp.Or(b.workers, 4), slow: b.each > 10*time.Millisecond, handle: func(*order) {
		time.Sleep(b.each)
		all.tick()
	}}
}

// by times a reader from its subscribing to the last message.
func (b backlog) by(name string, read reader) contender {
	return contender{name, func(ctx context.Context, l *lab) (float64, error) {
		b := b.of(l.sized(b.n, 1))
		queue, err := b.fill(ctx, l)
		if err != nil {
			return 0, err
		}
		all, retries := newCountdown(b.n), 0
		r := b.reading(all, queue)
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
		if !strings.HasPrefix(name, us) {
			pace.Sleep(ctx, 1500*time.Millisecond) // The broker can be far behind with a peer's acks, and a close would lose the last.
		}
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
		n := l.sized(p.n, p.batch)
		rate, err := p.time(ctx, l, write, queue, n, func() error { return nil })
		if err == nil && name == usPacked { // The broker counts packs, so only a reader can count messages.
			return rate, errors.Join(drainAll(ctx, memoryJob{URL: l.direct.url, Queue: queue, N: n + 1}), l.expect(ctx, queue, 0))
		}
		return rate, errors.Join(err, l.expect(ctx, queue, n+1))
	}}
}

// through times a writer and a reader together, from the first publish to the last handler.
func (p publishing) through(name string, write writer, read reader) contender {
	return contender{name, func(ctx context.Context, l *lab) (float64, error) {
		n := l.sized(p.n, p.batch)
		all := newCountdown(n + 1)
		queue, stop, err := listen(ctx, l, read, func(*order) { all.tick() })
		if err != nil {
			return 0, err
		}
		rate, err := p.time(ctx, l, write, queue, n, func() error { return all.wait(ctx) })
		return rate, errors.Join(err, stop(), l.expect(ctx, queue, 0))
	}}
}

// time publishes one message off the clock, so that every contender has its
// channel open, and then n. The clock stops when finish returns.
func (p publishing) time(ctx context.Context, l *lab, write writer, queue string, n int, finish func() error) (float64, error) {
	publish, stop, err := write(ctx, p.target(l), queue, p.callers)
	if err != nil {
		return 0, err
	}
	o := p.order()
	if err := publish(o, 1); err != nil {
		return 0, errors.Join(err, stop())
	}
	calm(ctx)
	began := time.Now()
	if err = inCalls(n, p.batch, p.callers, func(int) error { return publish(o, p.batch) }); err == nil {
		err = finish()
	}
	rate := float64(n) / time.Since(began).Seconds()
	return rate, errors.Join(err, stop())
}

// inCalls has some callers share n things, a batch in each call.
func inCalls(n, batch, callers int, call func(first int) error) error {
	var taken atomic.Int64
	var all errgroup.Group
	for range callers {
		all.Go(func() error {
			for {
				end := int(taken.Add(int64(batch)))
				if end > n {
					return nil
				}
				if err := call(end - batch); err != nil {
					return err
				}
			}
		})
	}
	return all.Wait()
}

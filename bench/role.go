package main

import (
	"context"
	"sync/atomic"

	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/internal/pace"
)

// reading describes what a reader is to do.
type reading struct {
	queues  []string
	kind    consumer.QueueType
	workers int
	slow    bool // The handlers set the pace, so a large prefetch gains nothing.
	handle  func(*order)

	// retried, when set, makes every message fail, and is called once its copy in
	// the retry queue is confirmed.
	retried func()
}

// reader connects. Its start subscribes, and its stop settles all and disconnects.
type reader func(context.Context, target, reading) (start, stop func() error, err error)

// writer connects. Its publish returns once the broker has confirmed n copies of o.
type writer func(ctx context.Context, to target, queue string, callers int) (publish func(o *order, n int) error, stop func() error, err error)

// countdown tells when n things have happened.
type countdown struct {
	left atomic.Int64
	done chan struct{}
}

func newCountdown(n int) *countdown {
	c := &countdown{done: make(chan struct{})}
	c.left.Store(int64(n))
	return c
}

func (c *countdown) tick() {
	if c.left.Add(-1) == 0 {
		close(c.done)
	}
}

func (c *countdown) wait(ctx context.Context) error { return pace.Await(ctx, c.done) }

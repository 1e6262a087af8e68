// Package workqueue is a work queue and its companions, as a running consumer
// uses them: it declares them, looks after them, and makes the copies that take
// a delivery's place in them.
package workqueue

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/broker/keeper"
	"github.com/leveret-mq/leveret/internal/broker/ladder"
	"github.com/leveret-mq/leveret/internal/broker/topology"
	"github.com/leveret-mq/leveret/internal/client"
)

// Queue is safe for concurrent use.
type Queue struct {
	client *client.Client
	work   topology.Work
	warn   func(error)
	warned sync.Once
	found  atomic.Pointer[topology.Found]
	duty   *keeper.Duty
	strays strays
	high   highRetry

	usesLadder atomic.Bool
	toldLate   atomic.Int64 // When, in Unix nanoseconds.
	newest     atomic.Int64 // The latest timestamp that has arrived, in Unix seconds.
	emptyAt    atomic.Int64 // When the queue was last known to be empty, likewise.
	chosen     chosen
}

// New returns the queue that w describes. It does no I/O.
func New(c *client.Client, w topology.Work, warn func(error)) *Queue {
	q := &Queue{client: c, work: w, warn: warn}
	q.found.Store(&topology.Found{})
	q.duty = c.Ladder.Keeper.Duty(q.round, warn)
	q.strays.init(&q.work)
	q.high.turn = make(chan struct{}, 1)
	return q
}

// Declare makes whatever is missing, and remembers what it met for the copies
// made from now on. It gives each of its warnings once.
func (q *Queue) Declare(ctx context.Context, session *link.Session) (topology.Found, error) {
	var found topology.Found
	if err := topology.Run(ctx, session, func(d *topology.Declarer) { found = q.work.Declare(d) }); err != nil {
		return topology.Found{}, err
	}
	if len(found.Refusals) > 0 {
		q.warned.Do(func() { q.warn(client.Adopted(found.Refusals)) })
	}
	q.found.Store(&found)
	// Either may have been deleted, the queue with its binding to the ladder.
	q.client.Ladder.Forget(ladder.ToQueue(q.work.Queue))
	q.high.usable.Store(nil)
	return found, nil
}

// DeclareErrorQueue makes an error queue that a handler chose.
func (q *Queue) DeclareErrorQueue(ctx context.Context, session *link.Session, name string) error {
	return topology.Run(ctx, session, func(d *topology.Declarer) { d.ErrorQueue(name) })
}

// Package browse reads through a queue without emptying it.
//
// AMQP has no way to peek. A [Reader] takes messages in windows and leaves them
// unacked, so that the broker hands over the next ones and takes them all back
// when the reader closes or its process dies. Only their tags stay in memory.
package browse

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/pace"
)

const (
	// An ack costs the broker time for each delivery that its channel holds, so
	// a channel that holds this many is set aside.
	perChannel  = 2048
	maxChannels = 512

	othersWait = 2 * time.Second // For a reader that has just died to be noticed.
	returnWait = 5 * time.Second // For the queue to take back what was held.
)

// Reader reads the messages that were ready when it was opened. One call of Next
// may overlap with Remove and Extend; no other calls may.
type Reader struct {
	// Total is how many messages it will read, unless someone else takes them.
	Total int
	// Shared says that the queue has other consumers, whose messages it misses.
	Shared bool
	// Hazards are those of the queue. Clear them before Next to vouch for it.
	Hazards Hazards
	// Careful says that one more return might be a message's end. Windows are then
	// small, so that a reader that is killed costs few, and nothing is put back early.
	Careful atomic.Bool

	session *link.Session
	queue   string
	read    int
	extra   atomic.Int64 // How many to read beyond Total.
	size    int          // The next window's.

	// mu guards channels. It keeps Close off a channel on which a call that
	// outlived its context still waits: the client library would swap their replies.
	mu       sync.Mutex
	channels []*channel
}

// Open counts the queue's messages. It creates nothing and takes nothing.
func Open(ctx context.Context, session *link.Session, queue string) (*Reader, error) {
	r := &Reader{session: session, queue: queue, size: 1}
	counts, err := r.watch(ctx, othersWait, func(q amqp.Queue) bool { return q.Consumers == 0 })
	if err != nil {
		return nil, err
	}
	r.Total, r.Shared = counts.Messages, counts.Consumers > 0
	if r.Total > 0 {
		r.Hazards, err = hazardsOf(ctx, session, queue)
	}
	return r, err
}

// watch returns the queue's counts once they are as wanted, or patience is over.
func (r *Reader) watch(ctx context.Context, patience time.Duration, wanted func(amqp.Queue) bool) (amqp.Queue, error) {
	began := time.Now()
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		counts, err := Count(ctx, r.session, r.queue)
		if err != nil || wanted(counts) || time.Since(began) > patience {
			return counts, err
		}
		pace.Sleep(ctx, pause)
	}
}

func (r *Reader) call(ctx context.Context, call func() error) error {
	return r.session.Call(ctx, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		return call()
	}, nil)
}

// channel returns the one for the next window.
func (r *Reader) channel() (*channel, error) {
	for _, c := range r.channels {
		// What it held is back at the head of the queue, and would be read twice.
		if err := c.failure(); err != nil {
			return nil, err
		}
	}
	limit := min(maxChannels, int(r.session.AMQP.Config.ChannelMax)/2)
	if n := len(r.channels); n > 0 && (n >= limit || len(r.channels[n-1].held) < perChannel) {
		return r.channels[n-1], nil
	}
	if i := slices.IndexFunc(r.channels, func(c *channel) bool { return len(c.held) == 0 }); i >= 0 {
		c := r.channels[i]
		r.channels = append(slices.Delete(r.channels, i, i+1), c)
		return c, nil
	}
	c, err := openChannel(r.session, r.queue)
	if err == nil {
		r.channels = append(r.channels, c)
	}
	return c, err
}

// Extend makes the reader go on for n more messages.
func (r *Reader) Extend(n int) { r.extra.Add(int64(n)) }

// Remove deletes messages, and returns when the broker has read the request.
func (r *Reader) Remove(ctx context.Context, messages []*amqp.Delivery) error {
	if len(messages) == 0 {
		return nil
	}
	tags := map[amqp.Acknowledger][]uint64{}
	for _, m := range messages {
		tags[m.Acknowledger] = append(tags[m.Acknowledger], m.DeliveryTag)
	}
	return r.call(ctx, func() error {
		for _, c := range r.channels {
			if own := tags[c.amqp]; own != nil {
				if err := c.ack(own); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// WasReturned reports whether d is a message that a quorum queue has taken back before.
func WasReturned(d *amqp.Delivery) bool {
	return d.Redelivered && (d.Headers["x-delivery-count"] != nil || d.Headers["x-acquired-count"] != nil)
}

// Close gives back all that was not removed, and waits until the queue has it,
// so that the next reader's count is right. If ctx ends first, the giving back
// goes on for as long as the session does.
//
// missing is how many did not come back, as far as the queue's count shows.
func (r *Reader) Close(ctx context.Context) (missing int) {
	var expected int
	err := r.call(ctx, func() error {
		for _, c := range r.channels {
			expected += len(c.held)
		}
		if expected > 0 {
			ready, _ := r.channels[0].ready()
			expected += ready
		}
		for _, c := range r.channels { // Oldest first, which keeps the queue's order.
			c.release(ctx, returnsAtOnce(r.session.AMQP.Properties))
		}
		return nil
	})
	if err == nil && expected > 0 {
		missing = r.awaitReturn(ctx, expected)
	}
	r.session.Go(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, c := range r.channels {
			_ = c.amqp.Close()
		}
	})
	return missing
}

// awaitReturn returns how far the count stays short. It gives 0 if the queue is
// still taking messages back, or if another reader may have them.
func (r *Reader) awaitReturn(ctx context.Context, expected int) int {
	last, moved, shared := -1, time.Now(), r.Shared
	_, err := r.watch(ctx, returnWait, func(q amqp.Queue) bool {
		if shared = shared || q.Consumers > 0; q.Messages != last {
			last, moved = q.Messages, time.Now()
		}
		return last >= expected
	})
	if err != nil || shared || time.Since(moved) < returnWait/2 {
		return 0
	}
	return max(expected-last, 0)
}

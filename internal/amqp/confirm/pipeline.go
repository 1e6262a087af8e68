// Package confirm is the one way by which a message reaches the broker, whether
// it is published, retried, parked or replayed.
//
// Callers write on their own goroutines and wait for their own confirms, with
// many messages in flight. A message whose fate a lost connection hid is sent
// again. The broker answers a bad message by closing its channel, so messages
// are spread over channels by what could be wrong with them. When a channel is
// closed all the same, each message that was on it is sent again alone, which
// finds the one at fault.
package confirm

import (
	"context"
	"sync"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/pace"
)

const (
	maxLanes     = 72 // Routes beyond these take turns.
	soloChannels = 8
)

// Message is one publish. Returns are matched to it by its MessageId.
type Message struct {
	Exchange, Key string
	Mandatory     bool
	amqp.Publishing

	// Reserve is how much of the header frame must stay free for later additions.
	Reserve int

	// Before, unless nil, makes the session fit for the message ahead of each send.
	// An error other than [link.ErrLost] becomes the message's.
	Before func(context.Context, *link.Session) error

	// Index is the caller's own, to know the message by when it is done.
	Index int

	size     int
	channel  *channel
	confirm  *amqp.DeferredConfirmation
	returned bool // Guarded by channel.mu while in flight.
	suspect  bool // It was on a channel that the broker closed.
	unknown  bool // It was on a connection that was lost, and may have arrived.
	strikes  int
}

// Pipeline publishes on one link.
type Pipeline struct {
	link   *link.Link
	solo   chan soloChannel
	toldOf atomic.Pointer[amqp.Error] // The last closing of a channel that a warning has named.

	mu    sync.Mutex
	lanes map[route]*channel
}

// route holds what the broker most often refuses a message for.
type route struct {
	exchange, user string
	ordered        bool // It is the one route of all batches that are [InOrder].
}

type soloChannel struct {
	channel *channel
	last    *amqp.DeferredConfirmation
}

// New returns a pipeline on l. It has nothing to stop: l's sessions own its goroutines.
func New(l *link.Link) *Pipeline {
	p := &Pipeline{link: l, lanes: map[route]*channel{}, solo: make(chan soloChannel, soloChannels)}
	for range soloChannels {
		p.solo <- soloChannel{}
	}
	return p
}

// Publish sends one message and waits for its outcome.
func (p *Pipeline) Publish(ctx context.Context, m *Message) (err error) {
	b := p.Batch(ctx, func(_ *Message, outcome error) { err = outcome })
	b.Add(m)
	b.Wait()
	return err
}

// lane returns the channel of a route, or nil if all are busy with other routes.
// The caller must release it when its message is no longer in flight.
//
// Routes never share a channel at one time: the messages ahead of one that closes
// it would be stored but not confirmed, and so arrive twice.
func (p *Pipeline) lane(session *link.Session, r route) *channel {
	p.mu.Lock()
	defer p.mu.Unlock()
	c, known := p.lanes[r]
	if !known && len(p.lanes) >= maxLanes {
		if c = p.takeIdleLane(); c == nil {
			return nil
		}
		p.lanes[r] = c
	}
	if c == nil || c.isDead() || c.users.Load() == 0 && c.retireIfRefused() {
		c = openChannel(session)
		p.lanes[r] = c
	}
	c.users.Add(1)
	return c
}

func (p *Pipeline) takeIdleLane() *channel {
	for r, c := range p.lanes {
		if c.users.Load() == 0 || c.isDead() {
			delete(p.lanes, r)
			return c
		}
	}
	return nil
}

// borrow returns a channel with nothing in flight. It must go back to p.solo.
func (p *Pipeline) borrow(ctx context.Context, session *link.Session) (soloChannel, error) {
	var s soloChannel
	select {
	case s = <-p.solo:
	case <-ctx.Done():
		return s, ctx.Err()
	}
	// The last borrower may have given up on a message that will yet close the channel.
	if s.last != nil {
		if err := pace.Await(ctx, s.last.Done()); err != nil {
			p.solo <- s
			return s, err
		}
	}
	if s.channel == nil || s.channel.isDead() || s.last != nil && s.channel.amqp.IsClosed() || s.channel.retireIfRefused() {
		s = soloChannel{channel: openChannel(session)}
	}
	return s, nil
}

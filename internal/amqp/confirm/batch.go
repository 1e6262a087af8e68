package confirm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/broker/wire"
	"github.com/leveret-mq/leveret/internal/pace"
)

const (
	windowMessages = 2048
	windowBytes    = 32 << 20
	largeBody      = 4 << 20 // A body that might be over the broker's limit goes alone.
	maxStrikes     = 3       // Connections that may fail with a message on them before it is given up.
)

// errAgain is the outcome of a message that has to be sent again.
var errAgain = errors.New("send again")

// Batch streams messages to the broker, in order, with a bounded window in
// flight. It belongs to one goroutine.
type Batch struct {
	p    *Pipeline
	ctx  context.Context
	done func(*Message, error)

	ordered bool

	waiting []*Message
	sent    []*Message
	again   []*Message       // From sent, to go ahead of waiting once sent is empty.
	bytes   int              // The size of sent.
	missing map[string]error // Exchanges that the broker said do not exist.
	closed  *amqp.Error      // Why the broker last closed a channel with messages of this batch.
}

// Batch starts a batch. done is called once for each message, from within Add,
// Step or Wait, with nil or an error that matches one of wire's.
func (p *Pipeline) Batch(ctx context.Context, done func(*Message, error)) *Batch {
	return &Batch{p: p, ctx: ctx, done: done, ordered: IsInOrder(ctx)}
}

type inOrder struct{}

// InOrder makes the batches of a context keep their order across exchanges too.
// They then share a channel, so a message that closes it may repeat others.
func InOrder(ctx context.Context) context.Context { return context.WithValue(ctx, inOrder{}, true) }

// IsInOrder reports whether ctx comes from [InOrder].
func IsInOrder(ctx context.Context) bool { return ctx.Value(inOrder{}) != nil }

// Add sends m. It waits only when the window is full.
func (b *Batch) Add(m *Message) {
	b.waiting = append(b.waiting, m)
	b.flush()
}

// Pending returns a channel that is closed once the oldest message in flight has
// its answer or has lost its channel. It returns nil if none is in flight.
func (b *Batch) Pending() (done <-chan struct{}) {
	if len(b.sent) == 0 {
		return nil
	}
	if m := b.sent[0]; m.confirm != nil {
		return m.confirm.Done()
	}
	return b.sent[0].channel.dead
}

// Step concludes the oldest message in flight, if there is one. What has to be
// sent again goes once nothing else is in flight, which keeps the order.
func (b *Batch) Step() {
	if len(b.sent) > 0 {
		b.concludeOldest()
	}
	if len(b.sent) == 0 {
		b.flush()
	}
}

func (b *Batch) flush() {
	for len(b.waiting)+len(b.again) > 0 {
		b.step()
	}
}

// Wait returns when every message added is done. The batch can then be used again.
func (b *Batch) Wait() {
	for len(b.waiting)+len(b.again)+len(b.sent) > 0 {
		b.step()
	}
}

func (b *Batch) step() {
	switch {
	case len(b.again) > 0 && len(b.sent) == 0:
		b.again = append(b.again, b.waiting...)
		b.waiting, b.again = b.again, nil
	case len(b.again) == 0 && len(b.waiting) > 0 && b.send(b.waiting[0]):
		pop(&b.waiting)
	default:
		b.concludeOldest()
	}
}

func (b *Batch) concludeOldest() {
	m := pop(&b.sent)
	b.bytes -= m.size
	err := b.await(m, false)
	m.channel.release()
	b.conclude(m, err)
}

func pop(queue *[]*Message) *Message {
	q := *queue
	m := q[0]
	q[0] = nil
	if len(q) == 1 {
		*queue = q[:0] // Keep the memory.
	} else {
		*queue = q[1:]
	}
	return m
}

// send disposes of m, or reports false if something in flight must land first.
func (b *Batch) send(m *Message) bool {
	alone := m.suspect || len(m.Body) > largeBody
	if len(b.sent) > 0 && (alone || len(b.sent) >= windowMessages || b.bytes >= windowBytes || b.ctx.Err() != nil) {
		return false
	}
	session, err := b.prepare(m)
	if err != nil {
		b.conclude(m, err)
		return true
	}
	var lane *channel
	if !alone {
		lane = b.p.lane(session, b.route(m))
	}
	switch {
	case lane == nil && len(b.sent) > 0:
		return false
	case lane == nil:
		b.conclude(m, b.sendAlone(session, m))
		return true
	case b.couldOvertake(m, lane):
		lane.release()
		return false
	}
	if err := lane.send(b.ctx, m); err != nil {
		lane.release()
		b.conclude(m, b.p.Unconfirmed(err))
		return true
	}
	b.sent = append(b.sent, m)
	b.bytes += m.size
	return true
}

func (b *Batch) route(m *Message) route {
	if b.ordered {
		return route{ordered: true}
	}
	return route{exchange: m.Exchange, user: m.UserId}
}

// couldOvertake reports whether an earlier message for m's exchange is in flight
// on another channel than lane. Only one channel keeps an order, and the other
// may have died, in which case its messages have yet to be sent again.
func (b *Batch) couldOvertake(m *Message, lane *channel) bool {
	for _, earlier := range slices.Backward(b.sent) {
		if b.ordered || earlier.Exchange == m.Exchange {
			return earlier.channel != lane
		}
	}
	return false
}

func (b *Batch) prepare(m *Message) (*link.Session, error) {
	if err := b.missing[m.Exchange]; err != nil && m.suspect {
		return nil, err
	}
	for {
		session, err := b.p.link.Session(b.ctx)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", wire.ErrUnconfirmed, err)
		}
		header := wire.HeaderSize(&m.Publishing)
		m.size = header + len(m.Exchange) + len(m.Key) + len(m.Body)
		if err := wire.CheckFrame(header+m.Reserve, session.AMQP.Config.FrameSize); err != nil || m.Before == nil {
			return session, err
		}
		switch err := m.Before(b.ctx, session); {
		case err != nil && b.ctx.Err() != nil:
			return nil, b.p.Unconfirmed(b.ctx.Err())
		case !errors.Is(err, link.ErrLost):
			return session, err
		}
	}
}

func (b *Batch) sendAlone(session *link.Session, m *Message) error {
	solo, err := b.p.borrow(b.ctx, session)
	if err != nil {
		return b.p.Unconfirmed(err)
	}
	defer func() { b.p.solo <- solo }()
	if err := solo.channel.send(b.ctx, m); err != nil {
		return b.p.Unconfirmed(err)
	}
	solo.last = m.confirm
	return b.await(m, true)
}

func (b *Batch) await(m *Message, alone bool) error {
	c := m.channel
	if m.confirm != nil {
		err := pace.Await(b.ctx, m.confirm.Done())
		switch returned := c.forget(m); {
		case err != nil:
			return b.p.Unconfirmed(err)
		case returned:
			return unroutable(m)
		case m.confirm.Acked():
			return nil
		case !c.amqp.IsClosed():
			c.refusedAt.CompareAndSwap(nil, new(time.Now()))
			return fmt.Errorf("%w: a queue is full and refuses messages, or is unavailable", wire.ErrRejected)
		}
	}
	if err := pace.Await(b.ctx, c.dead); err != nil {
		return b.p.Unconfirmed(err)
	}
	return b.afterDeath(m, c.cause, alone)
}

// afterDeath decides about a message whose channel closed for the given cause.
func (b *Batch) afterDeath(m *Message, cause error, alone bool) error {
	reply, _ := errors.AsType[*amqp.Error](cause)
	fromBroker := reply != nil && reply.Server
	switch {
	case m.confirm == nil: // It was never written.
		if m.channel.amqp == nil && !pace.Sleep(b.ctx, 10*time.Millisecond) {
			return b.p.Unconfirmed(fmt.Errorf("%w: open a channel: %w", b.ctx.Err(), cause))
		}
	case fromBroker && reply.Recover && alone:
		err := fmt.Errorf("%w: %w", wire.ErrRejected, cause)
		if reply.Code == amqp.NotFound {
			b.missing = map[string]error{m.Exchange: err}
		}
		return err
	case fromBroker && reply.Recover:
		m.suspect, b.closed = true, reply
	case fromBroker && reply.Code != amqp.ConnectionForced:
		m.unknown = true
		if m.strikes++; m.strikes == maxStrikes {
			return b.p.Unconfirmed(cause)
		}
	default:
		m.unknown = true
	}
	return errAgain
}

func (b *Batch) conclude(m *Message, err error) {
	switch {
	case errors.Is(err, errAgain):
		b.again = append(b.again, m)
	case err != nil && m.unknown && !errors.Is(err, wire.ErrUnconfirmed):
		b.done(m, fmt.Errorf("%w: its connection was lost, and sending it again failed: %s", wire.ErrUnconfirmed, err.Error()))
	case err == nil && m.suspect && b.p.toldOf.Swap(b.closed) != b.closed:
		b.p.link.Warn(b.ctx, fmt.Errorf("messages were sent again and may arrive twice, since the broker closed their channel over another: %w", b.closed))
		b.done(m, nil)
	default:
		b.done(m, err)
	}
}

// Unconfirmed returns the error of a message that was given up for cause.
func (p *Pipeline) Unconfirmed(cause error) error {
	if trouble := p.link.Health(); trouble != nil {
		return fmt.Errorf("%w: %w: %w", wire.ErrUnconfirmed, cause, trouble)
	}
	return fmt.Errorf("%w: %w", wire.ErrUnconfirmed, cause)
}

func unroutable(m *Message) error {
	if m.Exchange == "" {
		return fmt.Errorf("%w: queue %q does not exist", wire.ErrUnroutable, m.Key)
	}
	return fmt.Errorf("%w: no queue is bound to exchange %q for key %q", wire.ErrUnroutable, m.Exchange, m.Key)
}

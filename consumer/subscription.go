package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/link"
	"github.com/leveret-mq/leveret/internal/topology"
	"github.com/leveret-mq/leveret/internal/wire"
)

// ackDelay is the longest that a finished message waits to share an ack.
const ackDelay = 2 * time.Millisecond

// subscription is one channel that reads the queue. One goroutine, in serve, makes
// every call on it: the client library garbles calls and acks that overlap.
type subscription struct {
	*run
	ledger
	session *link.Session
	channel *amqp.Channel
	closed  chan *amqp.Error
	reason  *amqp.Error // What closed delivered.

	ctx    context.Context // Ends when deliveries can no longer be settled.
	intake context.Context // Ends when they may no longer be started.

	// The broker applies a prefetch only to a new AMQP consumer, so a channel has
	// a succession of them. These describe the current one.
	stream  <-chan amqp.Delivery
	serial  int
	window  int
	baseTag uint64 // Deliveries above this one count against window.
	lastTag uint64

	// adopted marks a queue of someone else's making. It may have a single active
	// consumer, so its window is changed only to isolate a suspect.
	adopted bool

	isolation
}

func openSubscription(ctx context.Context, r *run, session *link.Session, found *topology.Found) (*subscription, error) {
	s := &subscription{run: r, session: session, adopted: found.Queue == topology.Foreign}
	s.wake = make(chan struct{}, 1)
	r.sizer.reset()
	window := r.sizer.start
	if found.Waiting > 0 && !s.adopted {
		// The first message shows whether suspects are waiting, and how large bodies
		// are. A full window would count a return against each suspect at every start.
		window = 1
	}
	discard := func() { _ = s.channel.Close() }
	err := session.Call(ctx, func() (err error) {
		if s.channel, err = session.AMQP.Channel(); err != nil {
			return err
		}
		s.closed = s.channel.NotifyClose(make(chan *amqp.Error, 1))
		if err = s.consume(window); err != nil {
			discard()
		}
		return err
	}, discard)
	return s, err
}

func (s *subscription) consume(window int) (err error) {
	if err := s.channel.Qos(window, 0, false); err != nil {
		return err
	}
	s.serial++
	s.window, s.baseTag = window, s.lastTag
	s.stream, err = s.channel.Consume(s.cfg.Queue, consumerTag(s.serial), false, false, false, false, nil)
	return err
}

func consumerTag(serial int) string { return "leveret-" + strconv.Itoa(serial) }

// cancel ends the AMQP consumer, and puts back what it had yet to hand over.
func (s *subscription) cancel() error {
	if s.stream == nil {
		return nil
	}
	if err := s.channel.Cancel(consumerTag(s.serial), false); err != nil {
		return err
	}
	for d := range s.stream {
		s.putBack(s.admit(&d))
	}
	s.stream = nil
	return nil
}

// serve runs the subscription until it ends, and returns the cause.
func (s *subscription) serve() error {
	ctx, end := context.WithCancel(s.life)
	intake, endIntake := context.WithCancel(s.run.intake)
	s.ctx, s.intake = ctx, intake

	err := s.loop()
	end()
	endIntake()
	s.settle(s.channel, true)
	_ = s.channel.Close()
	s.putBackWaiting() // Or they would take the next subscription's room.

	if s.session.AMQP.IsClosed() {
		return link.ErrLost
	}
	if reason := cmp.Or(s.reason, <-s.closed); reason != nil {
		return fmt.Errorf("the broker closed the channel: %w", reason)
	}
	return err
}

func (s *subscription) loop() (err error) {
	timer := time.NewTimer(ackDelay)
	defer timer.Stop()
	timing, stopping := true, s.intake.Done()
	var abandoned <-chan struct{}

	for err == nil {
		select {
		case d, ok := <-s.stream:
			if !ok {
				return errors.New("the broker cancelled the subscription, as it does when the queue is deleted")
			}
			err = s.receive(&d)
		case <-s.wake:
			if finished := s.finished.Load(); finished >= s.batch.Load() {
				err = s.flush(2*finished >= int64(s.window))
			}
		case <-timer.C:
			timing = false
			err = s.flush(true)
		case <-stopping:
			stopping, abandoned = nil, s.life.Done()
			err = s.beginDrain()
		case <-abandoned:
			return context.Canceled
		case s.reason = <-s.closed:
			return amqp.ErrClosed
		}
		if stopping == nil && len(s.open) == 0 {
			return context.Canceled
		}
		if !timing && s.finished.Load() > 0 {
			timing = true
			timer.Reset(ackDelay)
		}
	}
	return err
}

func (s *subscription) admit(d *amqp.Delivery) *job {
	j := &job{Received: wire.Receive(d), tag: d.DeliveryTag, from: s}
	s.lastTag = j.tag
	s.open = append(s.open, j)
	return j
}

func (s *subscription) receive(d *amqp.Delivery) error {
	j := s.admit(d)
	s.sizer.received(len(j.Body))
	if s.isolated = j.Returns >= suspectAt; s.isolated && s.window > 1 {
		return s.isolate(j)
	}
	s.jobs <- j // It has room for all that resize lets in.
	return s.resize()
}

func (s *subscription) flush(all bool) error {
	if err := s.resize(); err != nil {
		return err
	}
	s.settle(s.channel, all)
	return s.followSuspect()
}

// resize changes the window when that is wanted and safe. It is safe only while
// the window is full: otherwise deliveries may be on their way, and a cancel
// would send them back. Until then acks go by the timer alone, so that it fills.
func (s *subscription) resize() error {
	want := s.wanted()
	if want == s.window || s.stream == nil || s.lastTag == 0 || len(s.open)+want > cap(s.jobs) {
		s.batch.Store(int64(max(s.window/4, 1)))
		return nil
	}
	if s.since(s.baseTag) < s.window {
		s.batch.Store(int64(s.window))
		return nil
	}
	// The new consumer comes first, or the broker would drop an auto-delete queue.
	old := consumerTag(s.serial)
	if err := s.consume(want); err != nil {
		return err
	}
	s.batch.Store(int64(max(s.window/4, 1)))
	return s.channel.Cancel(old, false)
}

func (s *subscription) wanted() int {
	switch {
	case s.isolated:
		return 1
	case s.adopted:
		return s.sizer.start
	}
	return s.sizer.want(s.window)
}

// beginDrain gives up all that has not started, so that others can take it now.
func (s *subscription) beginDrain() error {
	if err := s.cancel(); err != nil {
		return err
	}
	s.dropSuspect()
	s.putBackWaiting()
	return nil
}

func (s *subscription) putBackWaiting() {
	for {
		select {
		case j := <-s.jobs:
			s.putBack(j)
		default:
			return
		}
	}
}

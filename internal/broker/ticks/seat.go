package ticks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/amqp/confirm"
	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/broker/topology"
	"github.com/leveret-mq/leveret/internal/broker/wire"
)

const (
	listenerInfix = ".listener-"
	listenerID    = 12

	// MaxName is the longest name of a schedule, in bytes.
	MaxName = wire.MaxName - len(Prefix) - len(listenerInfix) - listenerID

	prefetch = 64

	// answerWait is how long the broker has to store a record and hand it back.
	answerWait = 15 * time.Second
)

// Seat is one replica's place in the line for a schedule, on one session. It belongs
// to one goroutine.
type Seat struct {
	// Leads says that the broker has chosen this replica.
	Leads bool

	name     string
	session  *link.Session
	pipeline *confirm.Pipeline
	learn    func(Record)

	channel          *amqp.Channel
	given, overheard <-chan amqp.Delivery
	held             *amqp.Delivery // The furthest record that was given.
	heldThrough      time.Time
}

// Take declares what the schedule needs and joins its line. learn is called, from
// within the seat's methods, with each record that arrives.
func Take(ctx context.Context, session *link.Session, pipeline *confirm.Pipeline, schedule string, learn func(Record)) (*Seat, error) {
	s := &Seat{name: Prefix + schedule, session: session, pipeline: pipeline, learn: learn}
	err := topology.Run(ctx, session, func(d *topology.Declarer) {
		args := amqp.Table{"x-queue-type": "quorum", "x-single-active-consumer": true, "x-delivery-limit": int64(math.MaxInt32)}
		if d.Pair(s.name, args, amqp.ExchangeFanout, nil) == topology.Foreign {
			d.Fail(fmt.Errorf("%q exists in another shape, with which every replica might publish each tick; delete it: %s", s.name, d.Refusals()))
		}
		d.Bind(s.name, s.name, "", nil)
	})
	if err == nil {
		err = session.Call(ctx, s.subscribe, func() { _ = s.channel.Close() })
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Seat) subscribe() (err error) {
	if s.channel, err = s.session.AMQP.Channel(); err != nil {
		return err
	}
	// A refusal closes the channel, so none is left open after an error.
	listener := s.name + listenerInfix + wire.NewID()[:listenerID]
	if _, err = s.channel.QueueDeclare(listener, false, true, true, false, amqp.Table{"x-queue-type": "classic"}); err != nil {
		return err
	}
	if s.overheard, err = s.channel.Consume(listener, "", true, false, false, false, nil); err != nil {
		return err
	}
	if err = s.channel.QueueBind(listener, "", s.name, false, nil); err != nil {
		return err
	}
	if err = s.channel.Qos(prefetch, 0, false); err != nil {
		return err
	}
	s.given, err = s.channel.Consume(s.name, "", false, false, false, false, nil)
	return err
}

// Leave gives up the seat. The next in line then gets the record that was held.
func (s *Seat) Leave(ctx context.Context) {
	left := make(chan struct{})
	if s.session.Go(func() { defer close(left); _ = s.channel.Close() }) {
		select {
		case <-left:
		case <-ctx.Done():
		}
	}
}

// Write stores a record. For a leader, it also waits to get that back, which shows
// that it still leads, and that it has learnt all that was stored before.
func (s *Seat) Write(ctx context.Context, r Record) error {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	body, err := json.Marshal(r)
	if err != nil {
		return err
	}
	id := wire.NewID()
	err = s.pipeline.Publish(ctx, &confirm.Message{Exchange: s.name, Mandatory: true, Publishing: amqp.Publishing{
		MessageId: id, ContentType: "application/json", DeliveryMode: amqp.Persistent, Body: body,
	}})
	for got := ""; err == nil && s.Leads && got != id; {
		got, err = s.receive(ctx)
	}
	if err != nil {
		return fmt.Errorf("store the last tick in queue %q: %w", s.name, err)
	}
	return nil
}

// Listen returns when a record has arrived, or ctx has ended. An error means that
// the seat is lost.
func (s *Seat) Listen(ctx context.Context) error {
	if _, err := s.receive(ctx); err != nil && !errors.Is(err, ctx.Err()) {
		return err
	}
	return nil
}

// receive takes one record, and returns its id if it came from the schedule's queue.
func (s *Seat) receive(ctx context.Context) (id string, err error) {
	select {
	case d, ok := <-s.given:
		if ok {
			s.Leads = true
			return d.MessageId, s.hold(&d)
		}
	case d, ok := <-s.overheard:
		if ok {
			if r, ok := decode(&d); ok && !s.Leads {
				s.learn(r)
			}
			return "", nil
		}
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if s.session.AMQP.IsClosed() {
		return "", link.ErrLost
	}
	return "", fmt.Errorf("the broker ended the subscription to queue %q, which may have been deleted", s.name)
}

// hold keeps the better of d and the record that was held, and deletes the other.
// Between equals the newer is better, as it has no returns against it.
func (s *Seat) hold(d *amqp.Delivery) error {
	r, ok := decode(d)
	if ok {
		s.learn(r)
	}
	// A record from a clock that was far ahead must not be held for ever.
	if ok && (!r.Through.Before(s.heldThrough) || !r.Through.IsZero() && time.Until(s.heldThrough) > ClockSkew) {
		d, s.held, s.heldThrough = s.held, d, r.Through
	}
	if d == nil {
		return nil
	}
	return d.Ack(false)
}

// decode skips whatever else someone has put in the queue.
func decode(d *amqp.Delivery) (r Record, ok bool) {
	ok = json.Unmarshal(d.Body, &r) == nil && r.Definition != ""
	return r, ok
}

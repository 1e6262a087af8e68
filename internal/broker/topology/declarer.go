// Package topology declares queues, exchanges and bindings. It never deletes a
// user's queue or exchange: what exists in another shape is used as it is.
package topology

import (
	"context"
	"fmt"
	"maps"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/amqp/link"
)

// Shape says how a queue or exchange that exists relates to what was asked for.
type Shape int

// The shapes, from best to worst.
const (
	Ours    Shape = iota // It is as asked, or as an earlier format had it.
	Unknown              // The user may not configure it, so the broker would not compare.
	Foreign              // It has another type or other arguments.
)

// Presence is the broker's answer to whether a queue exists.
type Presence int

// The answers.
const (
	Absent Presence = iota
	Present
	Hidden // From RabbitMQ 4.2.6, asking takes a permission on the queue.
)

// Declarer runs declarations in order. After one has failed, the rest do nothing.
type Declarer struct {
	session  *link.Session
	channel  *amqp.Channel
	err      error
	refusals []string
	unsaved  string // A quorum queue that was just made, which a crash of the broker would ruin.
}

// Run calls declare with a Declarer on a channel of its own, since a refusal
// closes the channel. It returns the first failure, once the queues that were
// made are safe to use. After an error, declare may still be running.
func Run(ctx context.Context, session *link.Session, declare func(*Declarer)) error {
	return session.Call(ctx, func() error {
		d := &Declarer{session: session}
		declare(d)
		d.save() // After a failure too: the next try takes the queue for an old one.
		if d.channel != nil {
			_ = d.channel.Close()
		}
		return d.err
	}, nil)
}

// Fail records err, unless it is nil or there has been a failure already.
func (d *Declarer) Fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

// Refusals returns the broker's reasons for each declaration that it refused.
func (d *Declarer) Refusals() []string { return d.refusals }

func (d *Declarer) call(call func(*amqp.Channel) error) error {
	if d.channel == nil || d.channel.IsClosed() {
		channel, err := d.session.AMQP.Channel()
		if err != nil {
			return err
		}
		d.channel = channel
	}
	return call(d.channel)
}

func (d *Declarer) try(call func(*amqp.Channel) error) error {
	if d.err != nil {
		return d.err
	}
	return d.call(call)
}

func (d *Declarer) must(what string, call func(*amqp.Channel) error) {
	if err := d.try(call); err != nil {
		d.Fail(fmt.Errorf("%s: %w", what, err))
	}
}

// judge turns the outcome of a declaration into a shape. A refusal is no failure
// if passive then shows that the thing exists, or may not ask.
func (d *Declarer) judge(what string, err error, passive func(*amqp.Channel) error) Shape {
	if err == nil {
		return Ours
	}
	shape := Unknown
	if link.Refused(err, amqp.PreconditionFailed) {
		shape = Foreign
	}
	if shape == Foreign || link.Refused(err, amqp.AccessRefused) {
		if answer := d.try(passive); answer == nil || link.Refused(answer, amqp.AccessRefused) {
			d.refusals = append(d.refusals, err.Error())
			return shape
		}
	}
	d.Fail(fmt.Errorf("declare %s: %w", what, err))
	return shape
}

// Queue declares a durable queue with args. One that exists is also [Ours] if it
// has any of the earlier arguments.
func (d *Declarer) Queue(name string, args amqp.Table, earlier ...amqp.Table) Shape {
	return d.queue(name, args[argType] == quorum && d.try(passiveQueue(name, nil)) != nil, args, earlier)
}

func (d *Declarer) queue(name string, mayBeNew bool, args amqp.Table, earlier []amqp.Table) Shape {
	err := d.declareQueue(name, args)
	if err == nil && mayBeNew {
		d.unsaved = name
	}
	for _, args := range earlier {
		if _, differs := differenceIn(err); differs && d.declareQueue(name, args) == nil {
			return Ours
		}
	}
	return d.judge(fmt.Sprintf("queue %q", name), err, passiveQueue(name, nil))
}

func (d *Declarer) declareQueue(name string, args amqp.Table) error {
	return withTakenArguments(args, func(args amqp.Table) error { return d.try(activeQueue(name, args)) })
}

// withTakenArguments calls declare again without the consumer timeout if the
// broker does not take it for this type of queue, as 4.3 does not for a classic one.
func withTakenArguments(args amqp.Table, declare func(amqp.Table) error) error {
	err := declare(args)
	if !isInvalidArgument(err, argConsumerTimeout) {
		return err
	}
	args = maps.Clone(args)
	delete(args, argConsumerTimeout)
	return declare(args)
}

func activeQueue(name string, args amqp.Table) func(*amqp.Channel) error {
	return func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(name, true, false, false, false, args)
		return err
	}
}

func passiveQueue(name string, counts *amqp.Queue) func(*amqp.Channel) error {
	return func(ch *amqp.Channel) error {
		queue, err := ch.QueueDeclarePassive(name, true, false, false, false, nil)
		if counts != nil {
			*counts = queue
		}
		return err
	}
}

// ErrorQueue declares a queue that keeps its messages, in any format.
func (d *Declarer) ErrorQueue(name string) Shape { return d.Queue(name, Keeping(), keepingFormat1()) }

// Exchange declares a durable exchange.
func (d *Declarer) Exchange(name, kind string, args amqp.Table) Shape {
	return d.exchange(name, kind, false, args)
}

// AutoDeleteExchange declares a durable exchange that goes with the last binding from it.
func (d *Declarer) AutoDeleteExchange(name, kind string, args amqp.Table) Shape {
	return d.exchange(name, kind, true, args)
}

func (d *Declarer) exchange(name, kind string, autoDelete bool, args amqp.Table) Shape {
	return d.judge(fmt.Sprintf("exchange %q", name), d.try(activeExchange(name, kind, autoDelete, args)), passiveExchange(name))
}

func activeExchange(name, kind string, autoDelete bool, args amqp.Table) func(*amqp.Channel) error {
	return func(ch *amqp.Channel) error {
		return ch.ExchangeDeclare(name, kind, true, autoDelete, false, false, args)
	}
}

func passiveExchange(name string) func(*amqp.Channel) error {
	return func(ch *amqp.Channel) error {
		return ch.ExchangeDeclarePassive(name, amqp.ExchangeDirect, true, false, false, false, nil)
	}
}

// Bind binds a queue to an exchange.
func (d *Declarer) Bind(queue, exchange, key string, args amqp.Table) {
	d.save() // Other publishers' messages may arrive from now on.
	d.bind(queue, exchange, key, args)
}

func (d *Declarer) bind(queue, exchange, key string, args amqp.Table) {
	d.must(fmt.Sprintf("bind queue %q to exchange %q", queue, exchange), func(ch *amqp.Channel) error {
		return ch.QueueBind(queue, key, exchange, false, args)
	})
}

// BindOwn is Bind for the inner bindings of Leveret's topology. A user who may
// not configure the two ends need not bind them: whoever made them did.
func (d *Declarer) BindOwn(ends Shape, queue, exchange, key string, args amqp.Table) {
	if d.err != nil {
		return
	}
	d.bind(queue, exchange, key, args)
	if ends != Ours && link.Refused(d.err, amqp.AccessRefused) {
		d.err = nil
	}
}

// BindExchange binds the exchange destination to the exchange source.
func (d *Declarer) BindExchange(destination, source string, args amqp.Table) {
	d.must(fmt.Sprintf("bind exchange %q to exchange %q", destination, source), func(ch *amqp.Channel) error {
		return ch.ExchangeBind(destination, "", source, false, args)
	})
}

// RequireExchange fails if the broker says that there is no such exchange.
func (d *Declarer) RequireExchange(name string) {
	if err := d.try(passiveExchange(name)); !link.Refused(err, amqp.AccessRefused) {
		d.Fail(err)
	}
}

// RequireQueue fails if the broker says that there is no such queue.
func (d *Declarer) RequireQueue(name string) {
	if err := d.try(passiveQueue(name, nil)); !link.Refused(err, amqp.AccessRefused) {
		d.Fail(err)
	}
}

// Look returns a queue's counts without creating it. They are known only if it is [Present].
func (d *Declarer) Look(name string) (counts amqp.Queue, _ Presence) {
	presence, err := presenceOf(d.try(passiveQueue(name, &counts)))
	if err != nil {
		d.Fail(fmt.Errorf("inspect queue %q: %w", name, err))
	}
	return counts, presence
}

// Inspect is Look for a caller that gives a [Hidden] queue the benefit of the doubt.
func (d *Declarer) Inspect(name string) (counts amqp.Queue, exists bool) {
	counts, presence := d.Look(name)
	return counts, presence != Absent
}

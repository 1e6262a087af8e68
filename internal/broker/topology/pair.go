package topology

import (
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/broker/keeper"
)

const (
	// UnfinishedSuffix ends the name of the exchange that exists while a queue is being made.
	UnfinishedSuffix = ".new"

	// lockSuffix ends the name of the queue that a process holds while it deletes a dead one.
	lockSuffix = ".new-lock"
)

// Pair declares a quorum queue and the exchange of the same name, which must be the
// only way into it. It returns the worse of their shapes, and leaves binding them
// to the caller. If one is [Foreign], the other is not made.
func (d *Declarer) Pair(name string, args amqp.Table, kind string, exchangeArgs amqp.Table) Shape {
	first := func() Shape { return d.Exchange(name, kind, exchangeArgs) }
	second := func() Shape { return d.Queue(name, args) }
	if d.LacksExchange(name) {
		first, second = func() Shape { return d.unusedQueue(name, args) }, first
	}
	shape := first()
	if shape == Foreign {
		return shape
	}
	return max(shape, second())
}

// unusedQueue declares and saves a queue whose exchange does not exist.
//
// A broker that is killed while it makes a quorum queue leaves it dead for good. So
// the queue is marked as unfinished until it is safe, and gets its exchange only then.
// One that has the mark and no exchange never had a message, and is replaced if dead.
func (d *Declarer) unusedQueue(name string, args amqp.Table) Shape {
	mark := beside(name, UnfinishedSuffix)
	unfinished := func() bool { return d.try(passiveExchange(mark)) == nil && d.LacksExchange(name) }
	if _, presence := d.Look(name); presence == Absent {
		_ = d.try(activeExchange(mark, amqp.ExchangeFanout, false, nil)) // Permissions may name each queue.
	} else if unfinished() {
		keeper.Clear(d.session.Context(), d.session, name, beside(name, lockSuffix), unfinished)
	}
	shape := d.queue(name, true, args, nil)
	d.save()
	_ = d.call(func(ch *amqp.Channel) error { return ch.ExchangeDelete(mark, false, false) }) // After a refusal too.
	return shape
}

// LacksExchange reports whether the broker says that there is no such exchange.
func (d *Declarer) LacksExchange(name string) bool {
	return d.err == nil && link.Refused(d.call(passiveExchange(name)), amqp.NotFound)
}

package topology

import (
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/broker/keeper"
)

const (
	// markSuffix ends the name of the exchange that exists while a queue is being made.
	markSuffix = ".lvnew"

	// lockSuffix ends the name of the queue that a process holds while it deletes a dead one.
	lockSuffix = ".lvnew-lock"
)

// Pair declares a quorum queue and the exchange of the same name, which must be the
// only way into it. It returns the worse of their shapes, and leaves binding them
// to the caller. If the exchange is [Foreign], the queue is not made.
func (d *Declarer) Pair(name string, args amqp.Table, kind string, exchangeArgs amqp.Table) Shape {
	if d.LacksExchange(name) {
		shape := d.unusedQueue(name, args)
		d.unmark(name)
		return max(shape, d.Exchange(name, kind, exchangeArgs))
	}
	shape := d.Exchange(name, kind, exchangeArgs)
	if shape == Ours {
		d.unmark(name) // Its maker may have died while another finished the pair.
	}
	if shape == Foreign {
		return shape
	}
	return max(shape, d.Queue(name, args))
}

// unusedQueue declares and saves a queue whose exchange does not exist.
//
// A broker that is killed while it makes a quorum queue leaves it dead for good. So
// the queue is marked as unfinished until it is safe, and gets its exchange only then.
// One that has the mark and no exchange never had a message, and is replaced if dead.
func (d *Declarer) unusedQueue(name string, args amqp.Table) Shape {
	mark := beside(name, markSuffix)
	unfinished := func() bool { return d.try(passiveExchange(mark)) == nil && d.LacksExchange(name) }
	if _, presence := d.Look(name); presence == Absent {
		_ = d.try(activeExchange(mark, amqp.ExchangeFanout, false, nil)) // Permissions may name each queue.
	} else if unfinished() {
		d.Fail(keeper.Clear(d.session.Context(), d.session, name, beside(name, lockSuffix), unfinished))
	}
	shape := d.queue(name, true, args, nil)
	d.save()
	return shape
}

// unmark does nothing after a failure, so that the next try finds the mark.
func (d *Declarer) unmark(name string) {
	_ = d.try(func(ch *amqp.Channel) error { return ch.ExchangeDelete(beside(name, markSuffix), true, false) })
}

// LacksExchange reports whether the broker says that there is no such exchange.
func (d *Declarer) LacksExchange(name string) bool {
	return d.err == nil && link.Refused(d.call(passiveExchange(name)), amqp.NotFound)
}

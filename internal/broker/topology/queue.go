package topology

import (
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/broker/wire"
)

// The suffixes of a work queue's companions, which are part of the stored format.
const (
	RetrySuffix     = "-retry"
	HighRetrySuffix = "-retry-high"
	ErrorSuffix     = "-error"
	RequeueSuffix   = "-requeue"

	// MaxQueueName leaves room for the suffixes that every queue needs.
	MaxQueueName = wire.MaxName - len(RequeueSuffix)
)

// Work describes a work queue and what surrounds it.
type Work struct {
	Queue, ErrorQueue      string
	Classic, SingleActive  bool
	Exchange, ExchangeType string
	Keys                   []string
	Bindings, Unbind       []Binding
}

// Found says what declaring a [Work] met.
type Found struct {
	Queue, RetryQueue, ErrorQueue Shape

	Waiting  int  // Waiting counts the messages ready in the queue.
	Retry    bool // Retry says that a message sent to the retry exchange comes back in time.
	Requeue  bool // Requeue says that the requeue exchange routes any key.
	Error    bool // Error says that the error exchange does.
	Refusals []string

	// NotSingleActive says that SingleActive was asked for, and that the queue is
	// known to serve several consumers at once.
	NotSingleActive bool
}

// Declare makes the topology, from the end of a message's way to its start, so
// that nothing dead-letters into a gap.
func (w *Work) Declare(d *Declarer) (found Found) {
	failed, requeue := w.Queue+ErrorSuffix, w.Queue+RequeueSuffix

	errorExchange := d.Exchange(failed, amqp.ExchangeTopic, nil)
	found.ErrorQueue, found.Error = d.ErrorQueue(w.ErrorQueue), errorExchange != Foreign
	d.BindOwn(max(errorExchange, found.ErrorQueue), w.ErrorQueue, failed, "#", nil)
	if w.ErrorQueue != failed && errorExchange == Ours {
		// Left bound from before ErrorQueue was set, it would get a second copy.
		_ = d.try(func(ch *amqp.Channel) error { return ch.QueueUnbind(failed, "#", failed, nil) })
	}

	args, earlier := w.arguments()
	found.Queue = d.Queue(w.Queue, args, earlier...)
	if w.SingleActive && found.Queue == Foreign {
		found.NotSingleActive = lacksSingleActive(func(args amqp.Table) error { return d.declareQueue(w.Queue, args) })
	}
	requeueExchange := d.Exchange(requeue, amqp.ExchangeTopic, nil)
	d.BindOwn(max(found.Queue, requeueExchange), w.Queue, requeue, "#", nil)

	found.RetryQueue = w.declareRetry(d, RetrySuffix, requeueExchange)
	found.Retry, found.Requeue = found.RetryQueue != Foreign, requeueExchange != Foreign

	w.bind(d)
	counts, _ := d.Look(w.Queue)
	found.Waiting, found.Refusals = counts.Messages, d.Refusals()
	return found
}

// DeclareHighRetry makes the retry queue for high priorities, which few need.
func (w *Work) DeclareHighRetry(d *Declarer) Shape {
	name := w.Queue + HighRetrySuffix
	shape := w.declareRetry(d, HighRetrySuffix, Ours)
	if shape == Unknown { // The broker may not have said whether it exists, and a binding does.
		d.Bind(name, name, "#", nil)
	}
	return shape
}

// declareRetry leaves the rest alone once a part is of another shape.
func (w *Work) declareRetry(d *Declarer, suffix string, requeue Shape) Shape {
	name := w.Queue + suffix
	if requeue == Foreign {
		return Foreign
	}
	shape := max(requeue, d.Pair(name, DeadLettering(w.Queue+RequeueSuffix), amqp.ExchangeTopic, nil))
	if shape != Foreign {
		d.BindOwn(shape, name, name, "#", nil)
	}
	return shape
}

// Routes returns every binding that the config asks for.
func (w *Work) Routes() []Binding {
	routes := make([]Binding, 0, len(w.Keys)+len(w.Bindings))
	for _, key := range w.Keys {
		routes = append(routes, Binding{Exchange: w.Exchange, Key: key})
	}
	return append(routes, w.Bindings...)
}

// bind adds before it removes, so that a message which both match is not missed.
func (w *Work) bind(d *Declarer) {
	if w.ExchangeType != "" {
		d.Exchange(w.Exchange, w.ExchangeType, nil)
	}
	for _, b := range w.Routes() {
		args, err := b.arguments()
		d.Fail(err)
		d.Bind(w.Queue, b.Exchange, b.Key, args)
	}
	for _, b := range w.Unbind {
		args, err := b.arguments()
		d.Fail(err)
		d.must(fmt.Sprintf("unbind queue %q from exchange %q", w.Queue, b.Exchange), func(ch *amqp.Channel) error {
			return ch.QueueUnbind(w.Queue, b.Key, b.Exchange, args)
		})
	}
}

package ladder

import (
	"fmt"
	"math/bits"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/broker/topology"
	"github.com/leveret-mq/leveret/internal/broker/wire"
)

func (l *Ladder) due() string           { return l.prefix + ".due" }
func (l *Ladder) drain() string         { return l.prefix + ".drain" }
func (l *Ladder) sink() string          { return l.prefix + ".sink" }
func (l *Ladder) undeliverable() string { return l.prefix + UndeliverableSuffix }

func (l *Ladder) gate(to Destination) string { return l.prefix + ".if." + to.hash() }
func (l *Ladder) exit(to Destination) string { return l.prefix + ".go." + to.hash() }

func orElse(exchange string) amqp.Table { return amqp.Table{"alternate-exchange": exchange} }

func matching(header string, value any) amqp.Table {
	return amqp.Table{"x-match": "all", header: value}
}

func waiting(millis int64, next string) amqp.Table {
	args := topology.DeadLettering(next)
	args["x-message-ttl"] = millis
	return args
}

// bindLevels is the cheap part of declareLevels, and fails if a queue or exchange is gone.
func (l *Ladder) bindLevels(d *topology.Declarer, s side, levels uint32) {
	if levels&1 != 0 && s != triple {
		d.Bind(l.undeliverable(), l.undeliverable(), "", nil)
		d.RequireExchange(l.due())
	}
	for ; levels != 0; levels &= levels - 1 {
		l.bindLevel(d, s, bits.TrailingZeros32(levels), topology.Ours)
	}
}

func (l *Ladder) bindLevel(d *topology.Declarer, s side, k int, shape topology.Shape) {
	name := l.names[s][k]
	if s != triple {
		d.BindOwn(shape, name, name, "", matching(levelHeaders[k], true))
		return
	}
	d.Bind(name, name, "", nil)
	d.BindExchange(name, l.names[plain][k+1], matching(tripleHeaders[k], true))
}

// declareLevels declares a side's levels from up to but not including to. It goes
// from the bottom up, so that a level which exists always has a whole way down.
func (l *Ladder) declareLevels(d *topology.Declarer, s side, from, to int) {
	if from == 0 && to > 0 && s != triple {
		lost := l.undeliverable()
		ends := topology.Unknown
		// Any shape of queue will do, and comparing an older one would log an error every time.
		if d.LacksExchange(lost) {
			ends = d.Pair(lost, topology.Keeping(), amqp.ExchangeFanout, nil)
		} else if exact(d, lost, d.Exchange(lost, amqp.ExchangeFanout, nil)); !present(d, lost) {
			ends = d.ErrorQueue(lost)
		}
		d.BindOwn(ends, lost, lost, "", nil)
		exact(d, l.due(), d.Exchange(l.due(), amqp.ExchangeHeaders, orElse(lost)))
	}
	for k := from; k < to; k++ {
		name, wait, kind := l.names[s][k], Step<<k, amqp.ExchangeHeaders
		if s == triple {
			wait, kind = 3*wait, amqp.ExchangeFanout
		}
		below := l.below(s, k)
		l.bindLevel(d, s, k, exact(d, name, d.Pair(name, waiting(wait.Milliseconds(), below), kind, orElse(below))))
	}
}

func (l *Ladder) below(s side, k int) string {
	switch {
	case k == 0:
		return l.due()
	case s == triple:
		return l.names[plain][k-1]
	}
	return l.names[s][k-1]
}

func present(d *topology.Declarer, queue string) bool {
	_, presence := d.Look(queue)
	return presence == topology.Present
}

// exact fails on a part of another shape, which could deliver early or not at all.
func exact(d *topology.Declarer, name string, shape topology.Shape) topology.Shape {
	if refusals := d.Refusals(); shape == topology.Foreign && len(refusals) > 0 {
		d.Fail(fmt.Errorf("%q is part of the delay ladder but has another shape; remove it or set another DelayPrefix: %s",
			name, refusals[len(refusals)-1]))
	}
	return shape
}

func requireDestination(d *topology.Declarer, to Destination) {
	if to.IsExchange() {
		d.RequireExchange(to.Name())
	} else {
		d.RequireQueue(to.Name())
	}
}

// declareLanding makes the way from the ladder to a destination. A queue that
// cannot dead-letter holds up all that it has, so each destination gets its own.
func (l *Ladder) declareLanding(d *topology.Declarer, to Destination) {
	name, exit := LandingName(l.prefix, to), l.exit(to)
	if to.IsExchange() {
		l.declareDrain(d)
		exact(d, l.drain(), d.Exchange(l.drain(), amqp.ExchangeFanout, nil))
		exact(d, l.gate(to), d.AutoDeleteExchange(l.gate(to), amqp.ExchangeHeaders, orElse(l.drain())))
	}
	exact(d, exit, d.Exchange(exit, amqp.ExchangeFanout, orElse(l.undeliverable())))
	exact(d, name, d.Pair(name, waiting(0, exit), amqp.ExchangeFanout, orElse(l.undeliverable())))
	l.bindLanding(d, to)
}

// bindLanding is the cheap part of declareLanding, and fails if a queue or exchange
// is gone. Deleting the destination takes its bindings too, which makes its
// messages undeliverable.
//
// A message that nobody subscribes to would block the landing queue, so beside an
// exchange there is a way to the drain. It must go when the exchange does, or it
// would swallow every message. So it leads through a gate, which the broker deletes
// with its only binding: one to the exchange, which matches nothing.
func (l *Ladder) bindLanding(d *topology.Declarer, to Destination) {
	name, exit := LandingName(l.prefix, to), l.exit(to)
	if to.IsExchange() {
		d.BindExchange(to.Name(), l.gate(to), matching(wire.HeaderLanding, "nothing"))
		d.Bind(l.drain(), l.drain(), "", nil)
		d.BindExchange(to.Name(), exit, nil)
		d.BindExchange(l.gate(to), exit, nil)
	} else {
		d.Bind(to.Name(), exit, "", nil)
	}
	d.Bind(name, name, "", nil)
	d.BindExchange(name, l.due(), matching(wire.HeaderLanding, string(to)))
}

func (l *Ladder) declareDrain(d *topology.Declarer) {
	exact(d, l.drain(), d.Queue(l.drain(), amqp.Table{"x-queue-type": "classic", "x-max-length": int64(0), "x-overflow": "drop-head"}))
}

// declareDirect binds a destination as format 1 did, for a user who can make no
// landing queue. The two ways match different headers, so no message takes both.
func (l *Ladder) declareDirect(d *topology.Declarer, to Destination) {
	match := matching(wire.HeaderDestination, string(to))
	if !to.IsExchange() {
		d.Bind(to.Name(), l.due(), "", match)
		return
	}
	nothing := l.drainOrSink(d)
	d.BindExchange(to.Name(), l.due(), match)
	d.Bind(nothing, l.due(), "", match)
}

// drainOrSink returns a queue that holds nothing. The user may be unable to make
// one, and whoever built the ladder made that of their own format.
func (l *Ladder) drainOrSink(d *topology.Declarer) string {
	if present(d, l.drain()) {
		return l.drain()
	}
	if _, exists := d.Inspect(l.sink()); exists {
		return l.sink()
	}
	l.declareDrain(d)
	return l.drain()
}

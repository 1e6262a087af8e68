package ladder

import (
	"context"
	"math/bits"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/broker/topology"
	"github.com/leveret-mq/leveret/internal/broker/wire"
	"github.com/leveret-mq/leveret/internal/pace"
)

// Each stop costs the broker a write to disk. Triple level k waits 3 x Step << k, so
// it stands in for levels k and k+1, and saves the average delay a third of its stops.

var tripleHeaders = numbered(wire.HeaderLevel + "triple-")

// triplesOf returns the lower bit of each pair of neighbours that are set in steps.
func triplesOf(steps uint32) (triples uint32) {
	for steps&(steps>>1) != 0 {
		k := bits.Len32(steps&(steps>>1)) - 1
		triples, steps = triples|1<<k, steps&^(3<<k)
	}
	return triples
}

// markTriples puts the headers of triples in place of their levels', or the other way round.
func markTriples(headers amqp.Table, triples uint32, on bool) {
	set := func(name string, on bool) {
		if delete(headers, name); on {
			headers[name] = true
		}
	}
	for ; triples != 0; triples &= triples - 1 {
		k := bits.TrailingZeros32(triples)
		set(tripleHeaders[k], on)
		set(levelHeaders[k], !on)
		set(levelHeaders[k+1], !on)
	}
}

// ensureTriples declares them up to height, and reports whether they can be had.
// The plain levels that they stand in for must be there.
func (l *Ladder) ensureTriples(ctx context.Context, session *link.Session, height int, to Destination) (bool, error) {
	if w := l.use(session, triple, height, to); w.side != triple || w.standing >= height {
		return w.side == triple, nil
	}
	if err := pace.Take(ctx, l.turn); err != nil {
		return false, err
	}
	defer func() { <-l.turn }()
	var err error
	w := l.use(session, triple, height, to)
	if w.side == triple && w.standing < height {
		if w.side, err = l.raise(ctx, session, triple, w.standing, height); err != nil {
			return false, refusal(wire.ErrRejected, err)
		}
	}
	return w.side == triple, nil
}

func (l *Ladder) declareTriple(d *topology.Declarer, k int) {
	name, below := l.names[triple][k], l.below(plain, k)
	exact(d, name, d.Pair(name, waiting((3*Step<<k).Milliseconds(), below), amqp.ExchangeFanout, orElse(below)))
	d.Bind(name, name, "", nil)
	d.BindExchange(name, l.names[plain][k+1], matching(tripleHeaders[k], true))
}

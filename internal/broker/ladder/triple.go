package ladder

import (
	"math/bits"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/broker/wire"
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

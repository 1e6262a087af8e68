// Package ladder delays messages inside the broker, without a plugin.
//
// Level k is a queue in which every message waits Step << k, so none ever waits
// behind a longer one. A delay is written in binary, one header for each set
// bit, and the message falls through the levels from the top, stopping in those
// whose header it has, or in a triple level for two of them. Below level 0 it passes
// through its destination's landing queue, where it alone waits if the destination is full.
package ladder

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"math/bits"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/broker/wire"
)

const (
	// Step is the wait in level 0. Delays are rounded up to it.
	Step = 125 * time.Millisecond
	// Levels is the height of a full ladder.
	Levels = 29
	// Max is the longest delay: two years.
	Max = 730 * 24 * time.Hour

	// DefaultPrefix starts the names of the ladder's queues and exchanges.
	DefaultPrefix = "leveret.delay"
	// UndeliverableSuffix ends the name of the queue for messages whose destination is gone.
	UndeliverableSuffix = ".undeliverable"
	// HighSuffix follows the prefix in the levels for high priorities.
	HighSuffix = ".high"
	// TripleSuffix follows it in the levels that stand in for two.
	TripleSuffix = ".triple"
	// MaxPrefix leaves room for the longest suffix.
	MaxPrefix = wire.MaxName - len(UndeliverableSuffix)
)

var levelHeaders = numbered(wire.HeaderLevel)

func numbered(stem string) (names [Levels]string) {
	for k := range names {
		names[k] = fmt.Sprintf("%s%02d", stem, k)
	}
	return names
}

// LevelName returns the name of level k's queue and exchange.
func LevelName(set string, k int) string { return fmt.Sprintf("%s.%02d", set, k) }

// Steps returns a delay, from above zero to Max, in steps, rounded up.
func Steps(delay time.Duration) uint32 { return uint32((delay + Step - 1) / Step) }

// Destination is where a message goes when it is due, as its header spells it.
type Destination string

// ToQueue returns the destination of a queue.
func ToQueue(name string) Destination { return Destination("q:" + name) }

// ToExchange returns the destination of an exchange.
func ToExchange(name string) Destination { return Destination("x:" + name) }

// Name returns the name of the queue or exchange.
func (d Destination) Name() string { return string(d[min(2, len(d)):]) }

// IsExchange reports whether d is an exchange.
func (d Destination) IsExchange() bool { return d == ToExchange(d.Name()) }

// DestinationOf returns where a delayed message of any format was bound, or "".
func DestinationOf(headers amqp.Table) Destination {
	landing, _ := headers[wire.HeaderLanding].(string)
	direct, _ := headers[wire.HeaderDestination].(string)
	return Destination(cmp.Or(landing, direct))
}

// LandingName returns the name of a destination's landing queue and exchange. It
// has a hash and not the name, so that it always fits, and so that a policy for
// the destination does not match it too.
func LandingName(prefix string, to Destination) string { return prefix + ".to." + to.hash() }

func (d Destination) hash() string {
	sum := sha256.Sum256([]byte(d))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:10])
}

// mark adds the headers that steer a message, and returns the level to enter at.
func mark(headers amqp.Table, delay time.Duration, to Destination) (top int) {
	headers[wire.HeaderLanding] = string(to)
	for steps := Steps(delay); steps != 0; steps &= steps - 1 {
		top = bits.TrailingZeros32(steps)
		headers[levelHeaders[top]] = true
	}
	return top
}

package ladder

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/amqp/confirm"
	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/broker/keeper"
	"github.com/leveret-mq/leveret/internal/broker/topology"
	"github.com/leveret-mq/leveret/internal/broker/wire"
	"github.com/leveret-mq/leveret/internal/pace"
)

// side is a set of levels.
type side int

const (
	plain  side = iota
	high        // See [topology.IsHigh].
	triple      // These hang from the plain ones.
	sides
)

var suffixes = [sides]string{high: ".high", triple: ".triple"}

// Sets returns the start of the names in each set of levels, for [LevelName].
func Sets(prefix string) (sets [sides]string) {
	for s, suffix := range suffixes {
		sets[s] = prefix + suffix
	}
	return sets
}

// Ladder routes messages into the levels of one prefix, which it declares as needed.
type Ladder struct {
	// Warn, unless nil, gets the ladder's warnings. Set it before the first use.
	Warn func(error)

	// Keeper looks after the ladder's queues, and the others of its connection.
	Keeper *keeper.Keeper

	prefix string
	names  [sides][Levels]string
	turn   chan struct{} // Lets one caller declare while the others wait for its result.
	duty   *keeper.Duty

	warnedOfHigh, warnedOfLanding sync.Once

	mu     sync.Mutex
	known  *known
	tended tended
}

// New returns the ladder of prefix. It declares nothing yet.
func New(prefix string) *Ladder {
	l := &Ladder{prefix: prefix, turn: make(chan struct{}, 1)}
	for s, set := range Sets(prefix) {
		for k := range Levels {
			l.names[s][k] = LevelName(set, k)
		}
	}
	l.Keeper = keeper.New(l.warn)
	l.duty = l.Keeper.Duty(l.round, l.warn)
	return l
}

// Prefix returns the start of the ladder's names.
func (l *Ladder) Prefix() string { return l.prefix }

func (l *Ladder) warn(err error) {
	if l.Warn != nil {
		l.Warn(err)
	}
}

// Route makes m wait for delay, from above zero to Max, and then go to its
// destination under its own key. m must have its priority, and a header table of
// its own.
func (l *Ladder) Route(m *confirm.Message, delay time.Duration, to Destination) {
	top, s, triples := mark(m.Headers, delay, to), plain, triplesOf(Steps(delay))
	if topology.IsHigh(m.Priority) {
		s, triples = high, 0
	}
	wire.StampDue(m.Headers, delay)
	m.Exchange, m.Mandatory = l.names[s][top], true
	m.Reserve += wire.DeathSize(bits.OnesCount32(Steps(delay))+1, len(l.prefix)+len(UndeliverableSuffix), m.Key)
	steeredBy := wire.HeaderLanding
	m.Before = func(ctx context.Context, session *link.Session) error {
		w, err := l.ensure(ctx, session, s, top+1, to)
		if err != nil {
			return err
		}
		m.Exchange = l.names[w.side][top]
		if header := w.header(); header != steeredBy {
			delete(m.Headers, steeredBy)
			m.Headers[header], steeredBy = string(to), header
		}
		if triples == 0 {
			return nil
		}
		usable, err := l.ensureTriples(ctx, session, bits.Len32(triples), to)
		markTriples(m.Headers, triples, usable)
		return err
	}
}

// way is how a message can go now, and what is still missing for that.
type way struct {
	side     side
	standing int // How high that side is known to be.
	bound    bool
	direct   bool // The destination has no landing queue.
}

func (w way) header() string {
	if w.direct {
		return wire.HeaderDestination
	}
	return wire.HeaderLanding
}

// ensure declares what is missing, one part at a time.
func (l *Ladder) ensure(ctx context.Context, session *link.Session, s side, height int, to Destination) (way, error) {
	if w := l.use(session, s, height, to); w.standing >= height && w.bound {
		return w, nil
	}
	err := pace.Take(ctx, l.turn)
	if err != nil {
		return way{}, err
	}
	defer func() { <-l.turn }()
	w := l.use(session, s, height, to)
	if w.standing < height {
		if w.side, err = l.raise(ctx, session, w.side, w.standing, height); err != nil {
			return w, refusal(wire.ErrRejected, err)
		}
	}
	if !w.bound {
		w.direct, err = l.connect(ctx, session, to)
		if link.Refused(err, amqp.NotFound) && !to.IsExchange() {
			return w, refusal(wire.ErrUnroutable, err)
		} else if err != nil {
			return w, refusal(wire.ErrRejected, err)
		}
	}
	return w, nil
}

// raise declares levels up to height, and returns the side that has them.
func (l *Ladder) raise(ctx context.Context, session *link.Session, s side, standing, height int) (side, error) {
	err := topology.Run(ctx, session, func(d *topology.Declarer) { l.declareLevels(d, s, standing, height) })
	if err == nil {
		l.note(session, func(k *known) {
			k.height[s], k.usedHeight[s] = max(k.height[s], height), max(k.usedHeight[s], height)
			l.tended.height[s] = max(l.tended.height[s], height)
		})
	}
	if s == plain || !topology.NotAllowed(err) {
		return s, err
	}
	if s == high {
		if _, err := l.raise(ctx, session, plain, 0, height); err != nil {
			return plain, err
		}
		l.warnedOfHigh.Do(func() {
			l.warn(fmt.Errorf("delays with a priority above 4 wait beside the others, and can make them late: %w", err))
		})
	}
	l.note(session, func(k *known) { k.refused[s] = true })
	return plain, nil
}

// connect binds a destination, and reports whether that is without a landing queue.
func (l *Ladder) connect(ctx context.Context, session *link.Session, to Destination) (direct bool, err error) {
	err = topology.Run(ctx, session, func(d *topology.Declarer) { requireDestination(d, to) })
	if err != nil { // A mistyped name must leave nothing behind.
		return false, err
	}
	err = topology.Run(ctx, session, func(d *topology.Declarer) { l.declareLanding(d, to) })
	if cause := err; topology.NotAllowed(cause) {
		if err = topology.Run(ctx, session, func(d *topology.Declarer) { l.declareDirect(d, to) }); err == nil {
			direct = true
			l.warnedOfLanding.Do(func() {
				l.warn(fmt.Errorf("delays for %q have no landing queue, so if it is full they hold up all others: %w", to.Name(), cause))
			})
		}
	}
	if err == nil {
		l.note(session, func(k *known) {
			k.bound[to] = &binding{direct: direct, used: true}
			if !direct {
				l.tended.add(to)
			}
		})
	}
	return direct, err
}

func refusal(kind, err error) error {
	if errors.Is(err, link.ErrLost) {
		return err
	}
	return fmt.Errorf("%w: %w", kind, err)
}

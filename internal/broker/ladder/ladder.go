package ladder

import (
	"context"
	"fmt"
	"math/bits"
	"sync"
	"time"

	"github.com/leveret-mq/leveret/internal/amqp/confirm"
	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/broker/keeper"
	"github.com/leveret-mq/leveret/internal/broker/topology"
	"github.com/leveret-mq/leveret/internal/broker/wire"
)

// side is a set of levels.
type side int

const (
	plain  side = iota
	high        // See [topology.IsHigh].
	triple      // These hang from the plain ones.
	sides
)

var suffixes = [sides]string{high: HighSuffix, triple: TripleSuffix}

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
	m.Before = func(ctx context.Context, session *link.Session) (err error) {
		if m.Exchange, err = l.entrance(ctx, session, s, top); err != nil {
			return err
		}
		direct, err := l.ensureWay(ctx, session, to)
		if err != nil {
			return err
		}
		header := wire.HeaderLanding
		if direct {
			header = wire.HeaderDestination
		}
		if header != steeredBy {
			delete(m.Headers, steeredBy)
			m.Headers[header], steeredBy = string(to), header
		}
		if triples == 0 {
			return nil
		}
		refused, err := l.ensureLevels(ctx, session, triple, triples)
		markTriples(m.Headers, triples, refused == nil)
		return err
	}
}

// entrance returns the exchange of level top, once there is a whole way down from it.
func (l *Ladder) entrance(ctx context.Context, session *link.Session, s side, top int) (string, error) {
	refused, err := l.ensureLevels(ctx, session, s, 1<<(top+1)-1)
	if refused == nil {
		return l.names[s][top], err
	}
	name, err := l.entrance(ctx, session, plain, top)
	if err == nil {
		l.warnedOfHigh.Do(func() {
			l.warn(fmt.Errorf("delays with a priority above 4 wait beside the others, and can make them late: %w", refused))
		})
	}
	return name, err
}

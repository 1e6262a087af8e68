package ladder

import (
	"context"
	"errors"
	"fmt"
	"math/bits"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/broker/topology"
	"github.com/leveret-mq/leveret/internal/broker/wire"
	"github.com/leveret-mq/leveret/internal/pace"
)

// ensureLevels makes sure of some levels of a side, one bit for each. It returns why
// a side other than the plain one cannot be had, or else any other trouble.
func (l *Ladder) ensureLevels(ctx context.Context, session *link.Session, s side, levels uint32) (refused, err error) {
	missing, refused := l.useLevels(session, s, levels)
	if missing == 0 {
		return refused, nil
	}
	if err := pace.Take(ctx, l.turn); err != nil {
		return nil, err
	}
	defer func() { <-l.turn }()
	if missing, refused = l.useLevels(session, s, levels); missing == 0 {
		return refused, nil
	}
	switch err := l.assertLevels(ctx, session, s, missing); {
	case s != plain && topology.NotAllowed(err):
		l.note(session, func(k *known) { k.refused[s] = err })
		return err, nil
	case err != nil:
		return nil, refusal(wire.ErrRejected, err)
	}
	l.note(session, func(k *known) {
		k.levels[s] |= missing
		k.usedLevels[s] |= missing
		l.tended.height[s] = max(l.tended.height[s], bits.Len32(missing))
	})
	return nil, nil
}

// assertLevels only binds again what this process has built before, unless that fails.
func (l *Ladder) assertLevels(ctx context.Context, session *link.Session, s side, levels uint32) error {
	l.mu.Lock()
	built := l.tended.height[s]
	l.mu.Unlock()
	from, to := bits.TrailingZeros32(levels), bits.Len32(levels)
	if s == triple { // Whoever looks for levels stops at the first gap.
		from = 0
	}
	if to <= built && topology.Run(ctx, session, func(d *topology.Declarer) { l.bindLevels(d, s, levels) }) == nil {
		return nil
	}
	return topology.Run(ctx, session, func(d *topology.Declarer) { l.declareLevels(d, s, from, to) })
}

// ensureWay binds a destination, and reports whether that is without a landing queue.
func (l *Ladder) ensureWay(ctx context.Context, session *link.Session, to Destination) (direct bool, err error) {
	if bound, direct := l.useWay(session, to); bound {
		return direct, nil
	}
	if err := pace.Take(ctx, l.turn); err != nil {
		return false, err
	}
	defer func() { <-l.turn }()
	if bound, direct := l.useWay(session, to); bound {
		return direct, nil
	}
	switch direct, err = l.assertWay(ctx, session, to); {
	case link.Refused(err, amqp.NotFound) && !to.IsExchange():
		return false, refusal(wire.ErrUnroutable, err)
	case err != nil:
		return false, refusal(wire.ErrRejected, err)
	}
	l.note(session, func(k *known) {
		k.bound[to] = &binding{direct: direct, used: true}
		if !direct {
			l.tended.add(to, true)
		}
	})
	return direct, nil
}

// assertWay is to a destination what assertLevels is to levels.
func (l *Ladder) assertWay(ctx context.Context, session *link.Session, to Destination) (direct bool, err error) {
	run := func(declare func(*topology.Declarer, Destination)) error {
		return topology.Run(ctx, session, func(d *topology.Declarer) { declare(d, to) })
	}
	l.mu.Lock()
	built := l.tended.landings[to]
	l.mu.Unlock()
	if built && run(l.bindLanding) == nil {
		return false, nil
	}
	// A mistyped name must leave nothing behind, and a deleted exchange not get its gate back.
	if err := run(requireDestination); err != nil {
		return false, err
	}
	cause := run(l.declareLanding)
	if !topology.NotAllowed(cause) {
		return false, cause
	}
	if err := run(l.declareDirect); err != nil {
		return false, err
	}
	l.warnedOfLanding.Do(func() {
		l.warn(fmt.Errorf("delays for %q have no landing queue, so if it is full they hold up all others: %w", to.Name(), cause))
	})
	return true, nil
}

func refusal(kind, err error) error {
	if errors.Is(err, link.ErrLost) {
		return err
	}
	return fmt.Errorf("%w: %w", kind, err)
}

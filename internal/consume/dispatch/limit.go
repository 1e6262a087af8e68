package dispatch

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/leveret-mq/leveret/internal/pace"
)

// Limit bounds the runs of several dispatchers together. They take turns in order
// of arrival, so that none starves. The zero value limits nothing.
type Limit struct {
	slots chan struct{}
	pacer *rate.Limiter
}

// NewLimit allows a number of runs at once, and a number of starts a second.
// Zero means no limit of that kind.
func NewLimit(runs int, perSecond float64) *Limit {
	l := &Limit{}
	if runs > 0 {
		l.slots = make(chan struct{}, runs)
	}
	if perSecond > 0 {
		l.pacer = pace.Evenly(perSecond)
	}
	return l
}

// enter waits for a turn, which leave must end. It reports false if ctx ended.
func (l *Limit) enter(ctx context.Context) bool {
	if l.slots != nil && pace.Take(ctx, l.slots) != nil {
		return false
	}
	if l.pacer != nil && l.pacer.Wait(ctx) != nil {
		l.leave()
		return false
	}
	return true
}

func (l *Limit) leave() {
	if l.slots != nil {
		<-l.slots
	}
}

// gate is what one dispatcher's runs must pass: its own rate, a shared limit, or both.
type gate struct {
	*Limit
	own  *rate.Limiter // Set only beside a shared limit.
	turn chan struct{} // Lets one worker at a time wait for own.
}

func newGate(perSecond float64, shared *Limit) *gate {
	switch own := NewLimit(0, perSecond); {
	case shared != nil:
		return &gate{Limit: shared, own: own.pacer, turn: make(chan struct{}, 1)}
	case own.pacer != nil:
		return &gate{Limit: own}
	}
	return nil
}

// enter waits for the own rate outside the shared limit, where it would keep others
// from a slot. It uses the token only afterwards, or starts would bunch up behind
// a full limit.
func (g *gate) enter(ctx context.Context) bool {
	if g.own == nil {
		return g.Limit.enter(ctx)
	}
	if pace.Take(ctx, g.turn) != nil {
		return false
	}
	defer func() { <-g.turn }()
	var overslept time.Duration
	if lacking := 1 - g.own.Tokens(); lacking > 0 {
		due := time.Now().Add(time.Duration(min(lacking/float64(g.own.Limit()), 1e9) * float64(time.Second)))
		if !pace.Sleep(ctx, time.Until(due)) {
			return false
		}
		overslept = min(time.Since(due), pace.TimerSlack)
	}
	if !g.Limit.enter(ctx) {
		return false
	}
	g.own.ReserveN(time.Now().Add(-overslept), 1)
	return true
}

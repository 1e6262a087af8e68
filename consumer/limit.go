package consumer

import (
	"context"
	"fmt"
	"math"

	"golang.org/x/time/rate"
)

// Limit bounds the handlers of several consumers together. They take turns in
// order of arrival, so no queue starves. The wait is outside Config.Timeout.
type Limit struct {
	slots chan struct{}
	pacer *rate.Limiter
}

// NewLimit allows a number of handlers at once, and a number of starts a second.
// Zero means no limit of that kind.
func NewLimit(handlers int, perSecond float64) (*Limit, error) {
	if handlers < 0 {
		return nil, fmt.Errorf("consumer: the limit on handlers is %d; use 1 or more, or 0 for none", handlers)
	}
	if err := checkRate("the rate", perSecond); err != nil {
		return nil, fmt.Errorf("consumer: %w", err)
	}
	l := rateLimit(perSecond)
	if handlers > 0 {
		l.slots = make(chan struct{}, handlers)
	}
	return l, nil
}

func rateLimit(perSecond float64) *Limit {
	if perSecond == 0 {
		return &Limit{}
	}
	return &Limit{pacer: rate.NewLimiter(rate.Limit(perSecond), 1)}
}

func checkRate(field string, perSecond float64) error {
	if perSecond < 0 || math.IsNaN(perSecond) || math.IsInf(perSecond, 0) {
		return fmt.Errorf("%s is %v; use a positive number of starts a second, or 0 for no limit", field, perSecond)
	}
	return nil
}

// enter waits for a turn, which leave must end. It reports false if ctx ended.
func (l *Limit) enter(ctx context.Context) bool {
	if l == nil {
		return true
	}
	if l.slots != nil {
		select {
		case l.slots <- struct{}{}:
		case <-ctx.Done():
			return false
		}
	}
	if l.pacer != nil && l.pacer.Wait(ctx) != nil {
		l.leave()
		return false
	}
	return true
}

func (l *Limit) leave() {
	if l != nil && l.slots != nil {
		<-l.slots
	}
}

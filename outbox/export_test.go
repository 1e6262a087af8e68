package outbox

import (
	"context"
	"sync"
	"testing"
	"time"
)

// Listen runs a relay's listener until the end of the test.
func Listen(t *testing.T, b *Box) (wake <-chan struct{}, listening func() bool) {
	l := &listener{wake: make(chan struct{}, 1)}
	var running sync.WaitGroup
	running.Go(func() { l.run(t.Context(), b.pool) })
	t.Cleanup(running.Wait)
	return l.wake, l.listening.Load
}

// Stepper returns a function that moves one batch as a relay does, to nowhere.
func Stepper(ctx context.Context, b *Box, timed bool) func() (int, error) {
	const holder = 1
	c := newCursor(b, holder, timed)
	return func() (int, error) {
		if _, _, err := b.lease(ctx, holder); err != nil {
			return 0, err
		}
		rows, _, err := c.take(ctx)
		if err != nil {
			return 0, err
		}
		for i := range rows {
			rows[i].fate = sent
		}
		return len(rows), b.settle(ctx, holder, rows)
	}
}

// SweepOften spares a test the wait of a minute.
func SweepOften(b *Box) { b.sweepEvery = 50 * time.Millisecond }

// LookPatiently lets a writer's look for a relay finish on a busy machine.
func LookPatiently(b *Box) { b.lookTimeout = time.Hour }

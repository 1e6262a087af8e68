// Package pace holds the waits that Leveret's loops and deadlines share.
package pace

import (
	"context"
	"math/rand/v2"
	"time"
)

// Sleep waits for d and reports whether ctx is still alive.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// Backoff sleeps after a number of failures in a row, counted from 0: for 50 ms
// doubled each time up to limit, less up to half as jitter.
func Backoff(ctx context.Context, failures int, limit time.Duration) bool {
	d := min(50*time.Millisecond<<min(failures, 16), limit)
	return Sleep(ctx, d-rand.N(d/2))
}

// Early returns a context that ends before ctx's deadline by 1/share of the
// time left, and by no more than limit. That leaves time to clean up.
func Early(ctx context.Context, share int, limit time.Duration) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, deadline.Add(-min(time.Until(deadline)/time.Duration(share), limit)))
}

// Closed reports whether done is closed, without waiting.
func Closed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// Await waits until done is closed. It returns ctx's error if that ends first.
func Await(ctx context.Context, done <-chan struct{}) error {
	if Closed(done) {
		return nil
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// BeforeCleanup is Early with the margin that a Start or Stop leaves to the hooks
// after it. Once its deadline has passed, fx runs no more of them.
func BeforeCleanup(ctx context.Context) (context.Context, context.CancelFunc) {
	return Early(ctx, 10, time.Second)
}

// Take waits for room in slots, and takes it. It first tries without ctx, whose
// channel many callers would contend for.
func Take(ctx context.Context, slots chan<- struct{}) error {
	select {
	case slots <- struct{}{}:
		return nil
	default:
	}
	select {
	case slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

package main

import (
	"context"

	"github.com/leveret-mq/leveret/monitoring"
)

// report is what an error tracker is told.
type report struct {
	Queue, ID, Stack string
	Err              error
}

// tracker is a monitor that passes panics and parked messages to an error tracker.
// That is a network call, so it is kept off the path of the message.
type tracker struct {
	send    func(report)
	reports chan report
	stop    chan struct{}
	done    chan struct{}
}

func newTracker(send func(report)) *tracker {
	return &tracker{send: send, reports: make(chan report, 100), stop: make(chan struct{}), done: make(chan struct{})}
}

func (t *tracker) Observe(_ context.Context, e monitoring.Event) {
	if !e.Parked && e.Kind != monitoring.Panic {
		return
	}
	select {
	case t.reports <- report{Queue: e.Queue, ID: e.ID, Stack: e.Stack, Err: e.Err}:
	default: // A slow tracker loses a report. The message itself is safe.
	}
}

// Start is called by leveret.Module before anything else starts.
func (t *tracker) Start(context.Context) error {
	go func() {
		defer close(t.done)
		for {
			select {
			case r := <-t.reports:
				t.send(r)
			case <-t.stop:
				for range len(t.reports) {
					t.send(<-t.reports)
				}
				return
			}
		}
	}()
	return nil
}

// Stop is called after everything else has stopped, and flushes the last reports.
func (t *tracker) Stop(ctx context.Context) error {
	close(t.stop)
	select {
	case <-t.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

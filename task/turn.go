package task

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/internal/broker/ladder"
	"github.com/leveret-mq/leveret/internal/hostshare"
	"github.com/leveret-mq/leveret/internal/pace"
	"github.com/leveret-mq/leveret/monitoring"
)

// turns decides when the tasks of one run may make their requests.
type turns struct {
	open    context.Context // Stop cancels it.
	monitor monitoring.Monitor
	hosts   *hostshare.Share
	seed    maphash.Seed

	// pacer is nil without a Rate. It is not part of the consumers' Limit, which
	// would charge for tasks that only step aside.
	pacer *rate.Limiter
}

func newTurns(open context.Context, cfg *WorkerConfig, monitor monitoring.Monitor) *turns {
	t := &turns{open: open, monitor: monitor, hosts: hostshare.New(cfg.Concurrency), seed: maphash.MakeSeed()}
	if cfg.Rate > 0 {
		t.pacer = pace.Evenly(cfg.Rate)
	}
	return t
}

// take calls exchange in c's turn, or returns how long c must step aside for.
// Under the mock t is nil, and nothing waits.
func (t *turns) take(ctx context.Context, from *consumer.Consumer, c *call, exchange func()) (wait time.Duration) {
	if t == nil || c.Task.expiredAt(time.Now()) {
		exchange()
		return 0
	}
	key := maphash.Comparable(t.seed, [2]string{strings.ToLower(c.target.Hostname()), port(c.target)})
	if t.pacer != nil {
		if refusal := t.hosts.Check(key, c.Task.Timeout, time.Now()); refusal.Wait > 0 {
			return t.stepAside(ctx, c, refusal)
		}
		if !t.pace(ctx, from) {
			return ladder.Step
		}
	}
	turn, refusal := t.hosts.Begin(key, c.Task.Timeout, time.Now())
	if refusal.Wait > 0 {
		return t.stepAside(ctx, c, refusal)
	}
	if turn.Hogs {
		t.monitor.Observe(ctx, monitoring.Event{Kind: monitoring.Warning, Queue: c.Queue, Err: fmt.Errorf(
			"host %s answers slowly and has nearly every worker, so tasks for other hosts wait; raise the concurrency, or give its tasks a worker of their own", c.host())})
	}
	defer func() { t.hosts.End(turn, c.outcome(ctx), time.Now()) }()
	exchange()
	return 0
}

// pace waits for the rate. It reports false if the worker stops, or the queue is
// paused, meanwhile.
func (t *turns) pace(ctx context.Context, from *consumer.Consumer) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.open, cancel)()
	err := t.pacer.Wait(ctx)
	_, paused := from.Paused()
	return err == nil && !paused
}

func (t *turns) stepAside(ctx context.Context, c *call, r hostshare.Refusal) time.Duration {
	if r.Silence > 0 {
		t.monitor.Observe(ctx, monitoring.Event{Kind: monitoring.Warning, Queue: c.Queue, Err: fmt.Errorf(
			"host %s has given no good answer for %v; until it does, it gets few workers, and its other tasks wait and use no retry",
			c.host(), r.Silence.Round(time.Second))})
	}
	if c.Task.expiredAt(time.Now().Add(r.Wait)) { // It gets further chances before its maxts.
		return hostshare.Round(time.Until(time.Unix(c.Task.MaxTS, 0)) / 2)
	}
	return r.Wait
}

// outcome says what a finished exchange shows about its host.
func (c *call) outcome(ctx context.Context) hostshare.Outcome {
	switch {
	case c.Err == nil:
		return hostshare.Answered
	case ctx.Err() != nil, errors.Is(c.Err, ErrExpired), errors.Is(c.Err, ErrForbidden):
		return hostshare.Untold
	}
	if status, ok := errors.AsType[statusError](c.Err); ok && status < http.StatusInternalServerError {
		return hostshare.Answered
	}
	return hostshare.Failed
}

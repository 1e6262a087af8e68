// Package consume joins a consumer's four stages:
//
//	flow --deliveries--> dispatch --jobs--> attempt --results--> settle
//
// An [Engine] lasts as long as the consumer, a run from one Start to its Stop, and
// a subscription as long as one channel. A parcel is one delivery, opened into its
// messages.
package consume

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/broker/pause"
	"github.com/leveret-mq/leveret/internal/broker/topology"
	"github.com/leveret-mq/leveret/internal/broker/workqueue"
	"github.com/leveret-mq/leveret/internal/client"
	"github.com/leveret-mq/leveret/internal/consume/attempt"
	"github.com/leveret-mq/leveret/internal/consume/dispatch"
	"github.com/leveret-mq/leveret/internal/consume/handover"
	"github.com/leveret-mq/leveret/internal/lifecycle"
	"github.com/leveret-mq/leveret/internal/setting"
	"github.com/leveret-mq/leveret/monitoring"
)

// Config is a consumer's config, checked and with its defaults.
type Config struct {
	Work     topology.Work
	Dispatch dispatch.Config // Without its Breaker.
	Runner   *attempt.Runner

	Window      int // Window is the prefetch to start with, in messages.
	FixedWindow bool

	BreakerFailures int // Zero means no breaker.
	BreakerWait     time.Duration
}

// Engine is a consumer without its types.
type Engine struct {
	cfg    Config
	client *client.Client
	runner *attempt.Runner
	queue  *workqueue.Queue
	power  lifecycle.Switch[*run]

	rehearsal       rehearsal
	warnedOfClassic sync.Once
}

// New returns an engine. It does no I/O.
func New(c *client.Client, cfg Config) *Engine {
	e := &Engine{cfg: cfg, client: c, runner: cfg.Runner}
	e.queue = workqueue.New(c, cfg.Work, e.warn)
	return e
}

// Declare makes the topology without consuming.
func (e *Engine) Declare(ctx context.Context) error {
	if e.client.Mocked.Load() {
		return nil
	}
	return e.client.Primary().Do(ctx, func(session *link.Session) error {
		if _, err := e.declare(ctx, session); err != nil {
			return err
		}
		if e.cfg.Work.SingleActive {
			if err := handover.Declare(ctx, session, e.cfg.Work.Queue); err != nil {
				return err
			}
		}
		return pause.Declare(ctx, session, e.cfg.Work.Queue)
	})
}

func (e *Engine) declare(ctx context.Context, session *link.Session) (topology.Found, error) {
	found, err := e.queue.Declare(ctx, session)
	if err != nil || !found.NotSingleActive {
		return found, err
	}
	field := "SingleActive"
	if e.runner.OrderBy != nil {
		field = "OrderBy"
	}
	return found, setting.Bad(field, "needs a queue with a single active consumer, and %q was made without that, which cannot be changed. "+
		"Use a queue with a new name and move the publishers or bindings to it, or stop the consumers, let it empty and delete it", e.cfg.Work.Queue)
}

// Start subscribes. From then on the engine recovers by itself.
func (e *Engine) Start(ctx context.Context) error {
	return e.power.Start(ctx, func(ctx context.Context) (*run, error) { return start(ctx, e) })
}

// Stop drains.
func (e *Engine) Stop(ctx context.Context) error { return e.power.Stop(ctx) }

// Health says why work is not moving, or returns nil.
func (e *Engine) Health() error {
	r, err := e.power.Running()
	if err != nil {
		return err
	}
	if workers := e.cfg.Dispatch.Workers; e.runner.Stuck.Load() >= int64(workers) {
		return fmt.Errorf("all %d workers are stuck in handlers", workers)
	}
	return r.health()
}

// Paused returns the words for an operator's pause, or "" if there is none.
func (e *Engine) Paused() string {
	r, err := e.power.Running()
	if err != nil {
		return ""
	}
	return r.holds.describe(monitoring.CausePaused)
}

func (e *Engine) warn(err error) {
	e.runner.Monitor.Observe(context.Background(), monitoring.Event{Kind: monitoring.Warning, Queue: e.cfg.Work.Queue, Err: err})
}

func (e *Engine) newBreaker(h *holds) *dispatch.Breaker {
	if e.cfg.BreakerFailures == 0 {
		return nil
	}
	reason := fmt.Errorf("the breaker is open after %d failures in a row: one message runs every %v until one succeeds", e.cfg.BreakerFailures, e.cfg.BreakerWait)
	return &dispatch.Breaker{Failures: e.cfg.BreakerFailures, Wait: e.cfg.BreakerWait, Changed: func(open bool) {
		if open {
			h.set(monitoring.CauseBreaker, reason, true)
		} else {
			h.release(monitoring.CauseBreaker)
		}
	}}
}

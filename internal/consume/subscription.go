package consume

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/broker/keeper"
	"github.com/leveret-mq/leveret/internal/broker/pause"
	"github.com/leveret-mq/leveret/internal/broker/topology"
	"github.com/leveret-mq/leveret/internal/consume/dispatch"
	"github.com/leveret-mq/leveret/internal/consume/flow"
	"github.com/leveret-mq/leveret/internal/consume/handover"
	"github.com/leveret-mq/leveret/internal/consume/settle"
	"github.com/leveret-mq/leveret/internal/text"
	"github.com/leveret-mq/leveret/monitoring"
)

const (
	repairEvery = time.Second
	quietTicks  = 3 // After so many ticks without a result, a wait for suspects is unhealthy.
)

// subscription is one channel that reads the queue, and the flow.Work behind it.
type subscription struct {
	run     *run
	session *link.Session
	copier  *settle.Copier
	journal *handover.Journal // Nil unless the queue is single-active.

	ctx context.Context // Ends when deliveries can no longer be settled.
	end context.CancelFunc

	repaired atomic.Int64 // When the topology was last repaired, in Unix nanoseconds.
	watched  atomic.Int64 // Messages that the journal watches and that have yet to run.
	aloneAt  atomic.Int64 // When the one that is running alone began, or 0.

	// The goroutine in serve owns the rest.
	channel *flow.AMQP
	machine *flow.Machine
	watcher *pause.Watcher
	crowded int    // Checks in a row at which a few keys filled the buffer.
	jobs    []*job // A buffer for Begin.
}

func openSubscription(ctx context.Context, r *run, session *link.Session) (*subscription, error) {
	e, queue := r.engine, r.engine.cfg.Work.Queue
	found, err := e.declare(ctx, session)
	if err != nil {
		return nil, err
	}
	s := &subscription{run: r, session: session}
	if s.watcher, err = pause.Open(ctx, session, queue); err != nil {
		return nil, err
	}
	s.ctx, s.end = context.WithCancel(r.life)
	s.copier = settle.NewCopier(s.ctx, e.client.Pipeline, s.repair, r.copiers.Go)
	cfg := flow.Config{
		Mode: e.mode(found), InOrder: e.inOrder(), Warn: e.warn, WasEmpty: e.queue.WasEmpty,
		Backlog: found.Waiting > 0, Paused: r.notePause(s.watcher.State()), Sizer: r.sizer, AutoDelete: found.MayAutoDelete(),
	}
	if cfg.Mode == flow.SingleActive {
		s.journal = handover.New(s.ctx, handover.Broker{Session: session, Pipeline: e.client.Pipeline, Queue: queue}, r.carried, func(err error) {
			e.warn(fmt.Errorf("without the note for the next active consumer, retries start afresh at a handover and a message that kills the process is not found: %w", err))
		})
	}

	cfg.Sizer.Reset()
	discard := func() { _ = s.channel.Close(nil) }
	began := time.Now()
	silence := time.AfterFunc(e.client.Ladder.Keeper.Patience, func() { e.warn(keeper.NoAnswer(queue)) })
	defer silence.Stop()
	err = session.Call(ctx, func() (err error) {
		if s.channel, err = flow.Dial(session, queue, s.unwrap); err != nil {
			return err
		}
		s.machine = flow.New(cfg, s.channel, s)
		if err = s.machine.Open(); err != nil {
			discard()
		}
		return err
	}, discard)
	if errors.Is(err, context.DeadlineExceeded) && time.Since(began) > time.Second {
		err = fmt.Errorf("%w: %w", err, keeper.NoAnswer(queue))
	}
	if err != nil {
		s.end()
		_ = s.watcher.Run(s.ctx, nil) // It only frees the watcher.
	}
	return s, err
}

// mode takes a fixed prefetch, on a queue that the user may not compare, as a hint
// that it may have a single active consumer.
func (e *Engine) mode(found topology.Found) flow.Mode {
	switch {
	case e.cfg.Work.SingleActive:
		return flow.SingleActive
	case found.Queue == topology.Foreign, found.Queue == topology.Unknown && e.cfg.FixedWindow:
		return flow.Adopted
	}
	return flow.Shared
}

// inOrder says that one message runs at a time, and so in the queue's order.
func (e *Engine) inOrder() bool { return e.cfg.Dispatch.Workers == 1 && e.cfg.Dispatch.BatchSize == 1 }

// serve runs the subscription until it ends. It returns the cause, or nil if that
// was on purpose.
func (s *subscription) serve() error {
	r := s.run
	paused, failed := make(chan bool, 1), make(chan error, 1)
	var helpers sync.WaitGroup
	helpers.Go(func() { r.engine.queue.Tend(s.ctx, s.session) })
	helpers.Go(func() {
		err := s.watcher.Run(s.ctx, func(now pause.State) {
			select {
			case paused <- r.notePause(now):
			case <-s.ctx.Done():
			}
		})
		if err != nil {
			failed <- err
		}
	})

	err := flow.Serve(s.machine, s.channel, flow.Signals{Stop: r.intake.Done(), Abandon: r.life.Done(), Paused: paused, Failed: failed, Check: s.check})
	if err == nil && s.journal != nil {
		s.leaveNote()
	}
	s.machine.Abandon() // First, or a copy that is given up would free its key for the next message.
	s.end()
	if r.carried = nil; err != nil && s.journal != nil {
		r.carried = s.progress()
	}
	err = s.channel.Close(err)
	helpers.Wait()
	r.holds.release(monitoring.CauseStorage, monitoring.CauseSuspects, monitoring.CauseKeys)
	return err
}

// check brings the holds up to date, and reports whether there are any.
func (s *subscription) check() (holding bool) {
	h := &s.run.holds
	storage := s.copier.Trouble()
	if h.set(monitoring.CauseStorage, storage, true) {
		s.run.copiers.Go(func() { s.repair(s.ctx, storage) }) // The copier asks for none while the broker is silent.
	}

	var suspects error
	narrowed, quietFor := s.machine.Suspects()
	if began := s.aloneAt.Load(); began != 0 {
		quietFor = int(time.Since(time.Unix(0, began)) / flow.TickEvery)
	}
	if narrowed || s.watched.Load() > 0 {
		suspects = errors.New("messages that were held by a process that died are run a few at a time, or alone, to find out whether one of them killed it")
	}
	h.set(monitoring.CauseSuspects, suspects, quietFor >= quietTicks)

	keys := s.checkKeys()
	return storage != nil || suspects != nil || keys
}

// checkKeys reports workers that are idle because a few keys fill the buffer. That is
// unhealthy if those keys are not moving either.
func (s *subscription) checkKeys() (holding bool) {
	var crowd dispatch.Crowd
	if s.journal != nil && s.machine.Full() {
		crowd = s.run.dispatcher.Crowd()
	}
	if s.crowded++; crowd.Jobs == 0 {
		s.crowded = 0
	}
	still := crowd.Asleep || crowd.Jobs > 0 && s.run.engine.runner.Stuck.Load() > 0
	if !still && s.crowded < quietTicks {
		s.run.holds.release(monitoring.CauseKeys)
		return false
	}
	s.run.holds.set(monitoring.CauseKeys, fmt.Errorf("the buffer is full of messages that wait behind an earlier one with their key, "+
		"so workers are idle; key %q has the most, %d", text.Cut(crowd.Key, 100), crowd.Jobs), still)
	return true
}

// repair reports why copies are not stored and declares the topology again. Of calls
// that come together, one does it for all.
func (s *subscription) repair(ctx context.Context, trouble error) {
	last, now := s.repaired.Load(), time.Now().UnixNano()
	if time.Duration(now-last).Abs() < repairEvery || !s.repaired.CompareAndSwap(last, now) {
		return
	}
	e := s.run.engine
	e.warn(trouble) // First, since a silent broker may not answer the declarations either.
	if _, err := e.queue.Declare(ctx, s.session); err != nil && ctx.Err() == nil {
		e.warn(fmt.Errorf("repair the topology: %w", err))
	}
}

// Load implements flow.Work.
func (s *subscription) Load() (waiting int, starved bool) { return s.run.dispatcher.Load() }

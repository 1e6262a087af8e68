// Package keeper visits queues that have no consumer, to keep them from expiring
// and to find those that do not work.
//
// Only a consumer renews a quorum queue's lease under an expires policy; declaring
// it again does not. Taking a message and putting it back would count towards a
// delivery limit, so the visitor is a consumer without credit, which gets none.
// It has a short connection of its own, because the broker answers a consumer of
// a dead queue by closing its connection.
package keeper

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/pace"
)

// State is what a visit finds.
type State int

// The states.
const (
	Unknown State = iota // The user may not read the queue, or the visit failed.
	Alive
	Missing
	Dead // It exists and does not answer.
)

const dialPatience = 10 * time.Second

// Keeper makes the visits of one connection, one round at a time. Its fields may
// change only before the first [Duty] runs.
type Keeper struct {
	Soon     time.Duration // Soon is the time to a session's first round, and to the next after trouble.
	Every    time.Duration // Every is the time between other rounds.
	Patience time.Duration // Patience is how long a queue has to answer.

	warn    func(error)
	warned  sync.Once
	epoch   time.Time
	rounds  atomic.Int64 // Those under way or waiting for their turn, which share the visitor.
	turn    chan struct{}
	visitor visitor // Owned by the round whose turn it is.
}

// New returns a keeper. It has nothing to stop: its duties' callers own all that runs.
func New(warn func(error)) *Keeper {
	return &Keeper{
		Soon: 10 * time.Second, Every: 15 * time.Minute, Patience: 10 * time.Second,
		warn: warn, epoch: time.Now(), turn: make(chan struct{}, 1),
	}
}

// Round visits some queues.
type Round func(ctx context.Context, session *link.Session, visit func(queue string) State)

// Duty is a round that is repeated.
type Duty struct {
	keeper *Keeper
	round  Round
	report func(error)
	health atomic.Pointer[error]

	running  chan struct{} // Held by the Run that owns the rest.
	session  *link.Session
	next     time.Time
	failures int // Rounds in a row that the visitor could not finish.
}

// Duty returns a duty that tells report of each queue that it newly finds dead.
func (k *Keeper) Duty(round Round, report func(error)) *Duty {
	return &Duty{keeper: k, round: round, report: report, running: make(chan struct{}, 1)}
}

// Health names a queue that the last round found dead. It does no I/O.
func (d *Duty) Health() error {
	if err := d.health.Load(); err != nil {
		return *err
	}
	return nil
}

// Run makes the rounds until ctx or the session ends. A second Run waits to take
// over, and keeps to their times if it has the same session.
func (d *Duty) Run(ctx context.Context, session *link.Session) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(session.Context(), cancel)()
	if pace.Take(ctx, d.running) != nil {
		return
	}
	defer func() { <-d.running }()
	k := d.keeper
	if d.session != session { // The broker may have crashed.
		d.session, d.next = session, k.after(k.Soon)
	}
	for pace.Sleep(ctx, time.Until(d.next)) {
		found := k.run(ctx, session, d.round)
		if ctx.Err() != nil {
			return
		}
		d.next = k.after(d.conclude(found))
	}
}

// findings are those of one round.
type findings struct {
	dead    error // It names the queues that do not answer.
	failure error // It says why the round stopped short.
}

// conclude reports what is new, and returns the time to the next round.
func (d *Duty) conclude(found findings) time.Duration {
	k, last := d.keeper, d.Health()
	if found.dead != nil && (last == nil || last.Error() != found.dead.Error()) {
		d.report(found.dead)
	}
	if found.dead != nil || found.failure == nil {
		d.health.Store(&found.dead)
	}
	if d.failures++; found.failure == nil {
		d.failures = 0
	}
	switch {
	case d.failures > 1: // One failure may be a broker that is restarting.
		k.warned.Do(func() {
			k.warn(fmt.Errorf("cannot visit the queues that have no consumer, so an expires policy would delete them: %w", found.failure))
		})
		return k.Every / 4
	case d.failures == 1 || found.dead != nil:
		return k.Soon
	}
	return k.Every
}

// after rounds up to a beat, so that duties which began together share a connection.
func (k *Keeper) after(wait time.Duration) time.Time {
	beat := k.Soon / 4
	return k.epoch.Add((time.Since(k.epoch) + wait).Truncate(beat) + beat)
}

func (k *Keeper) run(ctx context.Context, session *link.Session, round Round) (found findings) {
	k.rounds.Add(1)
	defer k.leave()
	if err := pace.Take(ctx, k.turn); err != nil {
		return findings{failure: err}
	}
	defer func() { <-k.turn }()
	round(ctx, session, func(queue string) (state State) {
		if found.failure != nil {
			return Unknown
		}
		if state, found.failure = k.visit(ctx, session, queue); state == Dead {
			found.dead = errors.Join(found.dead, NoAnswer(queue))
		}
		return state
	})
	return found
}

// NoAnswer describes a [Dead] queue.
func NoAnswer(queue string) error {
	return fmt.Errorf("queue %q does not answer: the broker is overloaded or out of reach, the queue lacks a majority of its members, or a crash "+
		"in its first second ruined it; only if it has never worked, stop the processes that use it, delete it and start them again", queue)
}

func (k *Keeper) visit(ctx context.Context, session *link.Session, queue string) (_ State, err error) {
	if k.visitor == nil {
		dialling, cancel := context.WithTimeout(ctx, dialPatience)
		defer cancel()
		if k.visitor, err = dial(dialling, session); err != nil {
			return Unknown, err
		}
	}
	asking, cancel := context.WithTimeout(ctx, k.Patience)
	defer cancel()
	keep := context.AfterFunc(asking, k.visitor.abort)
	state, err := k.visitor.visit(queue)
	if !keep() && ctx.Err() == nil {
		state, err = Dead, nil
	}
	if state == Dead || err != nil || asking.Err() != nil {
		k.visitor.abort()
		k.visitor = nil
	}
	return state, err
}

// leave hangs up after the last round. A round that takes the turn first will do that itself.
func (k *Keeper) leave() {
	if k.rounds.Add(-1) > 0 {
		return
	}
	select {
	case k.turn <- struct{}{}:
		defer func() { <-k.turn }()
	default:
		return
	}
	if k.visitor != nil {
		giveUp := time.AfterFunc(time.Second, k.visitor.abort)
		k.visitor.close()
		giveUp.Stop()
		k.visitor = nil
	}
}

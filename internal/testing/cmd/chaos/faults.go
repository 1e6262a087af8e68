package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/internal/broker/ladder"
	"github.com/leveret-mq/leveret/internal/pace"
	"github.com/leveret-mq/leveret/internal/testing/workload"
)

// kind is a way to hurt the rig.
type kind struct {
	name        string
	begin, end  action
	mayBeLong   bool
	killsWorker bool // One is killed just before the end, and started again just after.
}

type action func(context.Context, *rig) error

var kinds = []kind{
	{name: "cut", begin: cut, end: heal},
	{name: "stall", begin: stall, end: heal, mayBeLong: true},
	{name: "silent drop", begin: drop, end: heal, mayBeLong: true},
	{name: "worker SIGKILL", begin: nothing, end: nothing, killsWorker: true},
	{name: "broker SIGKILL", begin: killBroker, end: restartBroker},
	{name: "memory alarm", begin: raiseAlarm, end: clearAlarm, mayBeLong: true},
	// This worker dies with a full window of copies that the broker has not confirmed.
	{name: "worker SIGKILL in alarm", begin: raiseAlarm, end: clearAlarm, killsWorker: true},
	{name: "rolling restart", begin: nothing, end: deploy},
	{name: "SIGKILL after declare", begin: killAfterDeclare(true), end: restartAndConsume},
	{name: "SIGKILL after 1st delay", begin: killAfterDeclare(false), end: restartAndConsume},
	{name: "SIGKILL in declare", begin: killInDeclare, end: restartAndConsume},
}

func nothing(context.Context, *rig) error             { return nil }
func cut(_ context.Context, r *rig) error             { r.proxy.Down(); return nil }
func stall(_ context.Context, r *rig) error           { r.proxy.Stall(); return nil }
func drop(_ context.Context, r *rig) error            { r.proxy.Blackhole(); return nil }
func heal(_ context.Context, r *rig) error            { return r.proxy.Heal() }
func restartBroker(ctx context.Context, r *rig) error { return r.node.Restart(ctx) }
func raiseAlarm(ctx context.Context, r *rig) error    { return r.node.MemoryAlarm(ctx, true) }
func clearAlarm(ctx context.Context, r *rig) error    { return r.node.MemoryAlarm(ctx, false) }

func killBroker(_ context.Context, r *rig) error { r.node.Kill(); return nil }

// killAfterDeclare kills the broker as soon as a new queue has confirmed its first
// jobs, when it would not yet have put the queue on record by itself.
func killAfterDeclare(undelayed bool) action {
	return func(ctx context.Context, r *rig) error {
		ledger, err := r.newQueue(ctx, undelayed)
		if err != nil {
			return err
		}
		ledger.PublishBatch(ctx, r.publisher, 100)
		r.node.Kill()
		if ledger.Confirmed() == 0 {
			return fmt.Errorf("the new queue confirmed nothing: %v", ledger.Balance().Failures)
		}
		return nil
	}
}

// killInDeclare kills the broker as soon as it shows the landing queue that a first
// delay is making, which mostly leaves that queue dead.
func killInDeclare(ctx context.Context, r *rig) error {
	ledger, err := r.newQueue(ctx, false)
	if err != nil {
		return err
	}
	raw, err := amqp.Dial(r.node.URL())
	if err != nil {
		return err
	}
	defer raw.Close()
	r.cutOff.Go(func() { ledger.PublishBatch(ctx, r.publisher, 100) })
	for ctx.Err() == nil {
		ch, err := raw.Channel()
		if err != nil {
			return err
		}
		if _, err := ch.QueueDeclarePassive(ladder.LandingName(ladder.DefaultPrefix, ladder.ToQueue(ledger.Queue)), true, false, false, false, nil); err == nil {
			break
		}
	}
	r.node.Kill()
	return ctx.Err()
}

func (r *rig) newQueue(ctx context.Context, undelayed bool) (*workload.Ledger, error) {
	ledger := workload.Stream{Queue: fmt.Sprint("new-", len(r.ledgers)), Undelayed: undelayed}.NewLedger(r.seed)
	r.ledgers = append(r.ledgers, ledger)
	return ledger, consumer.Declare(ctx, r.conn, ledger.Config())
}

// restartAndConsume gives the newest queue its first consumer.
func restartAndConsume(ctx context.Context, r *rig) error {
	if err := r.node.Restart(ctx); err != nil {
		return err
	}
	ledger := r.ledgers[len(r.ledgers)-1]
	c, err := ledger.Consumer(r.conn, ledger.Ran)
	if err != nil {
		return err
	}
	return c.Start(ctx)
}

// deploy replaces each worker in turn, gracefully.
func deploy(ctx context.Context, r *rig) error {
	for i, child := range r.children {
		if err := terminate(ctx, child); err != nil {
			return fmt.Errorf("worker %d: %w", i, err)
		}
		if err := r.startWorker(i); err != nil {
			return err
		}
	}
	return nil
}

type fault struct {
	kind
	calm, length time.Duration // calm is the time before it.
	worker       int
}

// schedule deals the faults in shuffled rounds, so that a short run has every kind.
func schedule(o options) []fault {
	random := rand.New(rand.NewPCG(o.seed, 0))
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	var faults []fault
	for round := 1; len(faults) < o.faults; round++ {
		for _, i := range random.Perm(len(kinds)) {
			f := fault{kind: kinds[i], calm: upTo(o.calm), length: upTo(2 * time.Second), worker: random.IntN(o.workers)}
			if f.mayBeLong && round%4 == 0 {
				f.length = o.long
			}
			faults = append(faults, f)
		}
	}
	return faults[:o.faults]
}

// suffer injects f, ends it, and waits for the rig to recover.
func (r *rig) suffer(ctx context.Context, f fault) (recovery, error) {
	pace.Sleep(ctx, f.calm)
	began := time.Now()
	if err := f.begin(ctx, r); err != nil {
		return recovery{}, err
	}
	pace.Sleep(ctx, f.length)
	if err := r.checkWorkers(); err != nil {
		return recovery{}, err
	}
	watched := anyWorker
	if f.killsWorker {
		r.children[f.worker].Kill()
		watched = f.worker // The others never stopped, which proves nothing.
	}
	if err := f.end(ctx, r); err != nil {
		return recovery{}, err
	}
	lap := r.stopwatch.start(watched, r.ledgers[0].Issued())
	lap.fault, lap.length = f.name, time.Since(began)
	if f.killsWorker {
		if err := r.startWorker(f.worker); err != nil {
			return recovery{}, err
		}
	}
	took, err := lap.await(ctx)
	if err != nil {
		return took, err
	}
	// Work that a crash left suspect may run at less than full width for a while.
	for i, gauge := range r.gauges {
		if err := gauge.awaitFull(ctx, steadyWorkers, 25*steadyWorkers); err != nil {
			return took, fmt.Errorf("worker %d: %w", i, err)
		}
	}
	took.full = time.Since(lap.began)
	return took, nil
}

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/leveret-mq/leveret/internal/pace"
	"github.com/leveret-mq/leveret/internal/testing/pgnode"
)

// outboxDesign makes its tables in an empty database, for messages to one queue.
type outboxDesign func(ctx context.Context, pool *pgxpool.Pool, queue string) (outboxUnderTest, error)

type outboxUnderTest struct {
	// write adds n copies of o to tx.
	write func(tx pgx.Tx, o *order, n int) error

	// relay connects. Once started, it calls confirmed for each message that the broker confirms.
	relay func(to target, confirmed func()) (start, stop func() error, err error)

	table  string // It has a row for each message written.
	packed bool
}

func outboxWorks() []work {
	const n, million = 100000, 1000000
	ours, hundredThousand := leveretOutbox{}.open, figure(n)+" messages"
	return []work{
		{name: "Outbox, relay a backlog", unit: perSecond, rounds: 3, contenders: []contender{
			relaying(us, ours, n),
			relaying("Leveret with packs", leveretOutbox{packed: true}.open, n),
			relaying("River, 2,000 workers that publish", riverOutbox{tuned: true}.open, n),
			relaying("watermill's forwarder, batches of 1,000", watermillOutbox{tuned: true}.open, 8000),
		}},
		{name: "Outbox, relay 1,000,000", unit: perSecond, rounds: 1, contenders: []contender{
			relaying(figure(million)+" messages", ours, million), relaying(hundredThousand, ours, n),
		}},
		{name: "Outbox, memory of a relay", unit: "MiB of live heap", smaller: true, rounds: 1, contenders: []contender{relayMemory(million), relayMemory(n)}},
		{name: "Outbox, idle commit to handler", unit: "ms, 99th percentile", smaller: true, rounds: 1, contenders: []contender{
			committing(us, ours, 200),
			committing("Leveret with NoNotify, as behind PgBouncer", leveretOutbox{silent: true}.open, 100),
			committing("River, defaults", riverOutbox{}.open, 100),
			committing("watermill's forwarder, defaults", watermillOutbox{}.open, 10),
		}},
		{name: "Outbox, 64 writers", unit: "transactions/s", rounds: 3, contenders: []contender{
			transacting(us, ours), transacting("Leveret with NoNotify", leveretOutbox{silent: true}.open), transacting("River's InsertTx", riverOutbox{tuned: true}.open),
		}},
		{name: "Inbox, 64 callers", unit: "transactions/s", rounds: 3, contenders: []contender{receiving(us, true), receiving("the same work without Once", false)}},
		{name: "Outbox, list 100,000", unit: "ms", smaller: true, rounds: 1, contenders: []contender{listing("library", n, listRows), listing("command", n, listWithCommand)}},
	}
}

// postgres is started by the first run that needs it, with its default settings.
var postgres *pgnode.Node

// outboxRun is a design with a database and a queue of its own.
type outboxRun struct {
	outboxUnderTest
	url, queue string
	pool       *pgxpool.Pool
}

func (l *lab) withOutbox(ctx context.Context, design outboxDesign, queue string, use func(*outboxRun) (float64, error)) (_ float64, err error) {
	if postgres == nil {
		if postgres, err = pgnode.Start(ctx); err != nil {
			return 0, err
		}
		l.onClose(postgres.Close)
	}
	name, err := postgres.Database(ctx)
	if err != nil {
		return 0, err
	}
	defer func() {
		err = errors.Join(err, pgnode.Exec(ctx, postgres.URL("postgres"), "DROP DATABASE "+name+" WITH (FORCE)"))
	}()
	r := &outboxRun{url: postgres.URL(name), queue: queue}
	if r.pool, err = pgxpool.New(ctx, r.url+"&pool_max_conns=64"); err != nil {
		return 0, err
	}
	defer r.pool.Close()
	if r.outboxUnderTest, err = design(ctx, r.pool, queue); err != nil {
		return 0, err
	}
	return use(r)
}

func (r *outboxRun) commit(ctx context.Context, o *order, n int) error {
	return pgx.BeginFunc(ctx, r.pool, func(tx pgx.Tx) error { return r.write(tx, o, n) })
}

// withBacklog calls use with n messages in the table, and then expects them in the queue.
func (l *lab) withBacklog(ctx context.Context, design outboxDesign, n int, use func(*outboxRun) (float64, error)) (float64, error) {
	queue, err := l.queue(ctx, "", 0, nil)
	if err != nil {
		return 0, err
	}
	return l.withOutbox(ctx, design, queue, func(r *outboxRun) (float64, error) {
		var writers errgroup.Group
		writers.SetLimit(3)
		for range n / 1000 {
			writers.Go(func() error { return r.commit(ctx, orderOf(256), 1000) })
		}
		if err := errors.Join(writers.Wait(), pgnode.Exec(ctx, r.url, "VACUUM ANALYZE"), pgnode.Exec(ctx, r.url, "CHECKPOINT")); err != nil {
			return 0, err
		}
		result, err := use(r)
		if err == nil && r.packed { // The queue counts packs, so the messages are counted by reading them.
			return result, errors.Join(drainAll(ctx, memoryJob{URL: l.direct.url, Queue: queue, N: n}), l.expect(ctx, queue, 0))
		}
		return result, errors.Join(err, l.expect(ctx, queue, n))
	})
}

// relaying times a relay from its start to the last confirm.
func relaying(name string, design outboxDesign, size int) contender {
	return contender{name, func(ctx context.Context, l *lab) (float64, error) {
		n := l.sized(size, 1000)
		return l.withBacklog(ctx, design, n, func(r *outboxRun) (float64, error) { return r.drain(ctx, l.direct, n) })
	}}
}

func (u outboxUnderTest) drain(ctx context.Context, to target, n int) (float64, error) {
	all := newCountdown(n)
	start, stop, err := u.relay(to, all.tick)
	if err != nil {
		return 0, err
	}
	calm(ctx)
	began := time.Now()
	if err := start(); err != nil {
		return 0, err
	}
	err = all.wait(ctx)
	rate := float64(n) / time.Since(began).Seconds()
	return rate, errors.Join(err, stop())
}

// committing is the time from the call to Commit to the handler. The next message
// is written at a random time, up to 200 ms later.
func committing(name string, design outboxDesign, samples int) contender {
	return contender{name, func(ctx context.Context, l *lab) (float64, error) {
		arrived := make(chan time.Time, 1)
		queue, stopReader, err := listen(ctx, l, readLeveret, func(*order) { arrived <- time.Now() })
		if err != nil {
			return 0, err
		}
		return l.withOutbox(ctx, design, queue, func(r *outboxRun) (float64, error) {
			start, stop, err := r.relay(l.direct, func() {})
			if err == nil {
				err = start()
			}
			if err != nil {
				return 0, err
			}
			random, times := rand.New(rand.NewPCG(1, 1)), make([]float64, 1+l.sized(samples, 1))
			for i := 0; i < len(times) && err == nil; i++ {
				pace.Sleep(ctx, time.Duration(random.Int64N(int64(200*time.Millisecond))))
				times[i], err = r.timeOne(ctx, arrived)
			}
			calm(ctx)
			return quantile(times[1:], 0.989), errors.Join(err, stop(), stopReader(), l.expect(ctx, queue, 0)) // The first opens connections.
		})
	}}
}

func (r *outboxRun) timeOne(ctx context.Context, arrived <-chan time.Time) (millis float64, err error) {
	var began time.Time
	if err := pgx.BeginFunc(ctx, r.pool, func(tx pgx.Tx) error {
		defer func() { began = time.Now() }()
		return r.write(tx, orderOf(256), 1)
	}); err != nil {
		return 0, err
	}
	select {
	case at := <-arrived:
		return at.Sub(began).Seconds() * 1000, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// transacting has 64 writers commit one message at a time, with no relay.
func transacting(name string, design outboxDesign) contender {
	return contender{name, func(ctx context.Context, l *lab) (float64, error) {
		return l.withOutbox(ctx, design, "orders", func(r *outboxRun) (float64, error) {
			const warmUp = 1280 // Connections are opened, and statements prepared.
			n, o := l.sized(20000, 1), orderOf(256)
			write := func(n int) error { return inCalls(n, 1, 64, func(int) error { return r.commit(ctx, o, 1) }) }
			if err := write(warmUp); err != nil {
				return 0, err
			}
			calm(ctx)
			began, rows := time.Now(), 0
			err := write(n)
			rate := float64(n) / time.Since(began).Seconds()
			if err = errors.Join(err, r.pool.QueryRow(ctx, "SELECT count(*) FROM "+r.table).Scan(&rows)); err == nil && rows != warmUp+n {
				err = fmt.Errorf("the run does not count: the table holds %d rows, not %d", rows, warmUp+n)
			}
			return rate, err
		})
	}}
}

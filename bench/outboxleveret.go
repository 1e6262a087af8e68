package main

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leveret-mq/leveret/internal/testing/pgnode"
	"github.com/leveret-mq/leveret/outbox"
	"github.com/leveret-mq/leveret/publisher"
)

// leveretOutbox is at its defaults when zero.
type leveretOutbox struct{ packed, silent bool }

func (d leveretOutbox) open(ctx context.Context, pool *pgxpool.Pool, queue string) (u outboxUnderTest, err error) {
	box, err := outbox.New(pool, outbox.Config{NoNotify: d.silent})
	if err != nil {
		return u, err
	}
	u.table, u.packed = "leveret_outbox", d.packed
	u.write = func(tx pgx.Tx, o *order, n int) error {
		return box.Tx(tx).Publish(ctx, slices.Repeat([]publisher.Message{{Queue: queue, Body: o}}, n)...)
	}
	u.relay = func(to target, confirmed func()) (start, stop func() error, err error) {
		to.packed = d.packed
		c, err := connectLeveret(ctx, to)
		if err != nil {
			return nil, nil, err
		}
		relay, err := outbox.NewRelay(box, counting{c.pub, confirmed})
		return func() error { return relay.Start(ctx) },
			func() error { return errors.Join(relay.Flush(ctx), relay.Stop(ctx), c.close()) }, err
	}
	return u, box.Migrate(ctx)
}

type counting struct {
	*publisher.AMQP
	confirmed func()
}

func (c counting) Publish(ctx context.Context, msgs ...publisher.Message) error {
	err := c.AMQP.Publish(ctx, msgs...)
	for i := 0; i < len(msgs) && err == nil; i++ {
		c.confirmed()
	}
	return err
}

// receiving has 64 callers insert a row for each message, with the inbox or without.
func receiving(name string, once bool) contender {
	return contender{name, func(ctx context.Context, l *lab) (float64, error) {
		return l.withOutbox(ctx, leveretOutbox{}.open, "orders", func(r *outboxRun) (float64, error) {
			box, err := outbox.New(r.pool, outbox.Config{})
			if err = errors.Join(err, pgnode.Exec(ctx, r.url, "CREATE TABLE charges (id int PRIMARY KEY)")); err != nil {
				return 0, err
			}
			n, began := l.sized(20000, 1), time.Now()
			err = inCalls(n, 1, 64, func(i int) error {
				charge := func(tx pgx.Tx) error {
					_, err := tx.Exec(ctx, "INSERT INTO charges VALUES ($1)", i)
					return err
				}
				if !once {
					return pgx.BeginFunc(ctx, r.pool, charge)
				}
				_, err := box.Once(ctx, "billing", strconv.Itoa(i), charge)
				return err
			})
			return float64(n) / time.Since(began).Seconds(), err
		})
	}}
}

// listing times a look at a backlog, which it then relays so that the run can be checked.
func listing(name string, size int, list func(context.Context, *lab, *outboxRun) error) contender {
	return contender{name, func(ctx context.Context, l *lab) (float64, error) {
		n := l.sized(size, 1000)
		return l.withBacklog(ctx, leveretOutbox{}.open, n, func(r *outboxRun) (float64, error) {
			began := time.Now()
			if err := list(ctx, l, r); err != nil {
				return 0, err
			}
			took := time.Since(began)
			_, err := r.drain(ctx, l.direct, n)
			return took.Seconds() * 1000, err
		})
	}}
}

func listRows(ctx context.Context, _ *lab, r *outboxRun) error {
	box, err := outbox.New(r.pool, outbox.Config{})
	if err != nil {
		return err
	}
	for _, err := range box.List(ctx, outbox.Filter{}) {
		if err != nil {
			return err
		}
	}
	return nil
}

func listWithCommand(ctx context.Context, l *lab, r *outboxRun) error {
	return finish(l.command(ctx, "outbox", "list", "--all", "--json", "--database", r.url))
}

func init() { memoryKinds["relay"] = relayAll }

// relayMemory gives the child the database's address in place of a queue.
func relayMemory(size int) contender {
	return contender{figure(float64(size)) + " messages", func(ctx context.Context, l *lab) (float64, error) {
		n := l.sized(size, 1000)
		return l.withBacklog(ctx, leveretOutbox{}.open, n, func(r *outboxRun) (float64, error) {
			return memoryOf("relay", n, func(context.Context, *lab) (string, error) { return r.url, nil }).run(ctx, l)
		})
	}}
}

func relayAll(ctx context.Context, job memoryJob) error {
	pool, err := pgxpool.New(ctx, job.Queue)
	if err != nil {
		return err
	}
	u, err := leveretOutbox{}.open(ctx, pool, "")
	if err == nil {
		_, err = u.drain(ctx, target{url: job.URL}, job.N)
	}
	return err
}

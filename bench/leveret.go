package main

import (
	"context"
	"errors"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/internal/lifecycle"
	"github.com/leveret-mq/leveret/monitoring"
	"github.com/leveret-mq/leveret/publisher"
)

// leveretClient is Leveret at its defaults, with Prometheus on.
type leveretClient struct {
	conn *connection.Connection
	pub  *publisher.AMQP
}

func newConnection(to target) (*connection.Connection, error) {
	if to.unmonitored {
		return connection.New(connection.Config{URL: to.url, TLS: to.tls})
	}
	metrics, err := monitoring.Prometheus(prometheus.NewRegistry())
	if err != nil {
		return nil, err
	}
	return connection.New(connection.Config{URL: to.url, TLS: to.tls, Monitor: metrics})
}

func connectLeveret(ctx context.Context, to target) (c *leveretClient, err error) {
	c = &leveretClient{}
	if c.conn, err = newConnection(to); err != nil {
		return nil, err
	}
	if c.pub, err = publisher.New(c.conn, publisher.Config{Pack: to.packed}); err != nil {
		return nil, err
	}
	return c, errors.Join(c.conn.Start(ctx), c.pub.Start(ctx))
}

func (c *leveretClient) close() error {
	return errors.Join(c.pub.Stop(context.Background()), c.conn.Stop(context.Background()))
}

func (c *leveretClient) publish(ctx context.Context, queue string, o *order, n int) error {
	return c.pub.Publish(ctx, slices.Repeat([]publisher.Message{{Queue: queue, Body: o}}, n)...)
}

// fill publishes n messages, in calls that keep the broker busy.
func (c *leveretClient) fill(ctx context.Context, n int, message func(i int) publisher.Message) error {
	var msgs []publisher.Message
	for i := range n {
		if msgs = append(msgs, message(i)); len(msgs) == 50000 || i == n-1 {
			if err := c.pub.Publish(ctx, msgs...); err != nil {
				return err
			}
			msgs = nil
		}
	}
	return nil
}

func writePacked(ctx context.Context, to target, queue string, callers int) (func(*order, int) error, func() error, error) {
	to.packed = true
	return writeLeveret(ctx, to, queue, callers)
}

func writeLeveret(ctx context.Context, to target, queue string, _ int) (func(*order, int) error, func() error, error) {
	c, err := connectLeveret(ctx, to)
	return func(o *order, n int) error { return c.publish(ctx, queue, o, n) }, c.close, err
}

var errStorm = errors.New("the service is down")

func (r reading) config(queue string) consumer.Config {
	cfg := consumer.Config{Queue: queue, QueueType: r.kind, Workers: r.workers}
	if r.retried != nil {
		cfg.Monitor = monitoring.Func(func(_ context.Context, e monitoring.Event) {
			if e.Kind == monitoring.Retry {
				r.retried()
			}
		})
	}
	return cfg
}

func (r reading) handler(_ context.Context, m consumer.Message[*order]) consumer.Result {
	r.handle(m.Body)
	if r.retried != nil {
		return consumer.Retry(errStorm)
	}
	return consumer.Ack()
}

// style is a way to write a Leveret consumer.
type style func(*connection.Connection, consumer.Config, reading) (*consumer.Consumer, error)

func simple(conn *connection.Connection, cfg consumer.Config, r reading) (*consumer.Consumer, error) {
	return consumer.New(conn, cfg, r.handler)
}

func readLeveret(ctx context.Context, from target, r reading) (start, stop func() error, err error) {
	return style(simple).read(ctx, from, r)
}

func (s style) read(ctx context.Context, from target, r reading) (start, stop func() error, err error) {
	conn, err := newConnection(from)
	if err != nil {
		return nil, nil, err
	}
	consumers := make([]*consumer.Consumer, len(r.queues))
	for i, queue := range r.queues {
		if consumers[i], err = s(conn, r.config(queue), r); err != nil {
			return nil, nil, err
		}
	}
	return func() error { return lifecycle.Start(ctx, consumers...) },
		func() error { return errors.Join(lifecycle.Stop(ctx, consumers...), conn.Stop(ctx)) },
		conn.Start(ctx)
}

// readUnmonitored leaves out Prometheus, which no peer has.
func readUnmonitored(ctx context.Context, from target, r reading) (start, stop func() error, err error) {
	from.unmonitored = true
	return readLeveret(ctx, from, r)
}

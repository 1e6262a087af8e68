package main

import (
	"context"
	"errors"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/leveret-mq/leveret"
	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/consumer"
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
	if c.pub, err = publisher.New(c.conn, publisher.Config{}); err != nil {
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

func readLeveret(ctx context.Context, from target, r reading) (start, stop func() error, err error) {
	conn, err := newConnection(from)
	if err != nil {
		return nil, nil, err
	}
	consumers := make([]*consumer.Consumer, len(r.queues))
	for i, queue := range r.queues {
		if consumers[i], err = consumer.New(conn, r.config(queue), r.handler); err != nil {
			return nil, nil, err
		}
	}
	all := func(call func(*consumer.Consumer, context.Context) error) error {
		var group errgroup.Group
		for _, c := range consumers {
			group.Go(func() error { return call(c, ctx) })
		}
		return group.Wait()
	}
	return func() error { return all((*consumer.Consumer).Start) },
		func() error { return errors.Join(all((*consumer.Consumer).Stop), conn.Stop(ctx)) },
		conn.Start(ctx)
}

// readUnmonitored leaves out Prometheus, which no peer has.
func readUnmonitored(ctx context.Context, from target, r reading) (start, stop func() error, err error) {
	from.unmonitored = true
	return readLeveret(ctx, from, r)
}

// readLeveretFx has to dial in its start, where the others have dialled already.
func readLeveretFx(ctx context.Context, from target, r reading) (start, stop func() error, err error) {
	options := []fx.Option{
		leveret.Module, fx.NopLogger,
		fx.Supply(connection.Config{URL: from.url, TLS: from.tls}, prometheus.NewRegistry(), zap.NewNop()),
	}
	for _, queue := range r.queues {
		options = append(options, leveret.ConsumeFunc(r.config(queue), r.handler))
	}
	app := fx.New(options...)
	return func() error { return app.Start(ctx) }, func() error { return app.Stop(ctx) }, app.Err()
}

package main

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/leveret-mq/leveret"
	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/monitoring"
	"github.com/leveret-mq/leveret/outbox/outboxfx"
	"github.com/leveret-mq/leveret/publisher"
	"github.com/leveret-mq/leveret/task"
)

// fxWorks sets each feature under fx beside the same without.
func fxWorks() []work {
	const n = 60000
	plain, crowd := backlog{load: load{n: n}}, publishing{load{n: 30000}, 64, 1}
	typed, keyed := backlog{load: plain.load, label: byType}, backlog{load: plain.load, label: byKey, singleActive: true}
	row := func(name string, with, without contender) work {
		return work{name: "With fx, " + name, unit: perSecond, contenders: []contender{with, without}}
	}
	return []work{
		row("consume", plain.by(usWithFx, readLeveretFx), plain.by(us, readLeveret)),
		row("middleware and routes", typed.by(usWithFx, fxStyle(routedFx).read), typed.by(us, style(routed).read)),
		row("batch handler", plain.by(usWithFx, fxStyle(batchedFx).read), plain.by(us, style(batched).read)),
		row("OrderBy", keyed.by(usWithFx, fxStyle(orderedFx).read), keyed.by(us, style(ordered).read)),
		row("64 callers", crowd.by(usWithFx, writeFx), crowd.by(us, writeLeveret)),
		row("HTTP tasks", calling(usWithFx, callFx), calling(us, callLeveret)),
		row("outbox relay", relaying(usWithFx, outboxFx, n), relaying(us, leveretOutbox{}.open, n)),
	}
}

// application has to dial in its start, where the others have dialled already.
func application(ctx context.Context, to target, options ...fx.Option) (start, stop func() error, err error) {
	app := fx.New(leveret.Module, fx.NopLogger, fx.Options(options...),
		fx.Supply(connection.Config{URL: to.url, TLS: to.tls}, prometheus.NewRegistry(), zap.NewNop()))
	return func() error { return app.Start(ctx) }, func() error { return app.Stop(ctx) }, app.Err()
}

// fxStyle is a way to write a consumer under fx.
type fxStyle func(consumer.Config, reading) fx.Option

func (s fxStyle) read(ctx context.Context, from target, r reading) (start, stop func() error, err error) {
	options := []fx.Option{fx.Supply(r)}
	for _, queue := range r.queues {
		options = append(options, s(r.config(queue), r))
	}
	return application(ctx, from, options...)
}

func readLeveretFx(ctx context.Context, from target, r reading) (start, stop func() error, err error) {
	return fxStyle(simpleFx).read(ctx, from, r)
}

func simpleFx(cfg consumer.Config, _ reading) fx.Option { return leveret.Consume(cfg, reading.handler) }

func routedFx(cfg consumer.Config, _ reading) fx.Option {
	var cases []leveret.Case
	for i := range routes {
		cases = append(cases, leveret.On(typeName(i), reading.handler))
	}
	return fx.Options(leveret.Use(passing()...), leveret.Route(cfg, cases...))
}

func batchedFx(cfg consumer.Config, _ reading) fx.Option {
	cfg.BatchSize = batchSize
	return leveret.ConsumeBatch(cfg, reading.batchHandler)
}

func orderedFx(cfg consumer.Config, r reading) fx.Option {
	cfg.OrderBy = consumer.ByHeader("key")
	return simpleFx(cfg, r)
}

func writeFx(ctx context.Context, to target, queue string, _ int) (func(*order, int) error, func() error, error) {
	var pub publisher.Publisher
	start, stop, err := application(ctx, to, fx.Populate(&pub))
	if err != nil {
		return nil, nil, err
	}
	return func(o *order, n int) error {
		return pub.Publish(ctx, slices.Repeat([]publisher.Message{{Queue: queue, Body: o}}, n)...)
	}, stop, start()
}

func callFx(ctx context.Context, l *lab, body []byte, n int) (start, stop func() error, err error) {
	queue, err := l.queue(ctx, "", n, body)
	if err != nil {
		return nil, nil, err
	}
	return application(ctx, l.direct, leveret.RunTasks(task.WorkerConfig{Queues: []string{queue}, Concurrency: atOnce}))
}

func outboxFx(ctx context.Context, pool *pgxpool.Pool, queue string) (outboxUnderTest, error) {
	u, err := leveretOutbox{}.open(ctx, pool, queue)
	u.relay = func(to target, confirmed func()) (start, stop func() error, err error) {
		return application(ctx, to, outboxfx.Module, fx.Supply(pool), leveret.Monitor(monitoring.Func(func(_ context.Context, e monitoring.Event) {
			if e.Kind == monitoring.Publish && e.Err == nil {
				confirmed()
			}
		})))
	}
	return u, err
}

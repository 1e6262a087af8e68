package leveret

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"go.uber.org/fx"
	"golang.org/x/sync/errgroup"

	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/health"
	"github.com/leveret-mq/leveret/internal/pace"
)

// Consume runs a method, such as (*Mailer).Send, for each message on cfg.Queue.
// Its receiver comes from the graph.
//
// Consumers start after their handlers' dependencies, and after hooks listed
// before the first Consume. They drain side by side, before all of those stop.
func Consume[H, T any](cfg consumer.Config, method func(H, context.Context, consumer.Message[T]) consumer.Result) fx.Option {
	return consume(func(conn *connection.Connection, receiver H) (serviceOut, error) {
		return newConsumer(conn, cfg, bind(receiver, method))
	})
}

// ConsumeFunc is [Consume] for a plain function.
func ConsumeFunc[T any](cfg consumer.Config, handler consumer.Handler[T]) fx.Option {
	return consume(func(conn *connection.Connection) (serviceOut, error) {
		return newConsumer(conn, cfg, handler)
	})
}

// ConsumeFrom is [Consume] with a config made from a C in the graph, such as the
// application's settings.
func ConsumeFrom[C, H, T any](config func(C) consumer.Config, method func(H, context.Context, consumer.Message[T]) consumer.Result) fx.Option {
	return consume(func(conn *connection.Connection, settings C, receiver H) (serviceOut, error) {
		return newConsumer(conn, config(settings), bind(receiver, method))
	})
}

func bind[H, T any](receiver H, method func(H, context.Context, consumer.Message[T]) consumer.Result) consumer.Handler[T] {
	if method == nil {
		return nil
	}
	return func(ctx context.Context, m consumer.Message[T]) consumer.Result { return method(receiver, ctx, m) }
}

// service is something that consumes.
type service struct {
	running interface {
		component
		health.Checker
	}
	consumers []*consumer.Consumer // Those known before the start.
}

type serviceOut struct {
	fx.Out
	Service service `group:"leveret.services"`
}

func newConsumer[T any](conn *connection.Connection, cfg consumer.Config, handler consumer.Handler[T]) (serviceOut, error) {
	c, err := consumer.New(conn, cfg, handler)
	return serviceOut{Service: service{c, []*consumer.Consumer{c}}}, err
}

// consume provides a service. The first Invoke builds all the services, and thus
// their dependencies, before it adds the one hook that they share.
func consume(constructor any) fx.Option {
	return fx.Options(fx.Provide(constructor), fx.Invoke(func(consumers) {}))
}

type consumers []service

type servicesIn struct {
	fx.In
	Services []service `group:"leveret.services"`
}

func newConsumers(env environment, in servicesIn, checks *health.Handler) (consumers, error) {
	all, queues := consumers(in.Services), map[string]bool{}
	for _, s := range all {
		for _, c := range s.consumers {
			if queues[c.Queue()] {
				return nil, fmt.Errorf("leveret: queue %q has two consumers; is a module included twice? For more handlers at once, raise Workers", c.Queue())
			}
			queues[c.Queue()] = true
			if env.Mock.Publisher != nil {
				env.Mock.Attach(c)
			}
		}
	}
	if env.Mock.Publisher == nil {
		for _, s := range all {
			checks.Add(s.running)
		}
		env.Lifecycle.Append(fx.Hook{OnStart: all.start, OnStop: all.stop})
	}
	return all, nil
}

// start starts all or none: fx does not stop a hook whose start failed.
func (all consumers) start(ctx context.Context) error {
	ctx, cancel := pace.BeforeCleanup(ctx)
	defer cancel()
	early, cancel := pace.BeforeCleanup(ctx)
	defer cancel()
	group, early := errgroup.WithContext(early)
	for _, s := range all {
		group.Go(func() error { return s.running.Start(early) })
	}
	if err := group.Wait(); err != nil {
		return errors.Join(err, all.stop(ctx))
	}
	return nil
}

func (all consumers) stop(ctx context.Context) error {
	var wg sync.WaitGroup
	errs := make([]error, len(all))
	for i, s := range all {
		wg.Go(func() { errs[i] = s.running.Stop(ctx) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

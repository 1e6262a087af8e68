package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/fx"

	"github.com/leveret-mq/leveret"
	"github.com/leveret-mq/leveret/internal/lifecycle"
	"github.com/leveret-mq/leveret/publisher"
	"github.com/leveret-mq/leveret/schedule"
)

// scheduler prepares schedules, whose start begins their ticks.
type scheduler func(context.Context, *lab, []schedule.Config) (start, stop func() error, err error)

func schedules() (all []work) {
	for _, n := range []int{1, 50} {
		all = append(all, work{name: fmt.Sprint("Schedules, ", n, " each second"), unit: "ms from tick to handler", smaller: true, contenders: []contender{
			ticking(us, n, scheduleAlone), ticking(usWithFx, n, scheduleWithFx),
		}})
	}
	return all
}

// ticking gives the median over five ticks of each of n schedules.
func ticking(name string, n int, prepare scheduler) contender {
	return contender{name, func(ctx context.Context, l *lab) (float64, error) {
		arrivals := make(chan time.Time, 100*n)
		queue, stopReader, err := listen(ctx, l, readLeveret, func(*order) { arrivals <- time.Now() })
		if err != nil {
			return 0, err
		}
		configs := make([]schedule.Config, n)
		for i := range configs {
			configs[i] = schedule.Config{Name: fmt.Sprint(queue, "-", i), Cron: "@every 1s", Message: publisher.Message{Queue: queue, Body: orderOf(256)}}
			l.queues = append(l.queues, "leveret.schedule."+configs[i].Name)
		}
		start, stop, err := prepare(ctx, l, configs)
		if err != nil {
			return 0, err
		}
		err = start()
		var late []float64
		for began := time.Now(); err == nil && len(late) < 5*n; {
			select {
			case at := <-arrivals:
				if at.After(began) {
					late = append(late, at.Sub(at.Truncate(time.Second)).Seconds()*1000)
				}
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		if err = errors.Join(err, stop(), stopReader()); err != nil {
			return 0, err
		}
		return quantile(late, 0.5), nil
	}}
}

func scheduleAlone(ctx context.Context, l *lab, configs []schedule.Config) (start, stop func() error, err error) {
	all := make([]*schedule.Schedule, len(configs))
	for i := 0; i < len(all) && err == nil; i++ {
		all[i], err = schedule.New(l.admin.conn, configs[i])
	}
	return func() error { return lifecycle.Start(ctx, all...) }, func() error { return lifecycle.Stop(ctx, all...) }, err
}

func scheduleWithFx(ctx context.Context, l *lab, configs []schedule.Config) (start, stop func() error, err error) {
	var options []fx.Option
	for _, cfg := range configs {
		options = append(options, leveret.Schedule(cfg))
	}
	return application(ctx, l.direct, options...)
}

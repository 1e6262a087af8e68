// Command tracker adds a monitor of its own, which reports errors to a tracker.
package main

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/fx"

	"github.com/leveret-mq/leveret"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/examples/internal/show"
	"github.com/leveret-mq/leveret/publisher"
)

func charge(context.Context, consumer.Message[int]) consumer.Result {
	return consumer.Error(errors.New("the card has expired"))
}

func main() {
	show.Run(
		fx.Options(
			fx.Provide(func(app fx.Shutdowner) *tracker {
				return newTracker(func(r report) { // Call your tracker's client here.
					fmt.Printf("tracked %s on %s: %v\n", r.ID, r.Queue, r.Err)
					_ = app.Shutdown()
				})
			}),
			leveret.MonitorFrom[*tracker](),
			leveret.ConsumeFunc(consumer.Config{Queue: "charges"}, charge),
		),
		publisher.Message{Queue: "charges", ID: "charge-7", Body: 1200},
	)
}

// Command delays takes one message through each kind of wait: a delayed publish,
// a snooze, an exponential back-off and a wait that the handler chooses.
package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/fx"

	"github.com/leveret-mq/leveret"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/examples/internal/show"
	"github.com/leveret-mq/leveret/publisher"
)

var errBusy = errors.New("the service is busy")

func remind(app fx.Shutdowner, _ context.Context, m consumer.Message[string]) consumer.Result { //nolint:revive // The first parameter is the receiver.
	fmt.Printf("%s: attempt %d, snoozes %d\n", m.Body, m.Attempt, m.Snoozes)
	switch {
	case m.Snoozes == 0:
		return consumer.Snooze(500 * time.Millisecond) // Not yet; this uses no attempt.
	case m.Attempt < 3:
		return consumer.Retry(errBusy) // 250 ms, then 500 ms.
	case m.Attempt == 3:
		return consumer.Retry(errBusy).After(300 * time.Millisecond)
	}
	_ = app.Shutdown()
	return consumer.Ack()
}

func main() {
	show.Run(
		leveret.Consume(consumer.Config{Queue: "reminders", Backoff: consumer.Exponential(250*time.Millisecond, time.Hour)}, remind),
		publisher.Message{Queue: "reminders", Body: "invoice due", Delay: time.Second},
	)
}

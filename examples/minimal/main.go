// Command minimal is the smallest real program: it queues one email and sends it.
package main

import (
	"context"
	"fmt"
	"os"

	"go.uber.org/fx"

	"github.com/leveret-mq/leveret"
	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/publisher"
)

type email struct{ To string }

func send(_ context.Context, m consumer.Message[email]) consumer.Result {
	fmt.Println("sending to", m.Body.To)
	return consumer.Ack() // Or Retry(err), Error(err), Snooze(d).
}

func main() {
	fx.New(
		leveret.Module,
		fx.Supply(connection.Config{URL: os.Getenv("LEVERET_URL")}),
		leveret.ConsumeFunc(consumer.Config{Queue: "email.send"}, send),
		fx.Invoke(func(lc fx.Lifecycle, pub publisher.Publisher) {
			lc.Append(fx.StartHook(func(ctx context.Context) error {
				return pub.Publish(ctx, publisher.Message{Queue: "email.send", Body: email{To: "new@example.com"}})
			}))
		}),
	).Run()
}

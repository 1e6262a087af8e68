package leveret_test

import (
	"context"
	"fmt"

	"go.uber.org/fx"

	"github.com/leveret-mq/leveret"
	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/mock"
	"github.com/leveret-mq/leveret/publisher"
)

func ExampleMock() {
	greet := func(_ context.Context, m consumer.Message[string]) consumer.Result {
		fmt.Println("hello,", m.Body)
		return consumer.Ack()
	}
	var pub mock.Publisher
	app := fx.New(
		leveret.Module,
		fx.Supply(connection.Config{URL: "amqp://localhost"}),
		leveret.ConsumeFunc(consumer.Config{Queue: "greetings"}, greet),
		leveret.Mock(&pub), // Without this line it runs on the broker.
		fx.NopLogger,
	)
	if err := app.Err(); err != nil {
		panic(err)
	}
	delivery, err := pub.Deliver(context.Background(), "greetings", publisher.Message{Body: "world"})
	fmt.Println(delivery.Fate, err)
	// Output:
	// hello, world
	// acked <nil>
}

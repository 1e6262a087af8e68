package mock_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/mock"
	"github.com/leveret-mq/leveret/publisher"
)

func ExamplePublisher_Deliver() {
	handler := func(context.Context, consumer.Message[string]) consumer.Result {
		return consumer.Retry(errors.New("still down"))
	}

	var pub mock.Publisher
	cfg := consumer.Config{Queue: "reports", Backoff: consumer.Steps(time.Minute, time.Hour)}
	if err := mock.Consume(&pub, cfg, handler); err != nil {
		panic(err)
	}
	delivery, err := pub.Deliver(context.Background(), "reports", publisher.Message{Body: "monthly"})
	if err != nil {
		panic(err)
	}
	for _, run := range delivery.Runs {
		fmt.Println(run.Attempt, run.Result, run.Wait)
	}
	fmt.Println(delivery.Fate, delivery.Reason)
	// Output:
	// 1 retry: still down 1m0s
	// 2 retry: still down 1h0m0s
	// 3 retry: still down 0s
	// parked exhausted
}

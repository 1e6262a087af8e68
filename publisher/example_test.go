package publisher_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leveret-mq/leveret/mock"
	"github.com/leveret-mq/leveret/publisher"
)

func ExampleBatchError() {
	var pub publisher.Publisher = &mock.Publisher{}
	ctx := context.Background()

	err := pub.Publish(ctx,
		publisher.Message{Queue: "reminders", Body: "tomorrow", Delay: 24 * time.Hour},
		publisher.Message{Exchange: "events", Key: "order.created", Body: map[string]int{"id": 7}},
		publisher.Message{Body: "nowhere to go"},
	)
	if batch, ok := errors.AsType[*publisher.BatchError](err); ok {
		for _, failure := range batch.Failed {
			fmt.Println(failure.Index, errors.Is(failure.Err, publisher.ErrInvalid))
		}
	}
	// Output: 2 true
}

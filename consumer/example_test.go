package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leveret-mq/leveret/consumer"
)

// A handler is a plain function, so a test can call it and look at its result.
func ExampleHandler() {
	type order struct{ Total int }
	charge := func(_ context.Context, m consumer.Message[order]) consumer.Result {
		if m.Body.Total <= 0 {
			return consumer.Error(errors.New("nothing to charge"))
		}
		return consumer.Retry(errors.New("the bank is closed")).After(time.Hour)
	}

	fmt.Println(charge(context.Background(), consumer.Message[order]{}))
	fmt.Println(charge(context.Background(), consumer.Message[order]{Body: order{Total: 5}}))
	// Output:
	// error: nothing to charge
	// retry after 1h0m0s: the bank is closed
}

func ExampleSteps() {
	policy := consumer.Steps(time.Second, time.Minute, time.Hour)
	for attempt := 1; attempt <= 4; attempt++ {
		fmt.Println(policy.Delay(attempt))
	}
	// Output:
	// 1s
	// 1m0s
	// 1h0m0s
	// 1h0m0s
}

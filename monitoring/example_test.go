package monitoring_test

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/leveret-mq/leveret/monitoring"
)

func ExampleCombine() {
	metrics, err := monitoring.Prometheus(prometheus.NewRegistry())
	if err != nil {
		panic(err)
	}
	alert := monitoring.Func(func(_ context.Context, e monitoring.Event) {
		if e.Parked {
			fmt.Println("parked:", e.Queue, e.Reason)
		}
	})
	monitor := monitoring.Combine(monitoring.Log(zap.NewNop()), metrics, alert) // For connection.Config.Monitor.

	monitor.Observe(context.Background(), monitoring.Event{Kind: monitoring.Error, Queue: "orders", Parked: true, Reason: monitoring.ReasonError})
	// Output: parked: orders error
}

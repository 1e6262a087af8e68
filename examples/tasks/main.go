// Command tasks sends an HTTP task and runs it, against a receiver of its own that
// is busy the first time. It stops once the task is done.
package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"go.uber.org/fx"

	"github.com/leveret-mq/leveret"
	"github.com/leveret-mq/leveret/examples/internal/show"
	"github.com/leveret-mq/leveret/task"
)

func main() {
	receiver := httptest.NewServer(http.HandlerFunc(receive))
	defer receiver.Close()

	show.Run(fx.Options(
		leveret.SendTasks(task.ClientConfig{}),
		leveret.RunTasksFrom(workerConfig),
		fx.Invoke(func(lc fx.Lifecycle, client *task.Client) {
			lc.Append(fx.StartHook(func(ctx context.Context) error { return send(ctx, client, receiver.URL) }))
		}),
	))
}

func send(ctx context.Context, client *task.Client, url string) error {
	return client.Send(ctx, "webhooks", task.Task{
		URL:        url + "/orders",
		Body:       `{"order":7}`,
		Delay:      new(time.Duration(0)),
		RetryDelay: []time.Duration{time.Second, time.Minute},
	})
}

func workerConfig(app fx.Shutdowner) task.WorkerConfig {
	return task.WorkerConfig{
		Queues:      []string{"webhooks"},
		Concurrency: 32,
		OnError: func(_ context.Context, e task.Event) {
			fmt.Println("attempt", e.Attempt, "failed:", e.Err)
		},
		OnSuccess: func(_ context.Context, e task.Event) {
			fmt.Println("attempt", e.Attempt, "got", e.Response.Status, string(e.Response.Body))
			_ = app.Shutdown()
		},
	}
}

func receive(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get(task.HeaderAttempt) == "1" {
		w.Header().Set("Retry-After", "2")
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	fmt.Fprint(w, "thank you")
}

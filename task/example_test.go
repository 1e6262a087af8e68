package task_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/mock"
	"github.com/leveret-mq/leveret/publisher"
	"github.com/leveret-mq/leveret/task"
)

func ExampleClient_Send() {
	ctx, pub := context.Background(), &mock.Publisher{}
	client, err := task.NewClient(pub, task.ClientConfig{})
	if err != nil {
		panic(err)
	}
	err = client.Send(ctx, "webhooks", task.Task{
		URL:        "https://example.com/hook",
		Body:       "order=7",
		Delay:      new(time.Minute),
		RetryLimit: new(5),
	})
	if err != nil {
		panic(err)
	}
	fmt.Printf("%s\n", pub.Messages()[0].Body)
	// Output: {"url":"https://example.com/hook","body":"order=7","delay":60,"retrylimit":5}
}

func ExampleClient_Read() {
	client, err := task.NewClient(&mock.Publisher{}, task.ClientConfig{})
	if err != nil {
		panic(err)
	}
	_, err = client.Read("webhooks", strings.NewReader(`{"url": "https://example.com/a"}
{"url": "https://example.com/b", "timeout": 0}`))
	fmt.Println(err)
	// Output: line 2: field "timeout" is 0; use 1 to 3600 seconds
}

// A worker needs no broker in a unit test: the mock drives its consumers.
func ExampleWorker_Consumers() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "attempt ", r.Header.Get(task.HeaderAttempt))
	}))
	defer server.Close()

	conn, err := connection.New(connection.Config{Host: "localhost"}) // It is never started.
	if err != nil {
		panic(err)
	}
	worker, err := task.NewWorker(conn, task.WorkerConfig{
		Queues:    []string{"webhooks"},
		OnSuccess: func(_ context.Context, e task.Event) { fmt.Println(e.Response.Status, string(e.Response.Body)) },
	})
	if err != nil {
		panic(err)
	}
	var pub mock.Publisher
	pub.Attach(worker.Consumers()[0])
	story, err := pub.Deliver(context.Background(), "webhooks", publisher.Message{Body: task.Task{URL: server.URL}})
	fmt.Println(story.Fate, err)
	// Output:
	// 200 attempt 1
	// acked <nil>
}

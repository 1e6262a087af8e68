package rsmq_test

import (
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/publisher"
	"github.com/leveret-mq/leveret/task"
	"github.com/leveret-mq/leveret/task/rsmq"
)

// Start the connection, the publisher, the worker and the bridge in that order,
// and stop them in reverse.
func Example() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer client.Close()
	conn, err := connection.New(connection.Config{URL: "amqp://localhost"})
	if err != nil {
		panic(err)
	}
	pub, err := publisher.New(conn, publisher.Config{})
	if err != nil {
		panic(err)
	}
	worker, err := task.NewWorker(conn, task.WorkerConfig{QueueSource: rsmq.QueueSet(client, "queues")})
	if err != nil {
		panic(err)
	}
	bridge, err := rsmq.New(pub, rsmq.Config{Redis: client, Queues: worker.Queues})
	if err != nil {
		panic(err)
	}
	fmt.Println(bridge.Health())
	// Output: rsmq: not running
}

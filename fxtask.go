package leveret

import (
	"go.uber.org/fx"

	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/publisher"
	"github.com/leveret-mq/leveret/task"
)

// RunTasks runs a worker for HTTP tasks. It starts and drains with the consumers
// of [Consume]. Under [Mock], Deliver reaches cfg.Queues and makes real requests.
func RunTasks(cfg task.WorkerConfig) fx.Option {
	return consume(func(conn *connection.Connection) (serviceOut, error) { return newWorker(conn, cfg) })
}

// RunTasksFrom is [RunTasks] with a config made from a C in the graph, such as the
// application's settings or the receiver of its events.
func RunTasksFrom[C any](config func(C) task.WorkerConfig) fx.Option {
	return consume(func(conn *connection.Connection, from C) (serviceOut, error) { return newWorker(conn, config(from)) })
}

// SendTasks provides a *task.Client on the application's publisher.
func SendTasks(cfg task.ClientConfig) fx.Option {
	return fx.Provide(func(pub publisher.Publisher) (*task.Client, error) { return task.NewClient(pub, cfg) })
}

func newWorker(conn *connection.Connection, cfg task.WorkerConfig) (serviceOut, error) {
	w, err := task.NewWorker(conn, cfg)
	if err != nil {
		return serviceOut{}, err
	}
	return serviceOut{Service: service{w, w.Consumers()}}, nil
}

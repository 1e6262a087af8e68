package main

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/pflag"

	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/internal/text"
	"github.com/leveret-mq/leveret/monitoring"
	"github.com/leveret-mq/leveret/publisher"
	"github.com/leveret-mq/leveret/task"
	"github.com/leveret-mq/leveret/task/rsmq"
)

// redisFlags are the work command's two uses of Redis.
type redisFlags struct {
	url, queuesKey, namespace string
	rsmq                      bool
	client                    *redis.Client
}

func (r *redisFlags) add(flags *pflag.FlagSet) {
	flags.StringVarP(&r.queuesKey, "queues-key", "k", "", "`key` of a Redis SET that names queues to read")
	flags.StringVar(&r.url, "redis", "", "Redis `URL` (default $LEVERET_REDIS_URL, or redis://localhost:6379)")
	flags.BoolVar(&r.rsmq, "rsmq", false, "also take tasks from the rsmq queues of the same names")
	flags.StringVar(&r.namespace, "rsmq-ns", rsmq.DefaultNamespace, "`namespace` of the rsmq queues")
}

// open makes the client, if one is needed, and gives cfg its source of queues.
func (r *redisFlags) open(cfg *task.WorkerConfig) error {
	key := text.Trim(r.queuesKey)
	if r.namespace != rsmq.DefaultNamespace && !r.rsmq {
		return errors.New("--rsmq-ns has no effect without --rsmq; add that")
	}
	if key == "" && !r.rsmq {
		return nil
	}
	options, err := redis.ParseURL(cmp.Or(text.Trim(r.url), text.Trim(os.Getenv("LEVERET_REDIS_URL")), "redis://localhost:6379"))
	if err != nil { // Its text may have the password.
		return errors.New("the Redis URL is malformed; write redis://[user:password@]host[:port][/db], with the password percent-encoded")
	}
	logging.Disable() // Whatever matters comes back as an error.
	options.ContextTimeoutEnabled = true
	if r.client = redis.NewClient(options); key != "" {
		cfg.QueueSource = rsmq.QueueSet(r.client, key)
	}
	return nil
}

func (r *redisFlags) close() {
	if r.client != nil {
		_ = r.client.Close()
	}
}

// rsmqBridge is a bridge with its publisher. That needs no stopping: the bridge
// waits for its own publishes.
type rsmqBridge struct {
	*rsmq.Bridge
	pub *publisher.AMQP
}

func (r *redisFlags) bridge(conn *connection.Connection, tasks *task.Worker, monitor monitoring.Monitor) (b rsmqBridge, err error) {
	if b.pub, err = publisher.New(conn, publisher.Config{}); err == nil {
		b.Bridge, err = rsmq.New(b.pub, rsmq.Config{Redis: r.client, Namespace: r.namespace, Queues: tasks.Queues, Monitor: monitor})
	}
	return b, err
}

func (b rsmqBridge) Start(ctx context.Context) error {
	if err := b.pub.Start(ctx); err != nil {
		return err
	}
	return b.Bridge.Start(ctx)
}

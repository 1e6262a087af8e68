package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"time"

	"github.com/hibiken/asynq"
	"golang.org/x/sync/errgroup"

	"github.com/leveret-mq/leveret/internal/pace"
)

// callAsynq runs on a new Redis that saves nothing, which is its fastest setting.
func callAsynq(ctx context.Context, l *lab, body []byte, n int) (start, stop func() error, err error) {
	redis, stopRedis, err := startRedis(ctx)
	if err != nil {
		return nil, nil, err
	}
	l.onClose(stopRedis)
	client := asynq.NewClient(redis)
	defer client.Close()
	var sends errgroup.Group
	sends.SetLimit(atOnce)
	for range n {
		sends.Go(func() error {
			_, err := client.EnqueueContext(ctx, asynq.NewTask("post", body))
			return err
		})
	}

	server, calls := asynq.NewServer(redis, asynq.Config{Concurrency: atOnce, LogLevel: asynq.ErrorLevel}), newPoster()
	start = func() error {
		return server.Start(asynq.HandlerFunc(func(ctx context.Context, t *asynq.Task) error { return calls.post(ctx, t.Payload()) }))
	}
	stop = func() error {
		defer stopRedis()
		server.Shutdown()
		inspector := asynq.NewInspector(redis)
		defer inspector.Close()
		queue, err := inspector.GetQueueInfo("default")
		if err == nil && queue.Size > 0 {
			return fmt.Errorf("the run does not count: %d tasks are left", queue.Size)
		}
		return err
	}
	return start, stop, sends.Wait()
}

func startRedis(ctx context.Context) (_ asynq.RedisClientOpt, stop func(), _ error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return asynq.RedisClientOpt{}, nil, err
	}
	redis := asynq.RedisClientOpt{Addr: free.Addr().String()}
	server := exec.CommandContext(ctx, "redis-server", "--bind", "127.0.0.1", "--port", fmt.Sprint(free.Addr().(*net.TCPAddr).Port), "--save", "")
	if err := errors.Join(free.Close(), server.Start()); err != nil {
		return redis, nil, err
	}
	for pace.Sleep(ctx, 50*time.Millisecond) {
		if conn, err := net.Dial("tcp", redis.Addr); err == nil {
			_ = conn.Close()
			break
		}
	}
	return redis, func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	}, nil
}

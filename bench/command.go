package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/monitoring"
	"github.com/leveret-mq/leveret/publisher"
)

// buildCommand builds it in the main module, with the dependencies that users get.
func (l *lab) buildCommand(ctx context.Context) error {
	return finish(exec.CommandContext(ctx, "go", "-C", "..", "build", "-o", l.dir, "./cmd/leveret"))
}

func (l *lab) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(l.dir, "leveret"), append(args, "--url", l.direct.url)...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd
}

func finish(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd.Args[0], err, out)
	}
	return nil
}

// rateOf times a command that deals with n messages, from its start to its exit.
func (l *lab) rateOf(ctx context.Context, n int, args ...string) (float64, error) {
	calm(ctx)
	began := time.Now()
	err := finish(l.command(ctx, args...))
	return float64(n) / time.Since(began).Seconds(), err
}

// sendFile sends tasks that are never run.
func sendFile(n int) contender {
	return contender{"leveret send", func(ctx context.Context, l *lab) (float64, error) {
		queue, err := l.queue(ctx, "", 0, nil)
		file := filepath.Join(l.dir, "tasks.jsonl")
		if err := errors.Join(err, os.WriteFile(file, bytes.Repeat(append(taskFor("http://localhost:8080"), '\n'), n), 0o600)); err != nil {
			return 0, err
		}
		rate, err := l.rateOf(ctx, n, "send", "-q", queue, file)
		return rate, errors.Join(err, l.expect(ctx, queue, n))
	}}
}

// replaying gives the rate at which a replay gets through n parked messages.
func replaying(name string, n, matches int, filter ...string) contender {
	return contender{name, func(ctx context.Context, l *lab) (float64, error) {
		queue, err := l.parked(ctx, n)
		if err != nil {
			return 0, err
		}
		rate, err := l.rateOf(ctx, n, append([]string{"errors", "replay", queue}, filter...)...)
		return rate, errors.Join(err, l.expect(ctx, queue, matches), l.expect(ctx, queue+"-error", n-matches))
	}}
}

// parked returns a new work queue whose consumer has parked n messages, numbered from 0.
func (l *lab) parked(ctx context.Context, n int) (string, error) {
	queue, err := l.queue(ctx, "", 0, nil)
	if err != nil {
		return "", err
	}
	all := newCountdown(n)
	c, err := consumer.New(l.admin.conn, consumer.Config{Queue: queue, Monitor: monitoring.Func(func(_ context.Context, e monitoring.Event) {
		if e.Parked {
			all.tick()
		}
	})}, func(context.Context, consumer.Message[[]byte]) consumer.Result { return consumer.Error(errStorm) })
	if err != nil {
		return "", err
	}
	msgs, body := make([]publisher.Message, n), orderOf(256).encode()
	for i := range msgs {
		msgs[i] = publisher.Message{Queue: queue, ID: strconv.Itoa(i), Body: body}
	}
	if err := errors.Join(l.admin.pub.Publish(ctx, msgs...), c.Start(ctx)); err != nil {
		return "", err
	}
	return queue, errors.Join(all.wait(ctx), c.Stop(ctx))
}

// Command withbroker runs a command beside one RabbitMQ broker.
//
//	go run ./internal/testing/cmd/withbroker go test ./...
//
// It finds or starts the broker as package brokertest does, and names it to the
// command in LEVERET_TEST_URL, LEVERET_TEST_MANAGEMENT_URL, LEVERET_URL and
// LEVERET_MANAGEMENT_URL. When the command ends, it stops a broker that it started
// and exits with the command's code.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/leveret-mq/leveret/internal/testing/brokerdocker"
	"github.com/leveret-mq/leveret/internal/testing/brokersource"
)

// The exit codes that are ours, as env and the shell use them.
const (
	exitUsage     = 2
	exitNoBroker  = 125
	exitNoCommand = 127
	exitSignalled = 128 // The signal's number is added.
)

// grace is how long the command has to exit after we are told to stop.
const grace = 30 * time.Second

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code, err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "withbroker:", err)
	}
	os.Exit(code)
}

func run(ctx context.Context, args []string) (code int, err error) {
	if len(args) == 0 {
		return exitUsage, errors.New("no command; usage: withbroker COMMAND [ARG...]")
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	if cmd.Err != nil {
		return exitNoCommand, cmd.Err
	}

	broker, err := brokersource.Open(ctx, brokerdocker.Engine{})
	if err != nil {
		return exitNoBroker, err
	}
	defer func() { err = errors.Join(err, broker.Close()) }()

	cmd.Env = append(os.Environ(),
		brokersource.URLVariable+"="+broker.URL(),
		brokersource.ManagementURLVariable+"="+broker.ManagementURL(),
		"LEVERET_URL="+broker.URL(),
		"LEVERET_MANAGEMENT_URL="+broker.ManagementURL(),
	)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	// The broker stays up meanwhile, so that the command can stop in good order.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = grace
	if err := cmd.Run(); cmd.ProcessState == nil {
		return exitNoCommand, err
	}
	return exitCode(cmd.ProcessState), nil
}

func exitCode(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return exitSignalled + int(status.Signal())
	}
	return state.ExitCode()
}

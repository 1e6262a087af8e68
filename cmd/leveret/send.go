package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/internal/text"
	"github.com/leveret-mq/leveret/publisher"
	"github.com/leveret-mq/leveret/task"
)

// setupTimeout bounds the declaring and subscribing that follow a connect.
const setupTimeout = 2 * time.Minute

type sender struct {
	broker *broker
	queue  string
	fields *fieldFlags
	dryRun bool
}

func newSend(b *broker) *cobra.Command {
	s := &sender{broker: b}
	cmd := &cobra.Command{
		Use:   "send -q QUEUE [FILE | URL]",
		Short: "Send HTTP tasks",
		Long: `Send one task for URL, or the tasks in FILE or on standard input: one JSON
object, an array of them, or one on each line. All are checked before any is
sent. With a file, the flags fill the fields that a task leaves out.`,
		Example: `  leveret send -q webhooks http://localhost:8080/hook -d '{"order":7}' --delay 0
  leveret send -q webhooks tasks.jsonl
  echo '{"url":"http://localhost:8080/hook"}' | leveret send -q webhooks`,
		Args: cobra.MaximumNArgs(1),
		RunE: s.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&s.queue, "queue", "q", "", "`queue` to send to, which is declared if missing")
	flags.BoolVar(&s.dryRun, "dry-run", false, "check the tasks and send nothing")
	s.fields = addFieldFlags(flags, "`seconds` before the first run, or a time such as 5m (default 3)")
	s.fields.add(flags, "body", "d", "", "`body` of the request to URL: JSON, or else a form")
	return cmd
}

func (s *sender) run(cmd *cobra.Command, args []string) error {
	if s.queue = text.Trim(s.queue); s.queue == "" {
		return withCode(exitUsage, errors.New("no queue is named; add -q QUEUE"))
	}
	conn, err := s.broker.connection("send", nil)
	if err != nil {
		return err
	}
	pub, err := publisher.New(conn, publisher.Config{})
	if err != nil {
		return err
	}
	batch, err := s.read(cmd, pub, append(args, "")[0])
	if err != nil {
		return withCode(exitUsage, err)
	}
	defer batch.Close()

	verb := "would send"
	if !s.dryRun {
		verb = "sent"
		if err := s.broker.connected(cmd.Context(), conn, func() error { return s.send(cmd, conn, pub, batch) }); err != nil {
			return err
		}
	}
	noun := "tasks"
	if batch.Len() == 1 {
		noun = "task"
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), verb, batch.Len(), noun, "to", text.OneLine(s.queue))
	return err
}

func (s *sender) read(cmd *cobra.Command, pub publisher.Publisher, source string) (*task.Batch, error) {
	fields, err := s.fields.task()
	if err != nil {
		return nil, err
	}
	input, defaults := cmd.InOrStdin(), fields
	switch {
	case strings.Contains(source, "://"):
		fields.URL, defaults = source, task.Task{}
		if input, err = single(fields); err != nil {
			return nil, err
		}
	case fields.Body != "":
		return nil, errors.New("--body needs a URL that starts with http:// or https://; in a file, give each task its own")
	case source == "" && isTerminal(input):
		return nil, errors.New("there is nothing to send; name a URL or a file, or pipe tasks in")
	case source != "" && source != "-":
		file, err := openTasks(source)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		input = file
	}
	client, err := task.NewClient(pub, task.ClientConfig{Defaults: defaults})
	if err != nil {
		return nil, err
	}
	batch, err := interruptible(cmd.Context(), func() (*task.Batch, error) { return client.Read(s.queue, input) })
	if err != nil {
		return nil, fmt.Errorf("nothing was sent:\n%w", err)
	}
	return batch, nil
}

func single(t task.Task) (io.Reader, error) {
	if err := t.Validate(); err != nil {
		return nil, err
	}
	encoded, err := t.MarshalJSON()
	return bytes.NewReader(encoded), err
}

func openTasks(name string) (*os.File, error) {
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w (a URL must start with http:// or https://)", err)
	}
	return file, err
}

// interruptible leaves read behind on a signal, for the exit to end it. Nothing
// else ends a read of standard input.
func interruptible[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return *new(T), context.Cause(ctx)
	}
}

func (s *sender) send(cmd *cobra.Command, conn *connection.Connection, pub *publisher.AMQP, batch *task.Batch) error {
	setup, cancel := context.WithTimeout(cmd.Context(), setupTimeout)
	defer cancel()
	if err := task.Declare(setup, conn, s.queue); err != nil {
		return err
	}
	if err := pub.Start(setup); err != nil {
		return err
	}
	bar := newProgress(cmd.ErrOrStderr(), "sending")
	defer bar.clear()
	return batch.Send(cmd.Context(), func(sent int) { bar.show(sent, batch.Len()) })
}

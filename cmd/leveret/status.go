package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/leveret-mq/leveret/internal/pace"
	"github.com/leveret-mq/leveret/internal/status"
	"github.com/leveret-mq/leveret/internal/text"
)

const (
	reportTimeout = 30 * time.Second
	minInterval   = 100 * time.Millisecond
	clearScreen   = "\x1b[H\x1b[2J"
)

type statusCommand struct {
	broker      *broker
	errorQueue  string
	json, watch bool
	interval    time.Duration
}

func newStatus(b *broker) *cobra.Command {
	s := &statusCommand{broker: b}
	cmd := &cobra.Command{
		Use:   "status QUEUE...",
		Short: "Count what waits in queues",
		Long: `Show for each queue the messages that are ready, waiting in QUEUE-retry and
parked, and its consumers; and the messages that wait in the delay ladder.
Messages that a consumer holds are not counted. It creates nothing.`,
		Example: `  leveret status orders email.send
  leveret status orders --watch
  leveret status orders --json | jq '.queues[0].parked'`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("status needs the name of a queue, since AMQP cannot list them")
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              s.run,
	}
	flags := cmd.Flags()
	flags.BoolVar(&s.json, "json", false, "print each report as one line of JSON")
	flags.BoolVarP(&s.watch, "watch", "w", false, "report again and again, until Ctrl-C")
	flags.DurationVar(&s.interval, "interval", 2*time.Second, "time between reports with --watch")
	flags.StringVar(&s.errorQueue, "error-queue", "", "count this `queue` as parked (default QUEUE-error)")
	return cmd
}

func (s *statusCommand) run(cmd *cobra.Command, queues []string) error {
	if s.interval < minInterval {
		return withCode(exitUsage, fmt.Errorf("--interval is %v; use %v or more", s.interval, minInterval))
	}
	conn, err := s.broker.connection("status", nil)
	if err != nil {
		return err
	}
	counter, err := status.New(conn, queues, s.errorQueue)
	if err != nil {
		return withCode(exitUsage, err)
	}
	ctx := cmd.Context()
	count := func() (*status.Report, error) {
		patience := reportTimeout
		if conn.Health() != nil {
			patience = s.broker.connectTimeout
		}
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return counter.Report(ctx)
	}
	return s.broker.connected(ctx, conn, func() error {
		if s.watch {
			return s.keepWatch(cmd, count)
		}
		report, err := count()
		if err != nil {
			return err
		}
		if err := s.print(cmd.OutOrStdout(), report); err != nil || report.Missing() == nil {
			return err
		}
		return withCode(exitNotFound, fmt.Errorf("no such queue: %q", report.Missing()))
	})
}

// keepWatch outlasts a missing queue and a lost broker, which is when it is wanted.
func (s *statusCommand) keepWatch(cmd *cobra.Command, count func() (*status.Report, error)) error {
	for ctx, out := cmd.Context(), cmd.OutOrStdout(); ctx.Err() == nil; pace.Sleep(ctx, s.interval) {
		report, err := count()
		switch {
		case ctx.Err() != nil:
			continue
		case err != nil:
			cmd.PrintErrln("leveret:", text.Printable(err.Error()))
			continue
		case s.json:
		case isTerminal(out):
			_, _ = fmt.Fprintln(out, clearScreen+clock(report.Time))
		default:
			_, _ = fmt.Fprintln(out, "\n"+clock(report.Time))
		}
		if err := s.print(out, report); err != nil {
			return err
		}
	}
	return nil
}

func (s *statusCommand) print(out io.Writer, report *status.Report) error {
	if s.json {
		return printJSONLine(out, report)
	}
	table := newTable(out)
	printRow(table, "QUEUE", "READY", "RETRYING", "PARKED", "CONSUMERS")
	for _, q := range report.Queues {
		if name := text.OneLine(q.Name); q.Exists {
			printRow(table, name, q.Ready, q.Retrying, q.Parked, q.Consumers)
		} else {
			printRow(table, name, "missing", q.Retrying, q.Parked, "")
		}
	}
	printRow(table, fmt.Sprintf("delay ladder, all queues: %d waiting, %d undeliverable", report.Delayed, report.Undeliverable))
	return table.Flush()
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/leveret-mq/leveret/errorqueue"
	"github.com/leveret-mq/leveret/internal/text"
	"github.com/leveret-mq/leveret/monitoring"
)

func newErrors(b *broker) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "errors {list | replay | purge} QUEUE",
		Short: "List, replay and purge failed messages",
		Long:  "Work on the messages that a queue has parked. QUEUE is the work queue, not its error queue.",
		Example: `  leveret errors list orders
  leveret errors replay orders --reason exhausted --newer-than 2h
  leveret errors purge orders --older-than 30d`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return withCode(exitUsage, errors.New(`errors needs list, replay or purge; see "leveret errors --help"`))
		},
	}
	cmd.AddCommand(newErrorsList(b), newErrorsReplay(b), newErrorsPurge(b))
	return cmd
}

// selection holds the flags that the errors commands share.
type selection struct {
	broker               *broker
	cfg                  errorqueue.Config
	opts                 errorqueue.Options
	reasons              []string
	olderThan, newerThan string
}

func addSelection(b *broker, cmd *cobra.Command) *selection {
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s takes the name of one work queue, and got %d arguments", cmd.Name(), len(args))
		}
		return nil
	}
	s, flags := &selection{broker: b}, cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&s.opts.Filter.IDs, "id", nil, "only these `ids`, with commas between")
	flags.StringSliceVar(&s.opts.Filter.Refs, "ref", nil, "only these `refs` from list --json, which tell apart messages with one id")
	flags.StringVar(&s.opts.Filter.Group, "group", "", "only the group with this `key` in the summary")
	flags.StringSliceVar(&s.reasons, "reason", nil, "only these `reasons`, such as error, exhausted or undecodable")
	flags.StringVar(&s.opts.Filter.Error, "error", "", "only errors that contain this `text`, in any letter case")
	flags.StringVar(&s.olderThan, "older-than", "", "only messages parked longer ago than this `age`, such as 90m or 7d")
	flags.StringVar(&s.newerThan, "newer-than", "", "only messages parked within this `age`")
	flags.StringVar(&s.cfg.ErrorQueue, "error-queue", "", "custom error `queue`, or a task's failqueue (default QUEUE-error)")
	flags.BoolVar(&s.cfg.Undeliverable, "undeliverable", false, "read the delayed messages for QUEUE that found it gone")
	flags.BoolVar(&s.cfg.AssumeSafe, "assume-safe", false, "vouch that the error queue has no delivery limit and is not auto-delete")

	var reasons []string
	for _, reason := range errorqueue.Reasons() {
		reasons = append(reasons, string(reason))
	}
	_ = cmd.RegisterFlagCompletionFunc("reason", cobra.FixedCompletions(reasons, cobra.ShellCompDirectiveNoFileComp))
	return s
}

// selectionFlags has the command's name for each of the library's fields.
var selectionFlags = map[string]string{
	"All": "--all", "Limit": "--limit", "Rate": "--rate", "Queue": "QUEUE", "ErrorQueue": "--error-queue",
	"IDs": "--id", "Refs": "--ref", "Group": "--group", "Reasons": "--reason", "Error": "--error",
	"OlderThan": "--older-than", "NewerThan": "--newer-than", "ManagementURL": "--management-url",
}

// resolve refuses an empty flag, which is most often an unset shell variable and
// would select more than was meant.
func (s *selection) resolve(cmd *cobra.Command) (err error) {
	filter := &s.opts.Filter
	for _, name := range []string{"id", "ref", "group", "reason", "error", "older-than", "newer-than", "error-queue"} {
		if flag := cmd.Flag(name); flag.Changed && slices.Contains([]string{"", "[]"}, text.Trim(flag.Value.String())) {
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
		}
	}
	for _, reason := range s.reasons {
		filter.Reasons = append(filter.Reasons, monitoring.Reason(reason))
	}
	if s.olderThan != "" {
		if filter.OlderThan, err = text.ParseAge(s.olderThan); err != nil {
			return fmt.Errorf("--older-than: %w", err)
		}
	}
	if s.newerThan != "" {
		if filter.NewerThan, err = text.ParseAge(s.newerThan); err != nil {
			return fmt.Errorf("--newer-than: %w", err)
		}
	}
	return nil
}

// with checks the selection, connects, and calls use with the error queue.
func (s *selection) with(cmd *cobra.Command, queue string, use func(*errorqueue.Queue) (errorqueue.Result, error)) error {
	conn, err := s.broker.connection("errors", warnings{cmd})
	if err != nil {
		return err
	}
	s.cfg.Queue, s.cfg.ManagementURL = queue, s.broker.adminConfig().ManagementURL
	q, err := errorqueue.New(conn, s.cfg)
	if err := cmp.Or(err, s.opts.Check()); err != nil {
		return usageError(err, selectionFlags)
	}
	return s.broker.connected(cmd.Context(), conn, func() error {
		result, err := use(q)
		s.remark(cmd.ErrOrStderr(), q, &result, err == nil)
		switch {
		case errors.Is(err, errorqueue.ErrUnsafe):
			return fmt.Errorf("%w\nIf neither an argument nor a policy gives it a delivery limit, add --assume-safe", err)
		case errors.Is(err, errorqueue.ErrNotFound) && result.Total == 0:
			return withCode(exitNotFound, fmt.Errorf("%w\nQUEUE is the work queue; --error-queue names an error queue other than QUEUE-error", err))
		case errors.Is(err, errorqueue.ErrNotFound):
			return withCode(exitNotFound, err)
		}
		return err
	})
}

// warnings prints the events that a person should see, and no others.
type warnings struct{ cmd *cobra.Command }

func (w warnings) Observe(_ context.Context, e monitoring.Event) {
	if e.Kind == monitoring.Warning && e.Err != nil {
		w.cmd.PrintErrln("warning:", text.OneLine(e.Err.Error()))
	}
}

// remark explains a count that may surprise.
func (s *selection) remark(out io.Writer, q *errorqueue.Queue, result *errorqueue.Result, finished bool) {
	say := func(format string, args ...any) { _, _ = fmt.Fprintln(out, text.OneLine(fmt.Sprintf(format, args...))) }
	for _, name := range slices.Sorted(maps.Keys(result.Others)) {
		say("passed over %s that failed in %s", messages(result.Others[name]), cmp.Or(name, "further queues"))
	}
	if result.Renewed > 0 {
		say("stored %s anew, lest a delivery limit drop them; any that were parked meanwhile may now come before them", messages(result.Renewed))
	}
	if result.Shared {
		say("something else is reading %s, so messages may have been missed", q.Name())
	}
	if finished && result.Count == 0 && len(s.opts.Filter.IDs) > 0 {
		say("nothing matched; --id needs the whole id, in the same letter case")
	}
}

func messages(n int) string {
	if n == 1 {
		return "1 message"
	}
	return fmt.Sprintf("%d messages", n)
}

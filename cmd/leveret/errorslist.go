package main

import (
	"errors"
	"fmt"
	"io"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/leveret-mq/leveret/errorqueue"
	"github.com/leveret-mq/leveret/internal/text"
)

const (
	shownGroups = 10
	errorWidth  = 60
	bodyWidth   = 50
	groupWidth  = 120
	idWidth     = 4 * 255 // An id is of no use cut short.

	// tableRows is how many rows are aligned with each other, and held in memory.
	tableRows = 1000
)

type lister struct {
	*selection
	limit                            int
	all, json, onlySummary, onlyRows bool

	table   *table
	bar     *progress
	shown   int
	summary errorqueue.Summary
}

func newErrorsList(b *broker) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list QUEUE [FILTER...]",
		Short: "Show parked messages, and a summary of their errors",
		Long: `Show the oldest parked messages, and a summary of all that match, grouped by
reason and error. The messages stay parked, however the command ends.`,
		Example: `  leveret errors list orders
  leveret errors list orders --summary
  leveret errors list orders --reason exhausted --all --json > failed.jsonl`,
	}
	l, flags := &lister{selection: addSelection(b, cmd)}, cmd.Flags()
	cmd.RunE = l.run
	flags.IntVarP(&l.limit, "limit", "n", 20, "most `messages` to show; 0 shows all")
	flags.BoolVar(&l.all, "all", false, "show every message that matches")
	flags.BoolVar(&l.json, "json", false, "print one whole message a line, or with --summary one group")
	flags.BoolVar(&l.onlySummary, "summary", false, "print only the summary")
	flags.BoolVar(&l.onlyRows, "no-summary", false, "read no further than the messages shown")
	cmd.MarkFlagsMutuallyExclusive("summary", "no-summary")
	cmd.MarkFlagsMutuallyExclusive("all", "limit")
	return cmd
}

func (l *lister) run(cmd *cobra.Command, args []string) error {
	if err := l.resolve(cmd); err != nil {
		return withCode(exitUsage, err)
	}
	if l.all {
		l.limit = 0
	}
	if l.onlyRows = l.onlyRows || l.json && !l.onlySummary; l.onlyRows || l.limit < 0 {
		l.opts.Limit = l.limit
	}
	l.opts.All = l.opts.Filter.IsZero()
	l.table = newTable(cmd.OutOrStdout())
	l.bar = &progress{}
	if !l.onlyRows && (l.onlySummary || 0 < l.limit && l.limit < tableRows) { // Nothing is printed meanwhile.
		l.bar = newProgress(cmd.ErrOrStderr(), "read")
	}
	l.opts.Progress = l.bar.show

	signal.Ignore(syscall.SIGPIPE) // Under "| head", close in good order.
	return l.with(cmd, args[0], func(q *errorqueue.Queue) (errorqueue.Result, error) {
		result, err := q.List(cmd.Context(), l.opts, l.add)
		l.bar.clear()
		if err == nil {
			err = l.finish(cmd.ErrOrStderr(), q.Name(), &result)
		} else {
			_ = l.table.Flush() // Or the output might end within a line.
		}
		if errors.Is(err, syscall.EPIPE) {
			err = nil
		}
		return result, err
	})
}

func (l *lister) add(m errorqueue.Message) error {
	if !l.onlyRows {
		l.summary.Add(m)
	}
	if l.onlySummary || l.limit > 0 && l.shown >= l.limit {
		return nil
	}
	l.shown++
	if err := l.print(&m); err != nil {
		return err
	}
	if l.shown%tableRows == 0 || l.onlyRows && l.shown == l.limit { // The call may yet have to read on.
		return l.table.Flush()
	}
	return nil
}

func (l *lister) print(m *errorqueue.Message) error {
	if l.json {
		return printJSONLine(l.table.plain, m)
	}
	if l.shown == 1 {
		printRow(l.table, "ID", "PARKED", "ATTEMPTS", "REASON", "ERROR", "BODY")
	}
	printRow(l.table, text.Cell(m.ID, idWidth), clock(m.ParkedAt), m.Attempts,
		text.Cell(string(m.Reason), errorWidth), text.Cell(m.Error, errorWidth), m.Preview(bodyWidth))
	return nil
}

func (l *lister) finish(notes io.Writer, queue string, result *errorqueue.Result) error {
	queue, groups := text.OneLine(queue), l.summary.Groups()
	switch {
	case l.json:
		for _, g := range groups {
			if err := printJSONLine(l.table.plain, g); err != nil {
				return err
			}
		}
	case result.Total == 0:
		printRow(l.table, queue+" is empty")
	case result.Count == 0:
		printRow(l.table, fmt.Sprintf("no match among the %s in %s", messages(result.Total), queue))
	case !l.onlyRows:
		l.printSummary(queue, result, groups)
	}
	if err := l.table.Flush(); err != nil {
		return err
	}
	if l.onlyRows && l.limit > 0 && l.shown == l.limit && l.shown < result.Total {
		_, _ = fmt.Fprintf(notes, "stopped at %d; %s holds %d, and --all shows every match\n", l.shown, queue, result.Total)
	}
	return nil
}

func (l *lister) printSummary(queue string, result *errorqueue.Result, groups []errorqueue.Group) {
	if l.shown > 0 {
		printRow(l.table)
	}
	heading := fmt.Sprintf("%s in %s", messages(result.Total), queue)
	if result.Count < result.Total {
		heading += fmt.Sprintf(", %d matching", result.Count)
	}
	if 0 < l.shown && l.shown < result.Count {
		heading += fmt.Sprintf(", the first %d shown", l.shown)
	}
	printRow(l.table, heading)
	printRow(l.table, "COUNT", "FIRST", "LAST", "REASON", "ERROR", "GROUP")
	rest := result.Count
	for _, g := range groups[:min(len(groups), shownGroups)] {
		printRow(l.table, g.Count, clock(g.First), clock(g.Last), text.Cell(string(g.Reason), errorWidth), text.Cell(g.Error, groupWidth), g.Key)
		rest -= g.Count
	}
	if rest > 0 {
		printRow(l.table, fmt.Sprintf("and %s in smaller groups, which --summary --json lists", messages(rest)))
	}
}

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/leveret-mq/leveret/outbox"
)

func newOutboxRetry(b *broker) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retry {--all | ID... | FILTER...}",
		Short: "Try refused messages again now",
		Long:  "End the back-off of messages that are set aside. A running relay then sends them.",
		Example: `  leveret outbox retry --all
  leveret outbox retry --error "does not exist"`,
	}
	var rows *outboxRows
	rows = addOutboxRows(b, cmd, func(box *outbox.Box, _ outbox.Filter) error {
		total := 0
		missing, err := rows.byID(func(filter outbox.Filter) (int, error) {
			n, err := box.Retry(cmd.Context(), filter)
			total += n
			return n, err
		})
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), "retrying", messages(total))
		return errors.Join(err, noSuchIDs(missing, "is set aside, or a relay is trying it now"))
	})
	rows.requireFilter(cmd)
	return cmd
}

func newOutboxCancel(b *broker) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel {ID... | FILTER... --yes | --all --yes}",
		Short: "Delete messages, so that they are never sent",
		Long: `Delete messages for good. Anything but a list of ids needs --yes. A message that
may already have reached the broker is kept, unless --force is given.`,
		Example: `  leveret outbox cancel remind:7
  leveret outbox cancel --state set-aside --to old-queue --yes`,
	}
	var (
		yes, force bool
		rows       *outboxRows
	)
	rows = addOutboxRows(b, cmd, func(box *outbox.Box, filter outbox.Filter) error {
		if !yes && len(filter.IDs) == 0 {
			return withCode(exitUsage, errors.New(`nothing was cancelled; check the selection with "leveret outbox list", and add --yes`))
		}
		done, remove := "cancelled", box.CancelAll
		if force {
			done, remove = "deleted", func(ctx context.Context, filter outbox.Filter) (int, int, error) {
				n, err := box.Delete(ctx, filter)
				return n, 0, err
			}
		}
		var total, kept int
		missing, err := rows.byID(func(filter outbox.Filter) (int, error) {
			n, left, err := remove(cmd.Context(), filter)
			total, kept = total+n, kept+left
			return n + left, err
		})
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), done, messages(total))
		if kept > 0 {
			err = withCode(exitFailed, fmt.Errorf("kept %s that the broker may already have; --force deletes those too", messages(kept)))
		}
		return errors.Join(err, noSuchIDs(missing, "waits; it may have been sent, and an id must be whole and in the same letter case"))
	})
	rows.requireFilter(cmd)
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "allow a selection other than ids")
	cmd.Flags().BoolVar(&force, "force", false, "also delete messages that may have been sent")
	return cmd
}

func noSuchIDs(ids []string, why string) error {
	if len(ids) == 0 {
		return nil
	}
	return withCode(exitNotFound, fmt.Errorf("%q: no such message %s", ids, why))
}

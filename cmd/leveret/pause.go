package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"time"

	"github.com/spf13/cobra"

	"github.com/leveret-mq/leveret/admin"
	"github.com/leveret-mq/leveret/internal/text"
	"github.com/leveret-mq/leveret/monitoring"
)

func newPause(b *broker) *cobra.Command {
	var (
		p      admin.Pause
		length string
	)
	cmd := &cobra.Command{
		Use:   "pause QUEUE",
		Short: "Stop a queue's consumers in every process",
		Long: `Stop the consumers of a queue within 2 s, in every process and in those started
later. Running handlers finish, and publishing goes on. It replaces any earlier pause.`,
		Example: `  leveret pause orders --reason "database migration"
  leveret pause orders --for 30m`,
		Args:              oneQueueName,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if cmd.Flags().Changed("for") { // An empty variable in a script must not pause for ever.
				if p.For, err = text.ParseAge(length); err != nil {
					return withCode(exitUsage, fmt.Errorf("--for is %q; write a positive number with a unit of s, m, h or d, such as 90m or 7d", length))
				}
			}
			if err := p.Check(); err != nil {
				return withCode(exitUsage, err)
			}
			return b.administer(cmd, admin.Config{}, args, func(a *admin.Admin, patient patience) error {
				ctx, cancel := patient()
				defer cancel()
				until := "it is resumed"
				if p.For > 0 {
					until = clock(time.Now().Add(p.For))
				}
				if err := a.Pause(monitoring.WithUser(ctx, localUser()), args[0], p); err != nil {
					return err
				}
				_, err := fmt.Fprintf(cmd.OutOrStdout(), "Queue %q is paused until %s.\n", text.Trim(args[0]), until)
				return err
			})
		},
	}
	cmd.Flags().StringVar(&length, "for", "", "end the pause after this `time`, such as 30m or 2d (default: until resume)")
	cmd.Flags().StringVar(&p.Reason, "reason", "", "`text` to show in the status and in the consumers' logs")
	return cmd
}

func newResume(b *broker) *cobra.Command {
	return &cobra.Command{
		Use:               "resume QUEUE",
		Short:             "End a queue's pause",
		Long:              "End the pause of a queue, in every process. It is harmless if there is none.",
		Example:           "  leveret resume orders",
		Args:              oneQueueName,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			return b.administer(cmd, admin.Config{}, args, func(a *admin.Admin, patient patience) error {
				ctx, cancel := patient()
				defer cancel()
				if err := a.Resume(ctx, args[0]); err != nil {
					return err
				}
				_, err := fmt.Fprintf(cmd.OutOrStdout(), "Queue %q is resumed.\n", text.Trim(args[0]))
				return err
			})
		},
	}
}

func oneQueueName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errors.New(cmd.Name() + " needs the name of one work queue")
	}
	return nil
}

// localUser names whoever runs the command. Containers and cron often set no $USER.
func localUser() string {
	name := cmp.Or(os.Getenv("USER"), os.Getenv("USERNAME"))
	if u, err := user.Current(); err == nil {
		name = cmp.Or(name, u.Username)
	}
	return name
}

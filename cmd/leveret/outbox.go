package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/leveret-mq/leveret/internal/text"
	"github.com/leveret-mq/leveret/outbox"
)

func newOutbox(b *broker) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "outbox {list | retry | cancel}",
		Short: "List, retry and cancel what waits in a PostgreSQL outbox",
		Long: `Work on the messages that wait in an outbox, or that the broker refused. These
commands need the database and no broker. Exit code 3 means that the database is
unreachable, and 4 that it has no outbox, or that no message has a given id.`,
		Example: `  leveret outbox list --database postgres://localhost/shop
  leveret outbox retry --all
  leveret outbox cancel remind:7`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return withCode(exitUsage, errors.New(`outbox needs list, retry or cancel; see "leveret outbox --help"`))
		},
	}
	cmd.AddCommand(newOutboxList(b), newOutboxRetry(b), newOutboxCancel(b))
	return cmd
}

// outboxRows holds the flags that the outbox commands share.
type outboxRows struct {
	broker                  *broker
	database, schema, state string
	ids                     []string // As they were given. The filter has each in two forms.
	filter                  outbox.Filter
	all, needsFilter        bool
}

// addOutboxRows makes cmd call use with the box, once the flags are checked.
func addOutboxRows(b *broker, cmd *cobra.Command, use func(*outbox.Box, outbox.Filter) error) *outboxRows {
	r, flags := &outboxRows{broker: b}, cmd.Flags()
	flags.SortFlags, cmd.ValidArgsFunction = false, cobra.NoFileCompletions
	flags.StringVar(&r.database, "database", "", "PostgreSQL `URL` (default $LEVERET_DATABASE_URL, or $DATABASE_URL)")
	flags.StringVar(&r.schema, "schema", "", "`schema` of the tables (default the search path)")
	flags.StringSliceVar(&r.ids, "id", nil, "only these `ids`, with commas between")
	flags.StringVar(&r.state, "state", "", "only this `state`: due, delayed or set-aside")
	flags.StringVar(&r.filter.To, "to", "", "only messages for the queue, exchange or key of this `name`")
	flags.StringVar(&r.filter.Error, "error", "", "only refusals that contain this `text`, in any letter case")
	cmd.RunE = func(cmd *cobra.Command, ids []string) error {
		if err := r.resolve(cmd, ids); err != nil {
			return withCode(exitUsage, err)
		}
		err := r.with(cmd.Context(), use)
		if errors.Is(err, outbox.ErrNotMigrated) {
			return withCode(exitNotFound, errors.New("this database has no outbox; check --database and --schema"))
		}
		return err
	}
	return r
}

func (r *outboxRows) requireFilter(cmd *cobra.Command) {
	r.needsFilter = true
	cmd.Flags().BoolVar(&r.all, "all", false, "take every message, in place of a filter")
}

// resolve refuses an empty value, which is most often an unset shell variable and
// would select more than was meant, or another outbox.
func (r *outboxRows) resolve(cmd *cobra.Command, ids []string) error {
	filters := []string{"id", "state", "to", "error"}
	filtered := len(ids) > 0 || slices.ContainsFunc(filters, cmd.Flags().Changed)
	for _, name := range append(filters, "database", "schema") {
		if flag := cmd.Flag(name); flag.Changed && slices.Contains([]string{"", "[]"}, text.Trim(flag.Value.String())) {
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
		}
	}
	r.ids = append(r.ids, ids...)
	for _, id := range r.ids {
		if text.Trim(id) == "" {
			return errors.New("an id is empty")
		}
		r.filter.IDs = append(r.filter.IDs, formsOf(id)...)
	}
	r.filter.To = text.Trim(r.filter.To)
	r.filter.State = outbox.State(strings.NewReplacer(" ", "-", "_", "-").Replace(strings.ToLower(text.Trim(r.state))))
	switch {
	case !slices.Contains([]outbox.State{"", outbox.Due, outbox.Delayed, outbox.SetAside}, r.filter.State):
		return fmt.Errorf("--state is %q; use due, delayed or set-aside", r.state)
	case r.needsFilter && filtered == r.all:
		return fmt.Errorf("%s takes either --all, or ids and filters", cmd.Name())
	}
	return nil
}

// formsOf allows for an id that has spaces of its own, and one that was pasted with some.
func formsOf(id string) []string { return []string{id, text.Trim(id)} }

// byID calls change for each id, or once if there are none, and returns the ids for
// which it found no row.
func (r *outboxRows) byID(change func(outbox.Filter) (found int, err error)) (missing []string, _ error) {
	if len(r.ids) == 0 {
		_, err := change(r.filter)
		return nil, err
	}
	filter, done := r.filter, map[string]bool{}
	for _, id := range r.ids {
		if done[id] {
			continue
		}
		filter.IDs, done[id] = formsOf(id), true
		if found, err := change(filter); err != nil {
			return nil, fmt.Errorf("at id %q: %w", id, err)
		} else if found == 0 {
			missing = append(missing, id)
		}
	}
	return missing, nil
}

func (r *outboxRows) with(ctx context.Context, use func(*outbox.Box, outbox.Filter) error) error {
	url := cmp.Or(text.Trim(r.database), text.Trim(os.Getenv("LEVERET_DATABASE_URL")), text.Trim(os.Getenv("DATABASE_URL")))
	if url == "" {
		return withCode(exitUsage, errors.New("no database; set --database or LEVERET_DATABASE_URL, such as postgres://user@localhost/shop"))
	}
	cfg, err := pgxpool.ParseConfig(url)
	if err != nil { // Its text may quote the password.
		return withCode(exitUsage, errors.New("the database's URL cannot be used; it looks like postgres://user:password@host:5432/name, "+
			"with special characters percent-encoded, and any certificate file that it names must be readable"))
	}
	cfg.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec // It works through any pooler.
	pool, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return withCode(exitUsage, err)
	}
	defer pool.Close()
	box, err := outbox.New(pool, outbox.Config{Schema: text.Trim(r.schema)})
	if err != nil {
		return withCode(exitUsage, errors.New(strings.Replace(err.Error(), "outbox: Config.Schema", "--schema", 1)))
	}
	dialling, cancel := context.WithTimeout(ctx, r.broker.connectTimeout)
	defer cancel()
	if err := pool.Ping(dialling); err != nil {
		return withCode(exitUnreachable, fmt.Errorf("reach the database: %s", strings.Join(strings.Fields(err.Error()), " ")))
	}
	return use(box, r.filter)
}

package main_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/internal/testing/pgnode"
	"github.com/leveret-mq/leveret/outbox"
	"github.com/leveret-mq/leveret/publisher"
)

func TestOutboxShowsAndMendsWhatWaits(t *testing.T) {
	t.Parallel()
	ctx, node := t.Context(), pgnode.ForTest(t)
	pool, err := pgxpool.New(ctx, node.URL("postgres"))
	require.NoError(t, err)
	defer pool.Close()
	bouncer, err := node.StartBouncer(ctx, "postgres")
	require.NoError(t, err)
	expect := func(code int, part string, args ...string) string {
		t.Helper()
		stdout, stderr, got := run(t, "", "", append([]string{"outbox", args[0], "--database", bouncer + "\r\n"}, args[1:]...)...)
		require.Contains(t, stdout+stderr, part)
		require.Equal(t, code, got, stderr)
		return stdout + stderr
	}
	expect(4, "has no outbox", "list")

	box, err := outbox.New(pool, outbox.Config{})
	require.NoError(t, err)
	require.NoError(t, box.Migrate(ctx))
	require.NoError(t, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		return box.Tx(tx).Publish(ctx,
			publisher.Message{ID: "plain\x1b[2J", Queue: "q", Body: []byte("\x1b[2J")},
			publisher.Message{ID: "doubt", Queue: "q", Body: []byte{255}},
			publisher.Message{ID: "remind:7", Exchange: "events", Key: "remind", Body: 7, Delay: time.Hour},
			publisher.Message{ID: "refused", Queue: "absent", Delay: time.Hour},
		)
	}))
	_, err = pool.Exec(ctx, `UPDATE leveret_outbox SET taken_by = 1 WHERE id = 'doubt';
		UPDATE leveret_outbox SET refusals = 3, error = 'queue "absent" does not exist' WHERE id = 'refused'`)
	require.NoError(t, err)

	table := expect(0, "2 due, 1 delayed and 1 set aside", "list")
	require.NotContains(t, table, "\x1b")
	require.Regexp(t, `doubt +due \(maybe sent\).*\(1 bytes\)\nremind:7 +delayed .* events remind .* 7\nrefused +set-aside .* absent +3 +queue "absent" does not exist`, table)
	expect(0, "stopped at 1", "list", "-n", "1")
	var line struct{ ID, Body string }
	require.NoError(t, json.Unmarshal([]byte(expect(0, "", "list", "--json", "--state", " Delayed")), &line))
	require.Equal(t, []string{"remind:7", "7"}, []string{line.ID, line.Body})

	expect(2, "--state is", "list", "--state", "parked")
	expect(2, "either --all", "retry")
	expect(2, "--to is empty", "cancel", "--to", "", "--yes")
	expect(2, "--schema is empty", "cancel", "--schema", "", "--all", "--yes")
	expect(2, "--database is empty", "cancel", "--database", " ", "--all", "--yes")
	expect(2, "add --yes", "cancel", "--all")
	require.NotContains(t, expect(2, "URL cannot be used", "list", "--database", "postgres://u:s3cret@host:port/db"), "s3cret")
	expect(3, "reach the database", "list", "--database", "host="+t.TempDir())

	expect(4, "no such message", "retry", "remind:7")
	expect(0, "retrying 1 message", "retry", "--error", "NOT EXIST")
	var due bool
	require.NoError(t, pool.QueryRow(ctx, "SELECT due_at <= now() FROM leveret_outbox WHERE id = 'refused'").Scan(&due))
	require.True(t, due)

	require.Contains(t, expect(4, `["typo"]: no such message`, "retry", "refused", "typo"), "retrying 1 message")

	require.Contains(t, expect(4, `["typo"]: no such message`, "cancel", "typo", "refused"), "cancelled 1 message")
	require.Contains(t, expect(1, `["typo"]: no such message`, "cancel", "typo", "doubt"), "kept 1 message")
	expect(0, "cancelled 1 message", "cancel", "remind:7 ", "remind:7 ")
	expect(4, "no such message", "cancel", "--id", "remind:7")
	expect(1, "kept 1 message", "cancel", "--all", "--yes")
	expect(0, "deleted 1 message", "cancel", "doubt", "--force")
	expect(0, "0 due, 0 delayed and 0 set aside", "list")
}

package outbox_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/internal/testing/apptest"
	"github.com/leveret-mq/leveret/monitoring"
	"github.com/leveret-mq/leveret/outbox"
)

func TestAWriterSaysWhenNoRelaySendsOldRows(t *testing.T) {
	t.Parallel()
	d := newDB(t, outbox.Config{})
	write := func(url string) []monitoring.Event { // As a new process.
		var events apptest.List[monitoring.Event]
		writer := open(t, url, outbox.Config{Monitor: monitoring.Func(func(_ context.Context, e monitoring.Event) { events.Add(e) })})
		outbox.LookPatiently(writer.box)
		writer.commit(msg(""))
		writer.commit(msg(""))
		return events.All()
	}
	require.Empty(t, write(d.url))
	require.Empty(t, write(d.url), "a relay may be about to start")

	d.exec("UPDATE leveret_outbox SET created_at = now() - interval '2 minutes'")
	events := write(d.url)
	require.Len(t, events, 1)
	require.Equal(t, []any{monitoring.Backlog, "outbox"}, []any{events[0].Kind, events[0].Name})
	require.ErrorContains(t, events[0].Err, "no relay is sending from outbox, whose oldest row has been due for 2m")
	require.Empty(t, write(d.url+"&pool_max_conns=1"), "it waits for no connection")

	d.exec("INSERT INTO leveret_outbox_lease (holder, expires_at) VALUES (1, now() + interval '10 minutes')")
	require.Empty(t, write(d.url), "the relay reports its own backlog")
}

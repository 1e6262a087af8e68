package dashboard_test

import (
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/dashboard"
	"github.com/leveret-mq/leveret/internal/testing/apptest"
	"github.com/leveret-mq/leveret/internal/testing/parktest"
	"github.com/leveret-mq/leveret/internal/testing/testkit"
	"github.com/leveret-mq/leveret/monitoring"
)

func withErrors(formats ...string) func(int, *amqp.Publishing) {
	return func(i int, p *amqp.Publishing) {
		p.Headers["leveret-error"] = fmt.Sprintf(formats[i%len(formats)], 70000+i)
	}
}

func justNow(_ int, p *amqp.Publishing) {
	p.MessageId, p.Headers["leveret-parked-at"] = "late", time.Now().UTC().Format(time.RFC3339Nano)
}

func TestTheLinkOfAnotherReplicasJobSaysSo(t *testing.T) {
	c := setUp(t, dashboard.Config{})
	require.NotContains(t, c.open(failures).text(), "another replica")
	require.Contains(t, c.open(failures+"&job=elsewhere").text(), "another replica")
}

func TestFailuresAreGroupedAndFiltered(t *testing.T) {
	c := setUp(t, dashboard.Config{})
	require.Contains(t, c.open(failures).text(), "Nothing has failed")
	c.park(15, withErrors("order %d: HTTP 402", "order %d: HTTP 503", "order %d: SQLSTATE 23505", "order %d: SQLSTATE 40001", "order %d: s3 is down"))

	list := c.await(failures, "15 failed messages")
	require.ElementsMatch(t, []string{"order #: HTTP 402", "order #: HTTP 503", "order #: SQLSTATE 23505", "order #: SQLSTATE 40001", "order #: s3 is down"},
		list.all(`class="name" href="[^"]*">(.*?)<`))
	require.Equal(t, []string{"1", "6", "11"}, c.open(list.one(`href="([^"]*)">order #: HTTP 503`)).ids())

	for query, want := range map[string][]string{
		"error=+http+402+": {"0", "5", "10"}, "id=3,+4": {"3", "4"}, "reason=exhausted&older-than=30m&id=7": {"7"}, "reason=error": nil, "newer-than=5m": nil,
	} {
		assert.Equal(t, want, c.open(failures+"&"+query).ids(), query)
	}
	for query, want := range map[string]string{"older-than=soon": `"soon" is not an age`, "reason=bad": `"bad"`, "older-than=2h&newer-than=1h": "swap"} {
		p := c.get(failures + "&" + query)
		assert.Equal(t, http.StatusBadRequest, p.status)
		assert.Contains(t, p.text(), want)
	}
}

func TestPagesReachEveryMessageInBoundedMemory(t *testing.T) {
	c := setUp(t, dashboard.Config{})
	c.park(1070, nil)
	require.Equal(t, parktest.IDs(50), c.open(failures).ids())
	_, rows, _ := c.Held()
	require.Equal(t, 1000, rows)

	last := c.open(failures + "&page=20")
	ids := last.ids()
	for range 2 {
		last = c.open(last.one(`rel="next" href="(.*?)"`))
		ids = append(ids, last.ids()...)
	}
	require.Equal(t, parktest.IDs(1070)[950:], ids)
	require.NotContains(t, last.html, `rel="next"`)
	require.Equal(t, last.ids(), c.open(failures+"&page=30").ids(), "a page past the end leads to the last")
}

func TestSnapshotsAndTheirBodiesAreBounded(t *testing.T) {
	c := setUp(t, dashboard.Config{})
	for i := range 20 {
		c.open(fmt.Sprint(failures, "&id=", i))
	}
	c.park(150, func(_ int, p *amqp.Publishing) { p.Body = make([]byte, 30<<10) })
	c.open(failures)
	snapshots, _, bodies := c.Held()
	require.Equal(t, 12, snapshots)
	require.Less(t, bodies, 2<<20)
}

func TestReplayOneASelectionAGroupAndAll(t *testing.T) {
	c := setUp(t, dashboard.Config{})
	c.park(9, withErrors("order %d timed out", "order %d timed out twice"))
	replayed := func(p page, want ...string) page {
		t.Helper()
		require.Contains(t, p.text(), fmt.Sprintf("Replayed %d message", len(want)))
		c.k.WaitReady("orders", len(want))
		require.ElementsMatch(t, want, parktest.Drain(t, c.k, "orders"))
		return p
	}
	list := c.open(failures)
	list = replayed(c.settle(c.post(list.button("Replay 4"), nil)), "4")
	require.NotContains(t, list.ids(), "4")
	require.Contains(t, c.post("/replay?queue=orders", nil).text(), "No message is selected")

	ticked := url.Values{"ref": list.all(`value="(\w+)" aria-label="Select [01]"`)}
	list = replayed(c.settle(c.post("/replay?queue=orders", ticked)), "0", "1")
	list = replayed(c.confirm(list.button("Replay the group order # timed out"), nil), "2", "6", "8")
	list = replayed(c.confirm(list.button("replay-all"), nil), "3", "5", "7")
	require.Contains(t, list.text(), "Nothing has failed")

	for i, e := range c.app.Await(monitoring.Operated, 4) {
		require.Equal(t, []any{"oncall", "replay", "orders", []int{1, 2, 3, 3}[i]}, []any{e.User, e.Action, e.Queue, e.Count})
	}
}

func TestDeleteAsksAndTakesOnlyWhatWasShown(t *testing.T) {
	c := setUp(t, dashboard.Config{})
	c.park(5, func(i int, p *amqp.Publishing) {
		if p.MessageId = "twin"; i < 2 { // These two are alike in everything.
			p.Body, p.Headers = nil, nil
		}
	})
	list := c.open(failures)
	for _, action := range []string{list.button("Delete twin"), list.button("delete-all"), list.button("delete-all") + "&confirm=yes"} {
		require.Contains(t, c.post(action, nil).text(), "Deleting cannot be undone")
	}
	require.Equal(t, 5, c.k.Ready("orders-error"))

	for _, left := range []int{4, 3} {
		list = c.confirm(list.button("Delete twin"), nil)
		require.Len(t, list.ids(), left, "messages that share an id are deleted one by one")
	}
	c.park(2, justNow)
	require.Contains(t, c.confirm(list.button("delete-all"), nil).text(), "Deleted 3 messages")
	require.Equal(t, []string{"late", "late"}, parktest.Drain(t, c.k, "orders-error"))
	require.Equal(t, "oncall", c.app.Await(monitoring.Operated, 2)[1].User)
}

func TestALongReplayShowsProgressAndEndsWithItsOwner(t *testing.T) {
	for name, end := range map[string]func(*console, page){
		"the button": func(c *console, p page) {
			require.Contains(c.t, c.settle(c.post(p.one(`action="(/stop.*?)"`), nil)).text(), "It was stopped")
			require.NoError(c.t, c.app.Await(monitoring.Operated, 1)[0].Err, "it would be logged as a failure")
		},
		"Stop":           func(c *console, _ page) { require.NoError(c.t, c.Stop(c.t.Context())) },
		"the connection": func(c *console, _ page) { require.NoError(c.t, c.app.Conn.Stop(c.t.Context())) },
	} {
		t.Run(name, func(t *testing.T) {
			c := setUp(t, dashboard.Config{})
			c.park(200, nil)
			action := c.open(failures).button("replay-all")
			require.Contains(t, c.post(action, url.Values{"confirm": {"yes"}, "rate": {"fast"}}).text(), `"fast" is not a rate`)
			running := c.post(action, url.Values{"confirm": {"yes"}, "rate": {"1"}})
			require.Contains(t, running.html, "<progress")
			require.Contains(t, c.get("/").text(), "Replaying 200 messages of orders, for oncall")
			testkit.Eventually(t, func() bool { return c.k.Ready("orders") > 0 })

			end(c, running)
			testkit.Eventually(t, func() bool { return c.k.Ready("orders")+c.k.Ready("orders-error") >= 200 })
			require.Less(t, c.k.Ready("orders"), 200)
			require.Contains(t, c.await(running.path, "rest are still parked").text(), "Replayed")
		})
	}
}

func TestTwoTabsShareOneReadingAndAnOpenPageMakesNone(t *testing.T) {
	c := setUp(t, dashboard.Config{})
	c.park(30, nil)
	var tabs sync.WaitGroup
	for range 4 {
		tabs.Go(func() { c.get(failures) })
	}
	tabs.Wait()
	list := c.open(failures)
	require.Equal(t, parktest.IDs(30), list.ids())
	c.get(list.messages()[29])

	c.park(1, justNow)
	c.Age(24 * time.Hour)
	c.await(failures, "Changed since", "Leveret-Watch", "1")
	for range 30 {
		require.Equal(t, list.ids(), c.get(failures, "Leveret-Watch", "1").ids())
	}
	require.Equal(t, http.StatusNoContent, c.get(failures+"&id=1", "Leveret-Watch", "1").status)
	d, ok, err := c.k.Channel().Get("orders-error", true)
	require.NoError(t, err)
	require.True(t, ok)
	require.EqualValues(t, 1, d.Headers["x-delivery-count"], "the messages were read more than once")

	require.Contains(t, c.open(failures).ids(), "late", "someone who asks gets a new reading")
	require.Equal(t, c.open(failures).ids(), c.get(failures, "Leveret-Watch", "1").ids())
}

func TestRefreshingOftenWearsOutNoMessage(t *testing.T) {
	k, app := apptest.SetUp(t)
	app.Declare(consumer.Config{Queue: "orders"})
	k.Queue("failed", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 6})
	parktest.Fill(t, k, "orders", "failed", 3, nil)
	c := serve(t, k, app, dashboard.Config{Queues: []string{"orders"}, ErrorQueues: map[string]string{"orders": "failed"}})
	list := c.open(failures)
	for range 10 {
		before := list.one(`id="refresh" href="(.*?)"`)
		list = c.open(before)
		require.NotEqual(t, before, list.one(`id="refresh" href="(.*?)"`))
		require.ElementsMatch(t, parktest.IDs(3), list.ids())
	}
}

package consumer_test

import (
	"context"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/internal/apptest"
	"github.com/leveret-mq/leveret/internal/testkit"
	"github.com/leveret-mq/leveret/monitoring"
	"github.com/leveret-mq/leveret/publisher"
)

// awaitPrefetch waits until the broker shows one consumer, with such a prefetch.
func awaitPrefetch(t *testing.T, k *testkit.Kit, such func(int) bool) {
	t.Helper()
	testkit.Eventually(t, func() bool {
		var consumers []struct {
			Prefetch int `json:"prefetch_count"`
		}
		k.API("GET", "/api/consumers/"+url.PathEscape(k.VHost), nil, &consumers)
		return len(consumers) == 1 && such(consumers[0].Prefetch)
	}, "waiting for the prefetch")
}

func TestPrefetchGrowsAndShrinksWithoutRedeliveryOrReordering(t *testing.T) {
	k, app := apptest.SetUp(t)
	var slow atomic.Bool
	runs := apptest.Record(app, consumer.Config{Queue: "q", Workers: 1}, func(number) consumer.Result {
		if slow.Load() {
			time.Sleep(300 * time.Millisecond)
		}
		return consumer.Ack()
	})
	awaitPrefetch(t, k, func(n int) bool { return n == 10 })

	msgs := apptest.Numbered("q", 8000)
	app.Publish(msgs[:5000]...)
	runs.Await(t, 5000)
	awaitPrefetch(t, k, func(n int) bool { return n > 10 })
	slow.Store(true)
	app.Publish(msgs[5000:]...)
	awaitPrefetch(t, k, func(n int) bool { return n < 10 })
	slow.Store(false)

	all := runs.Await(t, len(msgs))
	require.True(t, slices.IsSorted(bodies(all)))
	require.Len(t, distinct(all), len(msgs))
	require.False(t, slices.ContainsFunc(all, func(r apptest.Run[int]) bool { return r.Redelivered }))
}

func TestPrefetchIsBoundedByBodySize(t *testing.T) {
	k, app := apptest.SetUp(t)
	cfg := consumer.Config{Queue: "q", Workers: 2, QueueType: consumer.Classic}
	app.Declare(cfg)
	app.Publish(slices.Repeat([]publisher.Message{{Queue: "q", Body: make([]byte, 12<<20), Transient: true}}, 10)...)
	release := make(chan struct{})
	defer close(release)
	apptest.Record(app, cfg, func(consumer.Message[[]byte]) consumer.Result {
		<-release
		return consumer.Ack()
	})
	awaitPrefetch(t, k, func(n int) bool { return n == 2+5 })
}

func TestASecondProcessGetsSlowWorkAtOnce(t *testing.T) {
	k, app := apptest.SetUp(t)
	second := func(number) consumer.Result {
		time.Sleep(time.Second)
		return consumer.Ack()
	}
	first := apptest.Record(app, consumer.Config{Queue: "q"}, second)
	app.Publish(apptest.Numbered("q", 200)...)
	first.Await(t, 8)
	require.Greater(t, k.Ready("q"), 100, "the first leaves the backlog in the queue")
	apptest.Record(apptest.Connect(t, k.URL), consumer.Config{Queue: "q"}, second).Await(t, 4)
}

func TestAcksPassASlowMessageAndNeverCoverIt(t *testing.T) {
	k, app := apptest.SetUp(t)
	release := make(chan struct{})
	defer close(release)
	c, err := consumer.New(app.Conn, consumer.Config{Queue: "q", Workers: 2, Prefetch: 2}, func(_ context.Context, m number) consumer.Result {
		if m.Body == 0 {
			<-release
		}
		return consumer.Ack()
	})
	require.NoError(t, err)
	apptest.Start(t, c)
	app.Publish(apptest.Numbered("q", 200)...)
	app.Await(monitoring.Success, 199) // Only acks can make room in a window of 4.
	require.Error(t, c.Stop(apptest.Within(t, 300*time.Millisecond)))
	k.WaitReady("q", 1)
	require.Equal(t, "0", string(k.Get("q").Body))
}

package admin_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/admin"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/internal/testing/apptest"
	"github.com/leveret-mq/leveret/internal/testing/testkit"
	"github.com/leveret-mq/leveret/monitoring"
)

func TestAPauseStopsEveryProcessAndSaysWhoMadeIt(t *testing.T) {
	k, app := apptest.SetUp(t)
	a, cfg := withoutAPI(t, k, admin.Config{}), consumer.Config{Queue: "q"}
	var ran atomic.Int32
	handle := func(context.Context, consumer.Message[int]) consumer.Result { ran.Add(1); return consumer.Ack() }
	first := apptest.Consume(app, cfg, handle)

	operator := admin.New(app.Conn, admin.Config{})
	require.NoError(t, operator.Pause(monitoring.WithUser(t.Context(), "on-call"), "q", admin.Pause{For: time.Hour, Reason: " deploy\n"}))
	require.ErrorContains(t, app.Await(monitoring.Held, 1)[0].Err, "deploy")
	testkit.Eventually(t, func() bool { return k.Consumers("q") == 0 })
	app.Publish(apptest.Numbered("q", 5)...)
	later := apptest.Consume(apptest.Connect(t, k.URL), cfg, handle)
	require.NoError(t, errors.Join(first.Health(), later.Health()))

	q := status(t, a, "q")
	require.Equal(t, count(5), q.Ready)
	require.Equal(t, admin.Paused{Reason: "deploy", User: "on-call", Since: q.Pause.Since, Until: q.Pause.Until}, *q.Pause)
	require.WithinDuration(t, q.Pause.Since.Add(time.Hour), q.Pause.Until, time.Second)
	require.Zero(t, ran.Load())

	require.NoError(t, operator.Resume(t.Context(), "q"))
	testkit.Eventually(t, func() bool { return ran.Load() == 5 && k.Consumers("q") == 2 })
	require.Nil(t, status(t, a, "q").Pause)
	require.Equal(t, []monitoring.Event{
		{Kind: monitoring.Operated, Action: "pause", Queue: "q", User: "on-call"},
		{Kind: monitoring.Operated, Action: "resume", Queue: "q"},
	}, app.Events(monitoring.Operated))

	require.ErrorIs(t, a.Pause(t.Context(), "misspelt", admin.Pause{}), admin.ErrNotFound)
	require.ErrorIs(t, a.Pause(t.Context(), "q", admin.Pause{For: -1}), admin.ErrInvalid)
	require.ErrorIs(t, a.Resume(t.Context(), strings.Repeat("q", 300)), admin.ErrInvalid)
}

func TestAPauseThatCannotBeReadIsNamed(t *testing.T) {
	k, app := apptest.SetUp(t)
	_, err := k.Channel().QueueDeclare("q-lvpause", false, false, true, false, nil) // Exclusive, so that others are refused.
	require.NoError(t, err)
	apptest.Record[int](app, consumer.Config{Queue: "q"}, nil)
	require.ErrorContains(t, app.Await(monitoring.Warning, 1)[0].Err, `cannot tell whether queue "q" is paused`)

	a := withoutAPI(t, k, admin.Config{})
	require.True(t, status(t, a, "q").PauseUnknown)
	require.ErrorContains(t, a.Pause(t.Context(), "q", admin.Pause{}), "q-lvpause")
}

func TestFiftyPausesParkNothingAndCostNoConcurrency(t *testing.T) {
	const workers, backlog = 8, 200
	k, app := apptest.SetUp(t)
	a, cfg := admin.New(app.Conn, admin.Config{}), consumer.Config{Queue: "q", Workers: workers}
	app.Declare(cfg)
	app.Publish(apptest.Numbered("q", backlog)...)
	var running, done atomic.Int32
	turns := make(chan struct{}) // A handler returns when it gets one.
	apptest.Consume(app, cfg, func(ctx context.Context, _ consumer.Message[int]) consumer.Result {
		running.Add(1)
		defer running.Add(-1)
		select {
		case <-turns:
		case <-ctx.Done():
		}
		done.Add(1)
		return consumer.Ack()
	})
	defer close(turns)
	for i := 1; i <= 50; i++ {
		testkit.Eventually(t, func() bool { return running.Load() == workers }, "all workers run after %d pauses", i-1)
		require.NoError(t, a.Pause(t.Context(), "q", admin.Pause{}))
		app.Await(monitoring.Held, i)
		testkit.Eventually(t, func() bool {
			for range running.Load() {
				select {
				case turns <- struct{}{}:
				default:
				}
			}
			return running.Load() == 0 && k.Consumers("q") == 0
		})
		finished := int(done.Swap(0))
		k.WaitReady("q", backlog-finished)
		app.Publish(apptest.Numbered("q", finished)...)
		require.NoError(t, a.Resume(t.Context(), "q"))
	}
	testkit.Eventually(t, func() bool { return running.Load() == workers })
	require.Zero(t, k.Ready("q-error"))
	require.Len(t, app.Events(monitoring.Held), 50, "held for no other cause")
}

package consumer_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/internal/testing/apptest"
	"github.com/leveret-mq/leveret/internal/testing/testkit"
	"github.com/leveret-mq/leveret/monitoring"
	"github.com/leveret-mq/leveret/publisher"
)

func requireOneWarning(t *testing.T, app *apptest.App, text string) {
	t.Helper()
	warnings := app.Await(monitoring.Warning, 1)
	require.Len(t, warnings, 1)
	require.Equal(t, "q", warnings[0].Queue)
	require.ErrorContains(t, warnings[0].Err, text)
}

func TestLargeBodiesInAnOrderedBufferAreNamed(t *testing.T) {
	_, app := apptest.SetUp(t)
	gate, release := context.WithCancel(t.Context())
	defer release()
	apptest.Record(app, ordered(consumer.Config{QueueType: consumer.Classic}), func(consumer.Message[[]byte]) consumer.Result {
		<-gate.Done()
		return consumer.Ack()
	})
	app.Publish(slices.Repeat([]publisher.Message{{Queue: "q", Body: make([]byte, 4<<20), Transient: true}}, 24)...)
	requireOneWarning(t, app, "84 MiB in 21 deliveries and may grow to 2048")
}

func TestAHoardThatOneWorkerKeepsIsNamed(t *testing.T) {
	k, app := apptest.SetUp(t)
	gate, release := context.WithCancel(t.Context())
	defer release()
	apptest.Record(app, consumer.Config{Queue: "q", Workers: 1}, func(m number) consumer.Result {
		if m.Type == "slow" {
			<-gate.Done()
		}
		return consumer.Ack()
	})
	testkit.Eventually(t, func() bool {
		app.Publish(apptest.Numbered("q", 2000)...)
		return prefetch(k) > 200
	})
	app.Publish(slices.Repeat([]publisher.Message{{Queue: "q", Type: "slow", Body: 0}}, 100)...)
	requireOneWarning(t, app, "deliveries go back to the queue only when the running handler has returned")
}

func TestTakingOverMoreThanThePrefetchIsNamed(t *testing.T) {
	k, app := apptest.SetUp(t)
	cfg := consumer.Config{Queue: "q", Workers: 1, SingleActive: true, Prefetch: 20}
	app.Declare(cfg)
	app.Publish(apptest.Numbered("q", 30)...)
	for round := 1; round <= 2; round++ {
		gate, release := context.WithCancel(t.Context())
		c := apptest.Consume(app, cfg, func(context.Context, number) consumer.Result {
			<-gate.Done()
			return consumer.Ack()
		})
		app.Await(monitoring.Started, round)
		stopWhile(t, c, release)
		k.WaitReady("q", 30-round)
	}
	require.Empty(t, app.Events(monitoring.Warning), "the same prefetch takes over all")

	cfg.Prefetch = 5
	apptest.Record[int](app, cfg, nil).Await(t, 28)
	requireOneWarning(t, app, "held more than this one's prefetch of 5")
}

func TestAPackThatLosesItsPlaceWithOneWorkerIsNamed(t *testing.T) {
	_, app := withPacks(t, 100)
	gate, release := context.WithCancel(t.Context())
	c := apptest.Consume(app, consumer.Config{Queue: "q", Workers: 1}, func(context.Context, number) consumer.Result {
		<-gate.Done()
		return consumer.Ack()
	})
	app.Await(monitoring.Started, 1)
	stopWhile(t, c, release)
	requireOneWarning(t, app, "the rest of a part-done pack goes to the end of the queue")
}

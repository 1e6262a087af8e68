package faulttest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/internal/broker/ladder"
	"github.com/leveret-mq/leveret/internal/broker/topology"
	"github.com/leveret-mq/leveret/internal/hidden"
	"github.com/leveret-mq/leveret/internal/testing/apptest"
	"github.com/leveret-mq/leveret/internal/testing/testkit"
	"github.com/leveret-mq/leveret/monitoring"
	"github.com/leveret-mq/leveret/publisher"
)

func killAndRestart(t *testing.T, k *testkit.Kit) {
	t.Helper()
	k.Node.Kill()
	require.NoError(t, k.Node.Restart(apptest.Within(t, bootPatience)))
}

// Only the last quorum queue declared is at risk, so each case needs its own kill.
func TestABrokerKilledInAQueuesFirstSecondKeepsItsMessages(t *testing.T) {
	const n, wait = 100, 2 * time.Second
	cfg := consumer.Config{Queue: "q", Backoff: consumer.Fixed(wait)}
	ids := func(runs *apptest.List[apptest.Run[int]], attempt int) int {
		seen := map[int]bool{}
		for _, run := range runs.All() {
			if run.Attempt >= attempt {
				seen[run.Body] = true
			}
		}
		return len(seen)
	}

	t.Run("retries", func(t *testing.T) {
		k := alone(t)
		app := apptest.Connect(t, k.URL)
		pub := app.Publisher()
		runs := apptest.Record(app, cfg, func(m consumer.Message[int]) consumer.Result {
			if m.Attempt == 1 {
				return consumer.Retry(errors.New("busy"))
			}
			return consumer.Ack()
		})
		require.NoError(t, pub.Publish(t.Context(), apptest.Numbered("q", n)...))
		app.Await(monitoring.Retry, n)
		killAndRestart(t, k)
		testkit.Eventually(t, func() bool { return ids(runs, 2) == n })
	})

	t.Run("a first delay", func(t *testing.T) {
		k := alone(t)
		app := apptest.Connect(t, k.URL)
		runs := apptest.Record[int](app, cfg, nil)
		msgs := apptest.Numbered("q", n)
		for i := range msgs {
			msgs[i].Delay = wait
		}
		app.Publish(msgs...)
		killAndRestart(t, k)
		testkit.Eventually(t, func() bool { return ids(runs, 1) == n })
	})
}

// ruin kills the node in a queue's first second. On a busy machine that can take
// more than one try.
func ruin(t *testing.T, k *testkit.Kit, queue string, args amqp.Table) {
	t.Helper()
	for range 3 {
		k.Queue(queue, args)
		killAndRestart(t, k)
		ch := k.Channel()
		require.NoError(t, ch.Confirm(false))
		confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{})
		require.NoError(t, err)
		if acked, _ := confirm.WaitContext(apptest.Within(t, 2*time.Second)); !acked {
			return
		}
		_, err = ch.QueueDelete(queue, false, false, false)
		require.NoError(t, err)
	}
	require.Fail(t, "this broker keeps a queue that is killed in its first second")
}

func TestAQueueThatOtherSoftwareLeftDeadIsNamed(t *testing.T) {
	k := last(t)
	ruin(t, k, "q-retry", topology.DeadLettering("q-requeue"))

	app := apptest.Connect(t, k.URL)
	keeper := hidden.Get(app.Conn).Ladder.Keeper
	keeper.Soon, keeper.Patience = 200*time.Millisecond, 2*time.Second
	c := apptest.Consume(app, consumer.Config{Queue: "q"}, func(context.Context, consumer.Message[int]) consumer.Result { return consumer.Ack() })
	names := func(err error) bool {
		return err != nil && strings.Contains(err.Error(), `queue "q-retry" does not answer`)
	}
	testkit.Eventually(t, func() bool {
		return names(c.Health()) && slices.ContainsFunc(app.Events(monitoring.Warning), func(e monitoring.Event) bool { return names(e.Err) })
	})
	app.Publish(publisher.Message{Queue: "q", Body: 1})
	app.Await(monitoring.Success, 1)
	requireNoReconnect(t, app)

	_, err := k.Channel().QueueDelete("q-retry", false, false, false)
	require.NoError(t, err)
	testkit.Eventually(t, func() bool { return c.Health() == nil })
	k.WaitReady("q-retry", 0)
	k.Publish("", "q-retry", amqp.Publishing{})
}

// The broker's state after a kill in the middle of a declare is set up by hand, since
// that moment lasts a few milliseconds. The chaos run aims at the moment itself.
func TestAQueueThatACrashLeftUnfinishedIsReplaced(t *testing.T) {
	const level = ladder.DefaultPrefix + ".00"
	k := last(t)
	args := topology.DeadLettering(ladder.DefaultPrefix + ".due")
	args["x-message-ttl"] = ladder.Step.Milliseconds()
	require.NoError(t, k.Channel().ExchangeDeclare(level+".lvnew", amqp.ExchangeFanout, true, false, false, false, nil))
	ruin(t, k, level, args)

	app := apptest.Connect(t, k.URL)
	runs := apptest.Record[int](app, consumer.Config{Queue: "q"}, nil)
	deletes := func() int { return strings.Count(k.Node.Log(), "Attempting force delete") }
	before := deletes()
	var processes errgroup.Group
	for i := range 3 { // They all find it dead, and none may delete what another has made.
		pub := apptest.Connect(t, k.URL).Publisher()
		processes.Go(func() error {
			return pub.Publish(apptest.Within(t, time.Minute), publisher.Message{Queue: "q", Body: i, Delay: ladder.Step})
		})
	}
	require.NoError(t, processes.Wait())
	testkit.Eventually(t, func() bool { return len(runs.All()) == 3 })
	require.Equal(t, before+1, deletes())
	require.Error(t, k.Channel().ExchangeDeclarePassive(level+".lvnew", amqp.ExchangeFanout, true, false, false, false, nil))
}

func TestAQueueThatMayHoldMessagesIsNeverReplaced(t *testing.T) {
	k := strict(t)
	app := apptest.Connect(t, k.URL)
	cfg := consumer.Config{Queue: "q"}
	require.NoError(t, consumer.Declare(t.Context(), app.Conn, cfg))
	k.Publish("q-retry", "", amqp.Publishing{})
	require.NoError(t, k.Channel().ExchangeDelete("q-retry", false, false))

	resume := suspend(t, k, "q-retry")
	require.NoError(t, consumer.Declare(apptest.Within(t, time.Minute), app.Conn, cfg))
	resume()
	k.WaitReady("q-retry", 1)
}

func TestAWorkQueueThatDoesNotAnswerIsNamedAtStart(t *testing.T) {
	k := strict(t)
	app := apptest.Connect(t, k.URL)
	hidden.Get(app.Conn).Ladder.Keeper.Patience = time.Second
	cfg := consumer.Config{Queue: "q"}
	require.NoError(t, consumer.Declare(t.Context(), app.Conn, cfg))
	c, err := consumer.New(app.Conn, cfg, func(context.Context, consumer.Message[int]) consumer.Result { return consumer.Ack() })
	require.NoError(t, err)

	resume := suspend(t, k, "q")
	err = c.Start(apptest.Within(t, 6*time.Second))
	resume()
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorContains(t, err, `queue "q" does not answer`)
	require.ErrorContains(t, app.Await(monitoring.Warning, 1)[0].Err, `queue "q" does not answer`)
}

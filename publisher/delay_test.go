package publisher_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/internal/testing/apptest"
	"github.com/leveret-mq/leveret/internal/testing/testkit"
	"github.com/leveret-mq/leveret/publisher"
)

const ms = time.Millisecond

func awaitEmptyLadder(k *testkit.Kit) {
	for level := 28; level >= 0; level-- {
		if name := fmt.Sprintf("leveret.delay.%02d", level); k.Exists(name) {
			k.WaitReady(name, 0)
		}
	}
}

func TestLadderLetsShortDelaysOvertakeAndIsNeverEarly(t *testing.T) {
	k, app := apptest.SetUp(t)
	runs := apptest.Record[time.Duration](app, consumer.Config{Queue: "q", Workers: 1}, nil)
	delays, sent := []time.Duration{20 * time.Second, 7 * time.Second, 1500 * ms, 200 * ms}, map[time.Duration]time.Time{}
	for _, delay := range append([]time.Duration{1 << 32 * ms}, delays...) {
		sent[delay] = time.Now()
		app.Publish(publisher.Message{Queue: "q", Body: delay, Delay: delay})
	}
	slices.Reverse(delays)
	for i, run := range runs.Await(t, len(delays)) {
		require.Equal(t, delays[i], run.Body)
		require.GreaterOrEqual(t, run.At.Sub(sent[run.Body]), run.Body)
		require.Empty(t, run.Exchange)
		require.Equal(t, "q", run.Key)
		require.Empty(t, run.Headers)
	}
	require.Equal(t, 1, k.Ready("leveret.delay.25"), "2^32 ms does not wrap")
	require.False(t, k.Exists("leveret.delay.26"), "the ladder is only as high as needed")
}

func TestLadderDeliversWhileNoProcessRuns(t *testing.T) {
	k, app := apptest.SetUp(t)
	k.Queue("q", nil)
	began := time.Now()
	app.Publish(publisher.Message{Queue: "q", Body: 1, Delay: 2875 * ms})
	require.NoError(t, app.Conn.Stop(t.Context()))
	require.Equal(t, "1", string(k.Get("q").Body))
	require.GreaterOrEqual(t, time.Since(began), 2875*ms)
}

func TestLadderKeepsExchangeKeyAndHeaders(t *testing.T) {
	_, app := apptest.SetUp(t)
	runs := apptest.Record[int](app, consumer.Config{Queue: "q", Exchange: "events", ExchangeType: "topic", Keys: []string{"order.*"}}, nil)
	m := publisher.Message{Exchange: "events", Key: "order.due", Body: 1, Delay: 375 * ms, AllowUnroutable: true, Headers: map[string]any{"h": "v"}}
	app.Publish(m)
	run := runs.Await(t, 1)[0]
	require.Equal(t, []any{"events", "order.due", m.Headers}, []any{run.Exchange, run.Key, run.Headers})
}

func TestLadderRefusesAMissingDestination(t *testing.T) {
	_, app := apptest.SetUp(t)
	err := app.Publisher().Publish(t.Context(),
		publisher.Message{Queue: "missing", Delay: time.Second},
		publisher.Message{Exchange: "nope", Delay: time.Second, AllowUnroutable: true})
	failed := failures(t, err)
	require.ErrorIs(t, failed[0], publisher.ErrUnroutable)
	require.ErrorIs(t, failed[1], publisher.ErrRejected)
	require.ErrorContains(t, failed[1], "nope")
}

func TestLadderIsNotHeldUpByLostDestinations(t *testing.T) {
	k, app := apptest.SetUp(t)
	k.Queue("a", nil)
	k.Queue("b", nil)
	require.NoError(t, k.Channel().ExchangeDeclare("unheard", "topic", true, false, false, false, nil))
	const delay = 4 * time.Second
	app.Publish(publisher.Message{Queue: "b", Delay: delay}) // Builds the ladder, so that the rest is quick.
	ch := k.Channel()
	app.Publish(slices.Repeat([]publisher.Message{{Queue: "a", Delay: delay}}, 200)...)
	_, err := ch.QueueDelete("a", false, false, false)
	require.NoError(t, err)
	app.Publish(slices.Repeat([]publisher.Message{{Exchange: "unheard", Key: "k", Delay: delay, AllowUnroutable: true}}, 200)...)
	app.Publish(publisher.Message{Queue: "b", Delay: delay})

	k.WaitReady("b", 2)
	k.WaitReady("leveret.delay.undeliverable", 200)
	awaitEmptyLadder(k)
	require.Equal(t, "q:a", k.Get("leveret.delay.undeliverable").Headers["leveret-for"])

	k.Queue("a", nil)
	app.Publish(publisher.Message{Queue: "a", Delay: delay})
	k.WaitReady("a", 1)
}

func TestLadderKeepsWhatWasDelayedForADeletedExchange(t *testing.T) {
	k, app := apptest.SetUp(t)
	ch := k.Channel()
	create := func() {
		require.NoError(t, ch.ExchangeDeclare("events", "topic", true, false, false, false, nil))
		require.NoError(t, ch.QueueBind("q", "heard", "events", false, nil))
	}
	k.Queue("q", nil)
	create()
	m := publisher.Message{Exchange: "events", Key: "heard", Delay: 4 * time.Second, AllowUnroutable: true}
	app.Publish(m)
	require.NoError(t, ch.ExchangeDelete("events", false, false))
	require.Equal(t, "x:events", k.Get("leveret.delay.undeliverable").Headers["leveret-for"])

	create()
	m.Delay = 125 * ms
	unheard := m
	unheard.Key = "unheard"
	apptest.Connect(t, k.URL).Publish(append(slices.Repeat([]publisher.Message{unheard}, 100), m)...)
	k.WaitReady("q", 1)
	require.Zero(t, k.Ready("leveret.delay.undeliverable"))
}

func TestLadderRebindsAQueueThatWasJustMadeAgain(t *testing.T) {
	k, app := apptest.SetUp(t)
	k.Queue("q", nil)
	app.Publish(publisher.Message{Queue: "q", Body: "first", Delay: 8 * time.Second})
	_, err := k.Channel().QueueDelete("q", false, false, false)
	require.NoError(t, err)
	k.Queue("q", nil)
	app.Publish(publisher.Message{Queue: "q", Body: "second", Delay: 8 * time.Second})
	k.WaitReady("q", 2)
}

func TestLadderRebuildsADeletedLevel(t *testing.T) {
	k, app := apptest.SetUp(t)
	k.Queue("q", nil)
	m := publisher.Message{Queue: "q", Delay: time.Second}
	app.Publish(m)
	_, err := k.Channel().QueueDelete("leveret.delay.03", false, false, false)
	require.NoError(t, err)
	testkit.Eventually(t, func() bool {
		app.Publish(m)
		return k.Ready("leveret.delay.03") > 0
	})
}

func TestLadderRebuildsATripleThatOnlyEarlierDelaysNeed(t *testing.T) {
	k, app := apptest.SetUp(t)
	k.Queue("q", nil)
	app.Publish(publisher.Message{Queue: "q", Delay: 0b1000011 * 125 * ms})
	_, err := k.Channel().QueueDelete("leveret.delay.triple.00", false, false, false)
	require.NoError(t, err)
	testkit.Eventually(t, func() bool {
		app.Publish(publisher.Message{Queue: "q", Delay: time.Second})
		return k.Exists("leveret.delay.triple.00")
	})
}

func TestLadderGrowsFromSeveralProcessesAtOnce(t *testing.T) {
	k, _ := apptest.SetUp(t)
	k.Queue("q", nil)
	var publishers []*publisher.AMQP
	for range 4 {
		publishers = append(publishers, apptest.ConnectWith(t, connection.Config{URL: k.URL, DelayPrefix: "team.wait"}).Publisher())
	}
	var wg sync.WaitGroup
	for _, pub := range publishers {
		wg.Go(func() {
			assert.NoError(t, pub.Publish(apptest.Within(t, apptest.Patience), publisher.Message{Queue: "q", Delay: 1875 * ms}))
		})
	}
	wg.Wait()
	k.WaitReady("q", 4)
	require.True(t, k.Exists("team.wait.03"))
	require.False(t, k.Exists("leveret.delay.00"))
}

func TestLadderNamesALevelOfAnotherShape(t *testing.T) {
	k, app := apptest.SetUp(t)
	k.Queue("q", nil)
	k.Queue("leveret.delay.01", amqp.Table{"x-message-ttl": int64(1)})
	err := app.Publisher().Publish(t.Context(), publisher.Message{Queue: "q", Delay: time.Second})
	require.ErrorIs(t, err, publisher.ErrRejected)
	require.ErrorContains(t, err, `"leveret.delay.01" is part of the delay ladder`)
}

// These are the rights that the manual lists.
func TestLadderNeedsTheDocumentedRights(t *testing.T) {
	k, _ := apptest.SetUp(t)
	k.Queue("q", nil)
	const ladder = `^leveret\.delay\.`
	m := publisher.Message{Queue: "q", Delay: 375 * ms}
	err := apptest.Connect(t, k.User("none", "pw", "^q", "^q", "^q")).Publisher().Publish(t.Context(), m)
	require.ErrorIs(t, err, publisher.ErrRejected)
	require.ErrorContains(t, err, "ACCESS_REFUSED")

	apptest.Connect(t, k.User("builder", "pw", ladder, ladder+"|^q$", ladder)).Publish(m)
	apptest.Connect(t, k.User("rider", "pw", "^$", ladder+"|^q$", ladder)).Publish(m)
	k.WaitReady("q", 2)
}

func TestLadderTakesAUserWhoMayConfigureNothingToAFurtherExchange(t *testing.T) {
	k, app := apptest.SetUp(t)
	k.Queue("q", nil)
	require.NoError(t, k.Channel().QueueBind("q", "", "amq.fanout", false, nil))
	m := publisher.Message{Exchange: "amq.topic", Delay: 125 * ms, AllowUnroutable: true}
	app.Publish(m)
	const ladder = `^leveret\.delay\.`
	rider := apptest.Connect(t, k.User("rider", "pw", "^$", ladder+`|^amq\.`, ladder))
	rider.Publish(m)
	m.Exchange = "amq.fanout"
	rider.Publish(m)
	k.WaitReady("q", 1)
}

// These arguments are the stored format. A change strands users' messages.
func TestLadderKeepsItsStoredFormat(t *testing.T) {
	k, app := apptest.SetUp(t)
	k.Queue("q", nil)
	level := func(ttl int64, below string) amqp.Table {
		return amqp.Table{
			"x-queue-type": "quorum", "x-message-ttl": ttl, "x-dead-letter-exchange": below,
			"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish",
		}
	}
	k.Queue("leveret.delay.00", level(125, "leveret.delay.due"))
	k.Queue("leveret.delay.02", level(500, "leveret.delay.01"))
	app.Publish(publisher.Message{Queue: "q", Delay: 501 * ms})
	require.Subset(t, k.Get("q").Headers, amqp.Table{
		"leveret-delay-00": true, "leveret-delay-02": true, "leveret-for": "q:q", "leveret-exchange": "", "leveret-wait": int64(501),
		"x-last-death-queue": "leveret.delay.to.o6gjzhjvcu",
	})
}

func TestTwoNeighbouringLevelsMakeOneStop(t *testing.T) {
	k, app := apptest.SetUp(t)
	k.Queue("q", nil)
	m, began := publisher.Message{Queue: "q", Delay: 0b1101 * 125 * ms}, time.Now()
	app.Publish(m)
	d := k.Get("q")
	require.GreaterOrEqual(t, time.Since(began), m.Delay)
	require.Subset(t, d.Headers, amqp.Table{"leveret-delay-triple-02": true, "leveret-delay-00": true, "x-first-death-queue": "leveret.delay.triple.02"})
	require.Len(t, d.Headers["x-death"], 3, "with the landing queue")
	k.Queue("leveret.delay.triple.02", amqp.Table{
		"x-queue-type": "quorum", "x-message-ttl": int64(1500), "x-dead-letter-exchange": "leveret.delay.01",
		"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish",
	})

	// Whoever may not have that queue takes the two levels.
	const plain = `^leveret\.delay\.([^t]|to)`
	began = time.Now()
	apptest.Connect(t, k.User("plain", "pw", plain, plain+"|^q$", plain)).Publish(m)
	require.Len(t, k.Get("q").Headers["x-death"], 4)
	require.GreaterOrEqual(t, time.Since(began), m.Delay)
}

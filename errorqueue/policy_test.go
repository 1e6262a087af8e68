package errorqueue_test

import (
	"context"
	"io"
	"math"
	"net/http"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/errorqueue"
	"github.com/leveret-mq/leveret/internal/broker/topology"
	"github.com/leveret-mq/leveret/internal/testing/apptest"
	"github.com/leveret-mq/leveret/internal/testing/parktest"
	"github.com/leveret-mq/leveret/internal/testing/testkit"
)

var format1 = amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": int64(math.MaxInt32)}

func TestADeliveryLimitPolicyCostsNoMessageAndNoOrder(t *testing.T) {
	for name, tt := range map[string]struct {
		args    amqp.Table
		pattern string
		limit   int
		rights  string
	}{
		"format 1":                {format1, ".*", 3, ".*"},
		"format 2":                {topology.Keeping(), ".*", 3, ".*"},
		"foreign":                 {quorum, ".*", 3, ".*"},
		"the exact name":          {format1, "^q-error$", 3, ".*"},
		"no return at all":        {format1, "-error$", 0, ".*"},
		"rights on its own names": {topology.Keeping(), "^q", 1, "^q"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k := testkit.New(t)
			k.Policy("limit", tt.pattern, map[string]any{"delivery-limit": tt.limit})
			k.Queue("q-error", tt.args)
			parktest.Fill(t, k, "q", "q-error", 10, nil)
			q := open(t, apptest.Connect(t, k.User("operator", "secret", tt.rights, tt.rights, tt.rights)), errorqueue.Config{Queue: "q"})
			for i := range 25 {
				limit := []int{10, 3, 10, 1}[i%4]
				require.Equal(t, parktest.IDs(limit), ids(list(t, q, errorqueue.Options{Limit: limit})), "listing %d", i+1)
			}
			var queues []struct{ Name string }
			k.API(http.MethodGet, "queues/"+k.VHost, nil, &queues)
			require.Len(t, queues, 1, "nothing is left behind")
			require.Equal(t, parktest.IDs(10), parktest.Drain(t, k, "q-error"))
		})
	}
}

func TestPurgingAllOfASharedQueueCostsTheOthersNoMessage(t *testing.T) {
	for _, limit := range []int{0, 1} {
		t.Run(strconv.Itoa(limit), func(t *testing.T) {
			k, a := apptest.SetUp(t)
			k.Policy("limit", "-error$", map[string]any{"delivery-limit": limit})
			k.Queue("q-error", format1)
			parktest.Fill(t, k, "other", "q-error", 5, nil)
			q := open(t, a, errorqueue.Config{Queue: "q"})
			for range 4 {
				parktest.Fill(t, k, "q", "q-error", 3, nil)
				result, err := q.Purge(ctx(t), all)
				require.NoError(t, err)
				require.Equal(t, []int{3, 5}, []int{result.Count, result.Others["other"]})
			}
			require.Equal(t, parktest.IDs(5), parktest.Drain(t, k, "q-error"))
		})
	}
}

func TestAUserWhoMayNotWriteCanPurgeAllOfASharedQueue(t *testing.T) {
	k, _ := foreign(t, topology.Keeping(), 3)
	parktest.Fill(t, k, "other", "q-error", 2, nil)
	q := open(t, apptest.Connect(t, k.User("reader", "secret", "", "", ".*")), errorqueue.Config{Queue: "q"})
	result, err := q.Purge(ctx(t), all)
	require.NoError(t, err)
	require.Equal(t, 3, result.Count)
	require.Equal(t, parktest.IDs(2), parktest.Drain(t, k, "q-error"))
}

func TestAQueueThatIsFullIsRenewedToo(t *testing.T) {
	k, a := apptest.SetUp(t)
	k.Policy("limits", "^q-error$", map[string]any{"delivery-limit": 3, "max-length": 100, "overflow": "reject-publish"})
	k.Queue("q-error", topology.Keeping())
	parktest.Fill(t, k, "q", "q-error", 100, nil)
	k.Publish("", "q-error", parktest.Parked("q", 100)) // A quorum queue takes one too many, and then refuses.
	q := open(t, a, errorqueue.Config{Queue: "q"})
	for range 7 {
		require.Equal(t, parktest.IDs(5), ids(list(t, q, errorqueue.Options{Limit: 5})))
	}
	require.Equal(t, parktest.IDs(101), parktest.Drain(t, k, "q-error"))
}

func TestListAndReplayKeepTheOrderOfFailure(t *testing.T) {
	const n = 1000
	k, a := apptest.SetUp(t)
	failing := apptest.Consume(a, consumer.Config{Queue: "q", Workers: 1, MaxAttempts: 1}, func(_ context.Context, m message) consumer.Result { return fail(m) })
	msgs := apptest.Numbered("q", n)
	for i := range msgs {
		msgs[i].ID = strconv.Itoa(i)
	}
	a.Publish(msgs...)
	k.WaitReady("q-error", n)
	require.NoError(t, failing.Stop(ctx(t)))

	q := open(t, a, errorqueue.Config{Queue: "q"})
	for _, limit := range []int{20, n, 20, 100, n} {
		require.Equal(t, parktest.IDs(limit), ids(list(t, q, errorqueue.Options{Limit: limit})))
	}
	replay(t, q, errorqueue.Options{All: true, Limit: 10}, 10)
	replay(t, q, all, n-10)
	runs := apptest.Record(a, consumer.Config{Queue: "q", Workers: 1}, func(message) consumer.Result { return consumer.Ack() })
	for i, run := range runs.Await(t, n) {
		require.Equal(t, strconv.Itoa(i), run.ID)
	}
}

func TestACopyWithAPriorityIsNotListedTwice(t *testing.T) {
	k, q := filled(t, 2, func(_ int, p *amqp.Publishing) { p.Priority = 9 })
	list(t, q, all)
	list(t, q, all)
	parktest.Fill(t, k, "q", "q-error", 30, func(i int, p *amqp.Publishing) { p.MessageId = strconv.Itoa(i + 2) })
	require.ElementsMatch(t, parktest.IDs(32), ids(list(t, q, all)))
	require.Equal(t, 32, k.Ready("q-error"))
}

func TestAFullQueueThatOthersKeepFillingLosesNothing(t *testing.T) {
	const n = 150
	k, a := apptest.SetUp(t)
	k.Policy("limits", "^q-error$", map[string]any{"delivery-limit": 3, "max-length": 20})
	apptest.Record(a, consumer.Config{Queue: "q", MaxAttempts: 1}, fail)
	a.Publish(apptest.Numbered("q", n)...)
	testkit.Eventually(t, func() bool { return k.Ready("q-error") >= 20 })

	q := open(t, a, errorqueue.Config{Queue: "q"})
	for range 7 {
		require.NotEmpty(t, list(t, q, errorqueue.Options{Limit: 5}))
	}
	parked := map[string]bool{}
	testkit.Eventually(t, func() bool {
		for _, id := range parktest.Drain(t, k, "q-error") {
			parked[id] = true
		}
		return len(parked) == n
	})
}

func TestListingsThatAreKilledLoseNothingUnderADeliveryLimit(t *testing.T) {
	t.Parallel()
	k := testkit.New(t)
	k.Policy("limit", "^q-error$", map[string]any{"delivery-limit": 3})
	k.Queue("q-error", topology.Keeping())
	parktest.Fill(t, k, "q", "q-error", 12, nil)
	proxy := k.Proxy()
	q := open(t, apptest.Connect(t, proxy.URL), errorqueue.Config{Queue: "q"})
	for range 12 {
		_, _ = q.List(ctx(t), all, func(errorqueue.Message) error {
			time.Sleep(20 * time.Millisecond) // For whatever it reads ahead.
			proxy.Cut()
			return io.EOF
		})
	}
	testkit.Eventually(t, func() bool { return k.Consumers("q-error") == 0 && k.Ready("q-error") >= 12 })
	require.Subset(t, parktest.Drain(t, k, "q-error"), parktest.IDs(12))
}

// A user who may not write can renew nothing, as nobody can during an alarm.
func TestTheManagementAPIShowsWhenNoRenewalIsNeeded(t *testing.T) {
	k, _ := foreign(t, topology.Keeping(), 3)
	k.Policy("elsewhere", "^q$", map[string]any{"delivery-limit": 3})
	reader := apptest.Connect(t, k.User("reader", "secret", "", "", ".*"))
	q := open(t, reader, errorqueue.Config{Queue: "q", ManagementURL: k.ManagementURL()})
	for range 5 {
		require.Equal(t, parktest.IDs(3), ids(list(t, q, all)))
	}

	k.Policy("limit", "^q-error$", map[string]any{"delivery-limit": 3})
	_, err := q.List(ctx(t), all, ignore)
	require.ErrorIs(t, err, errorqueue.ErrUnsafe)
	require.Equal(t, parktest.IDs(3), parktest.Drain(t, k, "q-error"))
}

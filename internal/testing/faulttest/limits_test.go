package faulttest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/internal/broker/ladder"
	"github.com/leveret-mq/leveret/internal/broker/wire"
	"github.com/leveret-mq/leveret/internal/testing/apptest"
	"github.com/leveret-mq/leveret/internal/testing/testkit"
	"github.com/leveret-mq/leveret/monitoring"
	"github.com/leveret-mq/leveret/publisher"
)

func requireNoReconnect(t *testing.T, app *apptest.App) {
	t.Helper()
	for _, e := range app.Events(monitoring.Connection) {
		require.NoError(t, e.Err, "the %s socket was lost", e.Socket)
	}
}

func TestTheBrokersConsumerTimeoutCutsOffOnlyAnAdoptedQueue(t *testing.T) {
	k := strict(t)
	k.Queue("adopted", amqp.Table{"x-queue-type": "quorum"})
	app := apptest.Connect(t, k.URL)
	held, release := context.WithCancel(t.Context())
	defer release()
	hold := func(m consumer.Message[string]) consumer.Result {
		if m.Body == "long" {
			<-held.Done()
		}
		return consumer.Ack()
	}
	own := apptest.Record(app, consumer.Config{Queue: "own", Workers: 1, Timeout: time.Hour}, hold)
	adopted := apptest.Record(app, consumer.Config{Queue: "adopted", Workers: 1, Timeout: time.Hour}, hold)
	app.Publish(publisher.Message{Queue: "own", Body: "long"})
	own.Await(t, 1)
	app.Publish(publisher.Message{Queue: "adopted", Body: "long"})

	// By the second timeout, the handler on our own queue has run for twice the limit.
	app.Await(monitoring.Subscribed, 4)
	require.Greater(t, time.Since(own.All()[0].At), 2*consumerTimeout)
	release()
	require.True(t, slices.ContainsFunc(app.Events(monitoring.Warning), func(e monitoring.Event) bool {
		return e.Queue == "adopted" && strings.Contains(e.Err.Error(), "timed out")
	}), "the timeout is reported")

	app.Publish(publisher.Message{Queue: "adopted", Body: "new"}, publisher.Message{Queue: "own", Body: "new"})
	testkit.Eventually(t, func() bool { all := adopted.All(); return all[len(all)-1].Body == "new" })
	testkit.Eventually(t, func() bool { return k.Consumers("adopted") == 1 }) // A change of prefetch shows two for a moment.
	require.Equal(t, "new", own.Await(t, 2)[1].Body, "the long message ran once")
}

func TestAHugeErrorFitsASmallFrame(t *testing.T) {
	k := strict(t)
	app := apptest.Connect(t, k.URL)
	huge := errors.New(strings.Repeat("é€😀", 1<<20/9))
	apptest.Record(app, consumer.Config{Queue: "q", MaxAttempts: 2, Backoff: consumer.Fixed(time.Millisecond)},
		func(consumer.Message[[]byte]) consumer.Result { return consumer.Retry(huge) })
	body := []byte(strings.Repeat("body", 10_000))
	app.Publish(publisher.Message{Queue: "q", Body: body})

	parked := k.Get("q-error")
	require.Equal(t, body, parked.Body)
	reason, _ := parked.Headers[wire.HeaderError].(string)
	require.True(t, utf8.ValidString(reason) && strings.HasPrefix(reason, "é€😀"), "the stored error is %q", reason)
	requireNoReconnect(t, app)
}

// Each level adds to a message's headers. One that outgrew the frame on its way
// would close the connection of every consumer that it reached.
func TestTheFullestMessageAcceptedCrossesManyLevelsInASmallFrame(t *testing.T) {
	t.Parallel()
	for _, levels := range []int{1, 14, 27} {
		t.Run(fmt.Sprint(levels, " levels"), func(t *testing.T) {
			k := strict(t)
			k.Policy("hurry", `^leveret\.delay\.(triple\.)?\d+$`, map[string]any{"message-ttl": 1}) // Or it would take months.
			app := apptest.Connect(t, k.URL)
			delay := ladder.Step * (1<<levels - 1)
			runs := apptest.Record(app, consumer.Config{Queue: "q", Backoff: consumer.Steps(delay)},
				func(consumer.Message[int]) consumer.Result {
					return consumer.Retry(errors.New(strings.Repeat("e", 4096)))
				})

			accepted := 0
			padding := sort.Search(8192, func(n int) bool {
				err := app.Publisher().Publish(t.Context(), publisher.Message{
					Queue: "q", Body: n, Delay: delay, Headers: map[string]any{"pad": strings.Repeat("p", n)},
				})
				if err == nil {
					accepted++
					return false
				}
				require.ErrorIs(t, err, publisher.ErrInvalid)
				return true
			})
			require.Positive(t, accepted)
			t.Logf("room for %d bytes of headers", padding-1)

			if levels == 1 {
				k.WaitReady("q-error", accepted)
				require.Equal(t, 2*accepted, runs.Len())
			} else { // Each comes early, is sent round again by the consumer, and fits that time too.
				testkit.Eventually(t, func() bool {
					rounds, again := map[string]int{}, 0
					for _, e := range app.Events(monitoring.Warning) {
						if rounds[e.ID]++; rounds[e.ID] == 2 {
							again++
						}
					}
					return again >= accepted
				})
				require.Zero(t, runs.Len()+k.Ready("q-error"))
			}
			requireNoReconnect(t, app)
		})
	}
}

func TestAnOversizedBodyFailsAlone(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]int{"on a channel of its own": 5 << 20, "on its neighbours' channel": 2 << 20} {
		t.Run(name, func(t *testing.T) {
			k := strict(t)
			app := apptest.Connect(t, k.URL)
			runs := apptest.Record[int](app, consumer.Config{Queue: "q"}, nil)
			pub, msgs := app.Publisher(), apptest.Numbered("q", 600)
			var others sync.WaitGroup
			for part := range slices.Chunk(msgs[200:], 50) {
				others.Go(func() {
					for _, m := range part {
						assert.NoError(t, pub.Publish(t.Context(), m))
					}
				})
			}
			err := pub.Publish(t.Context(), slices.Insert(slices.Clone(msgs[:200]), 100, publisher.Message{Queue: "q", Body: make([]byte, size)})...)
			others.Wait()

			var batch *publisher.BatchError
			require.ErrorAs(t, err, &batch)
			require.Len(t, batch.Failed, 1)
			require.Equal(t, 100, batch.Failed[0].Index)
			require.ErrorIs(t, err, publisher.ErrRejected)
			require.ErrorContains(t, err, "larger than configured max size")
			testkit.Eventually(t, func() bool {
				seen := map[int]bool{}
				for _, run := range runs.All() {
					seen[run.Body] = true
				}
				return len(seen) == len(msgs)
			}, "every neighbour arrives")
			t.Logf("%d duplicates", runs.Len()-len(msgs))
			requireNoReconnect(t, app)
		})
	}
}

package publisher_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/internal/testing/apptest"
	"github.com/leveret-mq/leveret/internal/testing/testkit"
	"github.com/leveret-mq/leveret/monitoring"
	"github.com/leveret-mq/leveret/publisher"
)

var quorum = amqp.Table{"x-queue-type": "quorum"}

// deliveries empties a queue.
func deliveries(t *testing.T, k *testkit.Kit, queue string) (all []amqp.Delivery) {
	t.Helper()
	n, ch := k.Ready(queue), k.Channel()
	stream, err := ch.Consume(queue, "", true, false, false, false, nil)
	require.NoError(t, err)
	for range n {
		all = append(all, <-stream)
	}
	require.NoError(t, ch.Close())
	return all
}

// drain returns the bodies in a queue, in order.
func drain(t *testing.T, k *testkit.Kit, queue string) (bodies []string) {
	t.Helper()
	messages, _ := unpack(t, k, queue)
	for _, m := range messages {
		bodies = append(bodies, string(m.Body))
	}
	return bodies
}

func failures(t *testing.T, err error) map[int]error {
	t.Helper()
	batch, ok := errors.AsType[*publisher.BatchError](err)
	require.True(t, ok, "%v is no BatchError", err)
	failed := map[int]error{}
	for _, f := range batch.Failed {
		failed[f.Index] = f.Err
	}
	return failed
}

func TestDefaultsAreSafe(t *testing.T) {
	k, app := apptest.SetUp(t)
	k.Queue("q", quorum)
	app.Publish(publisher.Message{Queue: "q", Body: map[string]int{"n": 1}})
	got := k.Get("q")
	require.JSONEq(t, `{"n":1}`, string(got.Body))
	require.Equal(t, "application/json", got.ContentType)
	require.Equal(t, amqp.Persistent, got.DeliveryMode)
	require.WithinDuration(t, time.Now(), got.Timestamp, time.Minute)
	require.Equal(t, app.Events(monitoring.Publish)[0].ID, got.MessageId)
	require.NotEmpty(t, got.MessageId)
}

func TestConfigAndMessageSetEveryProperty(t *testing.T) {
	k, app := apptest.SetUp(t)
	pub := app.NewPublisher(publisher.Config{
		Exchange: "events", ExchangeType: "topic", AppID: "app", Expiration: time.Minute, Headers: map[string]any{"a": "config", "b": "config"},
		Serializer: func(v any) ([]byte, string, error) { return fmt.Append(nil, v), "text/plain", nil },
	})
	k.Queue("q", nil)
	require.NoError(t, k.Channel().QueueBind("q", "#", "events", false, nil))
	require.NoError(t, pub.Publish(t.Context(), publisher.Message{
		Key: "k", Body: "hi", ID: "id", Timestamp: time.Unix(1e9, 0), CorrelationID: "c", ReplyTo: "r", Type: "t",
		ContentEncoding: "identity", Priority: 3, Transient: true, UserID: "guest",
		Headers: map[string]any{"b": 1 << 40, "x-death": []any{}, "x-delivery-count": 9, "leveret-attempt": 3, "x-last-death-queue": "q"},
	}, publisher.Message{Queue: "q", Body: "hi", Serializer: publisher.JSON, Expiration: time.Hour + time.Microsecond}))

	byID := map[bool]amqp.Delivery{}
	for range 2 {
		d := k.Get("q")
		d.Acknowledger, d.DeliveryTag, d.MessageCount, d.ConsumerTag = nil, 0, 0, ""
		byID[d.MessageId == "id"] = d
	}
	require.Equal(t, amqp.Delivery{
		Exchange: "events", RoutingKey: "k", Body: []byte("hi"), MessageId: "id", Timestamp: time.Unix(1e9, 0), CorrelationId: "c",
		ReplyTo: "r", Type: "t", ContentType: "text/plain", ContentEncoding: "identity", Priority: 3, DeliveryMode: amqp.Transient,
		UserId: "guest", AppId: "app", Expiration: "60000", Headers: amqp.Table{"a": "config", "b": int64(1 << 40)},
	}, byID[true])
	require.Equal(t, `"hi"`, string(byID[false].Body))
	require.Equal(t, "3600001", byID[false].Expiration)
}

func TestALargeBatchArrivesInOrder(t *testing.T) {
	k, app := apptest.SetUp(t)
	k.Queue("q", nil)
	app.Publish(apptest.Numbered("q", 5000)...)
	got := drain(t, k, "q")
	require.Len(t, got, 5000)
	for i, body := range got {
		require.Equal(t, strconv.Itoa(i), body)
	}
}

func TestUnroutableMessagesAreNamedAmongTheirTwins(t *testing.T) {
	k, app := apptest.SetUp(t)
	k.Queue("q", quorum)
	msgs := apptest.Numbered("q", 1000)
	for i := range msgs {
		if msgs[i].ID = "same"; i%3 == 0 {
			msgs[i].Queue = "missing"
		}
	}
	failed := failures(t, app.Publisher().Publish(t.Context(), msgs...))
	require.Len(t, failed, 334)
	for i, err := range failed {
		require.Zero(t, i%3)
		require.ErrorIs(t, err, publisher.ErrUnroutable)
	}
	k.WaitReady("q", 666)
	app.Publish(publisher.Message{Queue: "missing", AllowUnroutable: true})
}

func TestAFullQueueRejects(t *testing.T) {
	k, app := apptest.SetUp(t)
	k.Queue("q", amqp.Table{"x-max-length": int64(5), "x-overflow": "reject-publish"})
	err := app.Publisher().Publish(t.Context(), apptest.Numbered("q", 50)...)
	require.ErrorIs(t, err, publisher.ErrRejected)
	require.Len(t, failures(t, err), 45)
	require.ErrorContains(t, err, "45 of 50 messages failed")
}

func TestOneBadPublishFailsAlone(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		bad    publisher.Message
		reason string
		twice  bool // It shares its neighbours' channel, so some are sent again.
	}{
		"missing exchange":     {bad: publisher.Message{Exchange: "nope"}, reason: "no exchange 'nope'"},
		"foreign user id":      {bad: publisher.Message{Exchange: "amq.topic", Key: "ok", UserID: "stranger"}, reason: "user_id"},
		"no permission":        {bad: publisher.Message{Exchange: "amq.direct"}, reason: "ACCESS_REFUSED"},
		"no topic permissions": {bad: publisher.Message{Exchange: "amq.topic", Key: "secret"}, reason: "ACCESS_REFUSED", twice: true},
	} {
		t.Run(name, func(t *testing.T) {
			k, _ := apptest.SetUp(t)
			k.Queue("q", nil)
			require.NoError(t, k.Channel().QueueBind("q", "#", "amq.topic", false, nil))
			login := k.User("writer", "pw", "^$", `^(amq\.topic|nope)$`, "^$")
			uri, err := amqp.ParseURI(login)
			require.NoError(t, err)
			k.API("PUT", "topic-permissions/"+k.VHost+"/"+uri.Username, map[string]string{"exchange": "amq.topic", "write": "^ok$", "read": ""}, nil)
			app := apptest.Connect(t, login)
			pub := app.Publisher()

			var wg sync.WaitGroup
			for caller := range 4 {
				wg.Go(func() {
					for i := range 25 {
						assert.NoError(t, pub.Publish(t.Context(), publisher.Message{Exchange: "amq.topic", Key: "ok", Body: 1000 + 25*caller + i}))
					}
				})
			}
			msgs := make([]publisher.Message, 201)
			for i := range msgs {
				msgs[i] = publisher.Message{Exchange: "amq.topic", Key: "ok", Body: i}
			}
			msgs[100] = tt.bad
			err = pub.Publish(t.Context(), msgs...)
			wg.Wait()

			failed := failures(t, err)
			require.Len(t, failed, 1)
			require.ErrorIs(t, failed[100], publisher.ErrRejected)
			require.ErrorContains(t, err, tt.reason)
			got := drain(t, k, "q")
			if warnings := app.Events(monitoring.Warning); !tt.twice {
				require.Empty(t, warnings)
			} else {
				require.NotEmpty(t, warnings)
				require.ErrorContains(t, warnings[0].Err, "may arrive twice")
				require.ErrorContains(t, warnings[0].Err, tt.reason)
				got = slices.Compact(slices.Sorted(slices.Values(got)))
			}
			require.Len(t, got, 300)
		})
	}
}

func TestMissingExchangesAmongManyCauseNoDuplicates(t *testing.T) {
	k, _ := apptest.SetUp(t)
	k.Queue("q", quorum) // Its confirms are slow enough to be cut off.
	ch, msgs := k.Channel(), make([]publisher.Message, 1010)
	for i := range msgs {
		msgs[i] = publisher.Message{Exchange: "x" + strconv.Itoa(i%202), Body: i}
	}
	for i, m := range msgs[:202] {
		if i%101 != 100 {
			require.NoError(t, ch.ExchangeDeclare(m.Exchange, "fanout", false, false, false, false, nil))
			require.NoError(t, ch.QueueBind("q", "", m.Exchange, false, nil))
		}
	}
	pub := apptest.Connect(t, k.URL+"?channel_max=100").Publisher()
	requireEachOnce := func() {
		t.Helper()
		got := drain(t, k, "q")
		require.Len(t, got, 1000)
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(got))), 1000)
	}
	require.Len(t, failures(t, pub.Publish(t.Context(), msgs...)), 10)
	requireEachOnce()

	var wg sync.WaitGroup
	for i, m := range msgs {
		wg.Go(func() {
			if err := pub.Publish(t.Context(), m); i%101 == 100 {
				assert.ErrorIs(t, err, publisher.ErrRejected)
			} else {
				assert.NoError(t, err)
			}
		})
	}
	wg.Wait()
	requireEachOnce()
}

func TestADeletedExchangeIsDeclaredAgain(t *testing.T) {
	k, app := apptest.SetUp(t)
	pub := app.NewPublisher(publisher.Config{Exchange: "events", ExchangeType: "fanout"})
	require.NoError(t, k.Channel().ExchangeDelete("events", false, false))
	require.ErrorIs(t, pub.Publish(t.Context(), publisher.Message{AllowUnroutable: true}), publisher.ErrRejected)
	require.NoError(t, pub.Publish(t.Context(), publisher.Message{AllowUnroutable: true}))
}

func TestAnInvalidMessageIsNotSentAndHarmsNoOther(t *testing.T) {
	k, app := apptest.SetUp(t)
	k.Queue("q", nil)
	err := app.Publisher().Publish(t.Context(), publisher.Message{Key: strings.Repeat("k", 300)}, publisher.Message{Queue: "q"})
	require.Len(t, failures(t, err), 1)
	require.ErrorIs(t, err, publisher.ErrInvalid)
	require.Equal(t, 1, k.Ready("q"))
	require.Len(t, app.Events(monitoring.Connection), 2, "connecting and connected, and nothing since")
}

func TestConfirmedMessagesSurviveCutLinks(t *testing.T) { surviveCutLinks(t, publisher.Config{}) }

func TestConfirmedPacksSurviveCutLinks(t *testing.T) { surviveCutLinks(t, packing) }

func surviveCutLinks(t *testing.T, cfg publisher.Config) {
	k, _ := apptest.SetUp(t)
	k.Queue("q", nil)
	proxy := k.Proxy()
	pub := apptest.Connect(t, proxy.URL).NewPublisher(cfg)
	const callers, each, batch = 8, 1250, 10
	confirmed, resume := &apptest.List[int]{}, []chan struct{}{make(chan struct{}), make(chan struct{}), make(chan struct{})}

	var wg sync.WaitGroup
	for caller := range callers {
		wg.Go(func() {
			for i := 0; i < each; i += batch {
				if i > 0 && i%400 == 0 {
					<-resume[i/400-1] // No caller can finish before the last cut.
				}
				msgs := make([]publisher.Message, batch)
				for j := range msgs {
					msgs[j] = publisher.Message{Queue: "q", Body: caller*each + i + j}
				}
				assert.NoError(t, pub.Publish(apptest.Within(t, apptest.Patience), msgs...))
				confirmed.Add(i)
			}
		})
	}
	for cut := range resume {
		confirmed.Await(t, (cut*400+100)*callers/batch)
		proxy.Cut()
		close(resume[cut])
	}
	wg.Wait()

	seen, last := map[int]bool{}, map[int]int{}
	for _, body := range drain(t, k, "q") {
		n, _ := strconv.Atoi(body)
		if !seen[n] {
			require.GreaterOrEqual(t, n, last[n/each], "a caller's messages first arrive in order")
			seen[n], last[n/each] = true, n
		}
	}
	require.Len(t, seen, callers*each)
}

func TestPublishEndsWithItsContextOnADeadLink(t *testing.T) {
	k, _ := apptest.SetUp(t)
	k.Queue("q", nil)
	proxy := k.Proxy()
	app := apptest.Connect(t, proxy.URL)
	pub := app.NewPublisher(publisher.Config{Timeout: 200 * time.Millisecond})
	app.Publish(publisher.Message{Queue: "q"})

	proxy.Stall()
	for range 8 { // Enough to fill every buffer on the way.
		err := pub.Publish(context.Background(), publisher.Message{Queue: "q", Body: make([]byte, 3<<20)})
		require.ErrorIs(t, err, publisher.ErrUnconfirmed)
		require.ErrorIs(t, err, context.DeadlineExceeded)
	}
	proxy.Heal()
	app.Publish(publisher.Message{Queue: "q"})
}

func TestStopWaitsForPublishesAndRefusesMore(t *testing.T) {
	k, _ := apptest.SetUp(t)
	k.Queue("q", nil)
	proxy := k.Proxy()
	pub := apptest.Connect(t, proxy.URL).Publisher()
	proxy.Stall()
	entered, result := make(chan struct{}), make(chan error)
	go func() {
		result <- pub.Publish(t.Context(), publisher.Message{Queue: "q", Serializer: func(any) ([]byte, string, error) {
			close(entered)
			return nil, "", nil
		}})
	}()
	<-entered
	require.ErrorContains(t, pub.Stop(apptest.Within(t, 50*time.Millisecond)), "unconfirmed")
	require.ErrorIs(t, pub.Publish(t.Context(), publisher.Message{Queue: "q"}), publisher.ErrInvalid)
	proxy.Heal()
	require.NoError(t, pub.Stop(t.Context()))
	require.NoError(t, <-result)
}

func TestAStopDuringStartWins(t *testing.T) {
	k, _ := apptest.SetUp(t)
	proxy := k.Proxy()
	app := apptest.Connect(t, proxy.URL)
	pub, err := publisher.New(app.Conn, publisher.Config{Exchange: "events", ExchangeType: "topic"})
	require.NoError(t, err)
	proxy.Stall()
	started := make(chan error, 1)
	go func() { started <- pub.Start(t.Context()) }()
	testkit.Eventually(t, func() bool { return assert.NoError(t, pub.Stop(t.Context())) && len(started) == 1 })
	require.ErrorContains(t, <-started, "stopped while it was starting")
	proxy.Heal()
	require.ErrorIs(t, pub.Publish(t.Context(), publisher.Message{}), publisher.ErrInvalid)

	apptest.Start(t, pub)
	require.NoError(t, pub.Publish(t.Context(), publisher.Message{AllowUnroutable: true}))
}

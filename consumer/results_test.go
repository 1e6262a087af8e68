package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/internal/testing/apptest"
	"github.com/leveret-mq/leveret/monitoring"
	"github.com/leveret-mq/leveret/publisher"
)

type number = consumer.Message[int]

var (
	errBoom = errors.New("boom")
	quick   = consumer.Fixed(50 * time.Millisecond)
)

func alwaysRetry(number) consumer.Result { return consumer.Retry(errBoom) }

func attempts[T any](runs []apptest.Run[T]) (numbers []int) {
	for _, r := range runs {
		numbers = append(numbers, r.Attempt)
	}
	return numbers
}

func TestAckedMessagesLeaveTheQueue(t *testing.T) {
	k, app := apptest.SetUp(t)
	c := apptest.Consume(app, consumer.Config{Queue: "q"}, func(context.Context, number) consumer.Result { return consumer.Ack() })
	app.Publish(apptest.Numbered("q", 500)...)
	app.Await(monitoring.Success, 500)
	require.NoError(t, c.Stop(t.Context()))
	for _, queue := range []string{"q", "q-retry", "q-error"} {
		require.Zero(t, k.Ready(queue), queue)
	}
	require.False(t, k.Exists("leveret.delay.00"), "a fixed back-off needs no ladder")
}

func TestRetryWaitsAndIsParkedWhenAttemptsRunOut(t *testing.T) {
	t.Parallel()
	for _, queueType := range []consumer.QueueType{consumer.Quorum, " Classic "} {
		t.Run(string(queueType), func(t *testing.T) {
			k, app := apptest.SetUp(t)
			const wait = 200 * time.Millisecond
			runs := apptest.Record(app, consumer.Config{Queue: "q", Backoff: consumer.Fixed(wait), QueueType: queueType}, alwaysRetry)
			app.Publish(publisher.Message{Queue: "q", Body: 7, ID: "seven"})

			parked, all := k.Get("q-error"), runs.All()
			require.Equal(t, []int{1, 2, 3, 4}, attempts(all))
			for i := 1; i < len(all); i++ {
				require.GreaterOrEqual(t, all[i].At.Sub(all[i-1].At), wait)
			}
			require.Equal(t, "7", string(parked.Body))
			require.Equal(t, "seven", parked.MessageId)
			require.Subset(t, parked.Headers, amqp.Table{
				"leveret-attempt": int64(4), "leveret-queue": "q", "leveret-reason": "exhausted", "leveret-error": "boom", "leveret-exchange": "",
			})
			require.NotContains(t, parked.Headers, "x-death")
			require.Empty(t, parked.Expiration)
			at, err := time.Parse(time.RFC3339, parked.Headers["leveret-parked-at"].(string))
			require.NoError(t, err)
			require.WithinDuration(t, time.Now(), at, time.Minute)

			last := app.Await(monitoring.Retry, 4)[3]
			require.True(t, last.Parked)
			require.Equal(t, monitoring.ReasonExhausted, last.Reason)
			require.False(t, k.Exists("leveret.delay.00"))
		})
	}
}

func TestErrorAndUndecodableBodiesAreParkedAtOnce(t *testing.T) {
	k, app := apptest.SetUp(t)
	runs := apptest.Record(app, consumer.Config{Queue: "q", ErrorQueue: "failed"}, func(number) consumer.Result { return consumer.Error(nil) })
	app.Publish(publisher.Message{Queue: "q", Body: 1})
	require.Equal(t, "error", k.Get("failed").Headers["leveret-reason"])

	app.Publish(publisher.Message{Queue: "q", Body: []byte("{oops")})
	parked := k.Get("failed")
	require.Equal(t, "undecodable", parked.Headers["leveret-reason"])
	require.Equal(t, "{oops", string(parked.Body))
	require.Equal(t, 1, runs.Len())
	require.False(t, k.Exists("q-error"))
}

func TestANewErrorQueueReplacesTheDefault(t *testing.T) {
	k, app := apptest.SetUp(t)
	app.Declare(consumer.Config{Queue: "q"})
	apptest.Record(app, consumer.Config{Queue: "q", ErrorQueue: "failed"}, func(number) consumer.Result { return consumer.Error(errBoom) })
	app.Publish(publisher.Message{Queue: "q", Body: 1})
	app.Await(monitoring.Error, 1)
	k.WaitReady("failed", 1)
	require.Zero(t, k.Ready("q-error"))
}

func TestParkInDeclaresItsQueueOrFallsBack(t *testing.T) {
	k, app := apptest.SetUp(t)
	apptest.Record(app, consumer.Config{Queue: "q"}, func(m consumer.Message[string]) consumer.Result {
		return consumer.Error(errBoom).ParkIn(m.Body)
	})
	for _, name := range []string{"elsewhere", "q", "amq.mine", strings.Repeat("n", 300)} {
		app.Publish(publisher.Message{Queue: "q", Body: name})
	}
	require.Equal(t, "q", k.Get("elsewhere").Headers["leveret-queue"])
	k.WaitReady("q-error", 3)
	require.Len(t, app.Await(monitoring.Warning, 3), 3)
}

func TestAHandlerThatGivesNoResultIsRetried(t *testing.T) {
	t.Parallel()
	for name, misbehave := range map[string]func(){
		"panic":       func() { panic("kaboom") },
		"zero result": func() {},
		"goexit":      runtime.Goexit,
	} {
		t.Run(name, func(t *testing.T) {
			_, app := apptest.SetUp(t)
			apptest.Record(app, consumer.Config{Queue: "q", Workers: 1, Backoff: quick}, func(m number) consumer.Result {
				if m.Attempt == 2 {
					return consumer.Ack()
				}
				misbehave()
				return consumer.Result{}
			})
			app.Publish(publisher.Message{Queue: "q", Body: 1})
			require.Equal(t, 2, app.Await(monitoring.Success, 1)[0].Attempt)
			event := app.Await(monitoring.Panic, 1)[0]
			require.Error(t, event.Err)
			require.Contains(t, event.Stack, "goroutine")
		})
	}
}

func TestAHandlersOwnContextErrorsUseAttempts(t *testing.T) {
	k, app := apptest.SetUp(t)
	errs := []error{context.Canceled, context.DeadlineExceeded, fmt.Errorf("call: %w", context.Canceled), fmt.Errorf("call: %w", context.DeadlineExceeded)}
	runs := apptest.Record(app, consumer.Config{Queue: "q", MaxAttempts: 3, Backoff: quick}, func(m number) consumer.Result {
		return consumer.Retry(errs[m.Body])
	})
	app.Publish(apptest.Numbered("q", len(errs))...)
	k.WaitReady("q-error", len(errs))
	require.Equal(t, 3*len(errs), runs.Len())
}

func TestAHugeErrorIsShortened(t *testing.T) {
	k, app := apptest.SetUp(t)
	apptest.Record(app, consumer.Config{Queue: "q"}, func(number) consumer.Result {
		return consumer.Error(errors.New(strings.Repeat("€", 1<<20/3)))
	})
	app.Publish(publisher.Message{Queue: "q", Body: 5})
	parked := k.Get("q-error")
	reason := parked.Headers["leveret-error"].(string)
	require.True(t, utf8.ValidString(reason))
	require.InDelta(t, 1022, len(reason), 2)
	require.Equal(t, "5", string(parked.Body))
}

func TestHeadersThatFillTheFrameAreParkedWhole(t *testing.T) {
	k, app := apptest.SetUp(t)
	runs := apptest.Record(app, consumer.Config{Queue: "q", QueueType: consumer.Classic}, alwaysRetry)
	for _, room := range []int{500, 60} {
		filler := strings.Repeat("x", 131072-room)
		k.Publish("", "q", amqp.Publishing{Body: []byte("1"), Headers: amqp.Table{"filler": filler}})
		require.Equal(t, filler, k.Get("q-error").Headers["filler"])
	}
	require.Equal(t, monitoring.ReasonOversized, app.Await(monitoring.Retry, 2)[1].Reason)
	require.Equal(t, 2, runs.Len())
}

func TestAFailureAfterTheDeadlineIsATimeout(t *testing.T) {
	k, app := apptest.SetUp(t)
	cfg := consumer.Config{Queue: "q", Timeout: 50 * time.Millisecond, MaxAttempts: 2, Backoff: quick}
	apptest.Consume(app, cfg, func(ctx context.Context, _ number) consumer.Result {
		<-ctx.Done()
		return consumer.Error(ctx.Err())
	})
	app.Publish(publisher.Message{Queue: "q", Body: 1})
	require.Equal(t, "exhausted", k.Get("q-error").Headers["leveret-reason"])
	require.ErrorIs(t, app.Await(monitoring.Timeout, 2)[0].Err, context.DeadlineExceeded)
}

func TestAStuckHandlerKeepsItsWorkerAndItsLateAckCounts(t *testing.T) {
	k, app := apptest.SetUp(t)
	release := make(chan struct{})
	var started atomic.Int32
	c := apptest.Consume(app, consumer.Config{Queue: "q", Workers: 1, Timeout: 50 * time.Millisecond}, func(context.Context, number) consumer.Result {
		started.Add(1)
		<-release
		return consumer.Ack()
	})
	require.NoError(t, c.Health())
	app.Publish(apptest.Numbered("q", 2)...)
	app.Await(monitoring.Stuck, 1)
	require.ErrorContains(t, c.Health(), "stuck")
	require.EqualValues(t, 1, started.Load())

	close(release)
	app.Await(monitoring.Success, 2)
	require.True(t, app.Events(monitoring.Finished)[0].WasStuck)
	require.NoError(t, c.Health())
	require.Zero(t, k.Ready("q-retry"))
}

func TestForeignDeathsAndCountsUseNoAttempts(t *testing.T) {
	k, app := apptest.SetUp(t)
	runs := apptest.Record(app, consumer.Config{Queue: "q", Backoff: quick}, alwaysRetry)
	k.Publish("", "q", amqp.Publishing{Body: []byte("1"), Headers: amqp.Table{
		"x-delivery-count": int64(50),
		"x-death": []any{amqp.Table{
			"count": int64(50), "queue": "other", "reason": "rejected", "exchange": "", "routing-keys": []any{"other"}, "time": time.Now(),
		}},
	}})
	parked, all := k.Get("q-error"), runs.All()
	require.Equal(t, []int{1, 2, 3, 4}, attempts(all))
	require.NotEmpty(t, parked.MessageId, "a message without an id is given one")
	for _, run := range all {
		require.Empty(t, run.Headers)
		require.Equal(t, parked.MessageId, run.ID)
	}
}

func TestEveryAttemptSeesTheMessageAsPublished(t *testing.T) {
	k, app := apptest.SetUp(t)
	k.Queue("bystander", nil)
	cfg := consumer.Config{Queue: "q", Exchange: "events", ExchangeType: "Topic", Keys: []string{"order.#"}, Backoff: quick, MaxAttempts: 9}
	seen := &apptest.List[consumer.Message[[]byte]]{}
	apptest.Consume(app, cfg, func(_ context.Context, m consumer.Message[[]byte]) consumer.Result {
		kept := m
		kept.Body, kept.Headers = []byte(string(m.Body)), map[string]any{"text": fmt.Sprint(m.Headers)}
		seen.Add(kept)
		m.Body[0], m.Headers["nested"].(map[string]any)["n"] = 'X', "changed"
		return []consumer.Result{
			consumer.Retry(errBoom), consumer.Retry(errBoom).After(400 * time.Millisecond), consumer.Retry(errBoom).After(0), consumer.Snooze(0), consumer.Ack(),
		}[seen.Len()-1]
	})
	require.NoError(t, k.Channel().QueueBind("bystander", "copy", "events", false, nil))
	app.Publish(publisher.Message{
		Exchange: "events", Key: "order.created.eu", Body: []byte("body"), Priority: 5, CorrelationID: "c", ReplyTo: "r", Type: "t", AppID: "a",
		ContentType: "text/plain", ContentEncoding: "identity", Timestamp: time.Unix(1e9, 0), Expiration: time.Hour, ID: "id",
		Headers: map[string]any{"nested": map[string]any{"n": 1 << 40, "list": []string{"x"}}, "CC": []string{"copy"}},
	})

	counters := [][2]int{{1, 0}, {2, 0}, {3, 0}, {4, 0}, {4, 1}}
	for i, got := range seen.Await(t, 5) {
		require.Equal(t, consumer.Message[[]byte]{
			Body: []byte("body"), Raw: []byte("body"), Attempt: counters[i][0], Snoozes: counters[i][1],
			Exchange: "events", Key: "order.created.eu", Priority: 5, CorrelationID: "c", ReplyTo: "r", Type: "t", AppID: "a",
			ContentType: "text/plain", ContentEncoding: "identity", Timestamp: time.Unix(1e9, 0), Expiration: time.Hour, ID: "id",
			Headers: map[string]any{"text": "map[CC:[copy] nested:map[list:[x] n:1099511627776]]"},
		}, got)
	}
	require.Equal(t, 1, k.Ready("bystander"), "a retry reaches its own queue alone")
}

func TestAPointerBodyIsNeverNil(t *testing.T) {
	type order struct{ ID int }
	_, app := apptest.SetUp(t)
	runs := apptest.Record[*order](app, consumer.Config{Queue: "q", Workers: 1}, nil)
	app.Publish(publisher.Message{Queue: "q"}, publisher.Message{Queue: "q", Body: []byte("\uFEFF{\"id\": 3}\r\n")})
	all := runs.Await(t, 2)
	require.Equal(t, &order{}, all[0].Body)
	require.Equal(t, &order{ID: 3}, all[1].Body)
}

func TestAPanickingMonitorHarmsNoMessage(t *testing.T) {
	k, app := apptest.SetUp(t)
	cfg := consumer.Config{Queue: "q", Backoff: quick, Monitor: monitoring.Func(func(context.Context, monitoring.Event) { panic("on purpose") })}
	runs := apptest.Record(app, cfg, alwaysRetry)
	app.Publish(publisher.Message{Queue: "q", Body: 1})
	k.WaitReady("q-error", 1)
	require.Equal(t, 4, runs.Len())
}

func TestARedeliveryFromAClassicQueueSaysOnceThatNothingCountsIt(t *testing.T) {
	k, app := apptest.SetUp(t)
	cfg := consumer.Config{Queue: "q", QueueType: consumer.Classic}
	app.Declare(cfg)
	app.Publish(apptest.Numbered("q", 3)...)
	ch := k.Channel()
	for range 2 {
		_, ok, err := ch.Get("q", false)
		require.True(t, ok, err)
	}
	require.NoError(t, ch.Close())
	apptest.Record[int](app, cfg, nil).Await(t, 3)
	warnings := app.Events(monitoring.Warning)
	require.Len(t, warnings, 1)
	require.ErrorContains(t, warnings[0].Err, "a classic queue counts no deliveries")
}

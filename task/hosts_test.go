package task_test

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/admin"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/internal/testing/apptest"
	"github.com/leveret-mq/leveret/internal/testing/tasktest"
	"github.com/leveret-mq/leveret/internal/testing/testkit"
	"github.com/leveret-mq/leveret/mock"
	"github.com/leveret-mq/leveret/monitoring"
	"github.com/leveret-mq/leveret/task"
)

func TestADeadHostsTasksStepAsideAndUseNoRetry(t *testing.T) {
	_, app := apptest.SetUp(t)
	back := make(chan struct{})
	dead, healthy := tasktest.Serve(t, tasktest.Hold(back)), tasktest.Serve(t, nil)
	const many = 200
	once := task.Task{URL: dead.URL + "/s3cret", Timeout: time.Second, RetryLimit: new(5), RetryDelay: []time.Duration{0}}
	sendNow(t, app, "q", append(slices.Repeat([]task.Task{once}, many), task.Task{URL: healthy.URL, Timeout: time.Hour})...)
	startWorker(t, app, task.WorkerConfig{Queues: []string{"q"}})

	healthy.Await(t, 1)
	require.Less(t, dead.Len(), many/4)
	warning := app.Await(monitoring.Warning, 1)[0].Err.Error()
	require.Contains(t, warning, strings.TrimPrefix(dead.URL, "http://"))
	require.NotContains(t, warning, "s3cret")

	close(back)
	app.Await(monitoring.Success, many+1)
	retried := slices.DeleteFunc(dead.All(), func(h tasktest.Hit) bool { return h.Header.Get(task.HeaderAttempt) == "1" })
	require.LessOrEqual(t, len(retried), len(app.Events(monitoring.Timeout)), "only a request uses an attempt")
}

func TestADeadHostIsNoticedBeforeAnyTimeout(t *testing.T) {
	_, app := apptest.SetUp(t)
	back := make(chan struct{})
	defer close(back)
	dead, healthy := tasktest.Serve(t, tasktest.Hold(back)), tasktest.Serve(t, nil)
	ten := append(slices.Repeat([]task.Task{{URL: healthy.URL, Timeout: time.Hour}}, 9), task.Task{URL: dead.URL, Timeout: time.Hour})
	sendNow(t, app, "q", slices.Repeat(ten, 60)...)
	startWorker(t, app, task.WorkerConfig{Queues: []string{"q"}, Concurrency: 32})
	healthy.Await(t, 9*60)
	require.Less(t, dead.Len(), 32)
}

func TestSteppingAsideUsesNoneOfTheRate(t *testing.T) {
	_, app := apptest.SetUp(t)
	dead, healthy := tasktest.Serve(t, tasktest.Hold(nil)), tasktest.Serve(t, nil)
	tasks := slices.Repeat([]task.Task{{URL: dead.URL, Timeout: time.Second}}, 400) // At this rate, 200 s.
	sendNow(t, app, "q", append(tasks, task.Task{URL: healthy.URL})...)
	startWorker(t, app, task.WorkerConfig{Queues: []string{"q"}, Concurrency: 2, Rate: 2})
	healthy.Await(t, 1)
}

func TestAStopSendsBackTasksThatWaitForTheRate(t *testing.T) {
	k, app := apptest.SetUp(t)
	server := tasktest.Serve(t, nil)
	sendNow(t, app, "q", slices.Repeat([]task.Task{{URL: server.URL}}, 10)...)
	w := startWorker(t, app, task.WorkerConfig{Queues: []string{"q"}, Rate: 0.001})
	app.Await(monitoring.Success, 1)
	require.NoError(t, w.Stop(t.Context()))
	k.WaitReady("q", 9)
	require.Equal(t, 1, server.Len())
}

func TestGoneIsParkedAfterOneRequest(t *testing.T) {
	t.Parallel()
	server, b := tasktest.Serve(t, tasktest.Status(http.StatusGone)), newBench(t, task.WorkerConfig{})
	story := b.run(server.URL, `"retrylimit":-1`)
	require.Equal(t, []any{mock.Parked, monitoring.ReasonError, 1, true}, []any{story.Fate, story.Reason, server.Len(), b.last().Final})
	require.ErrorContains(t, b.last().Err, "410 Gone")
}

func TestARequestOnAClosedConnectionIsSentOnceMoreOnANewOne(t *testing.T) {
	t.Parallel()
	var hangUps atomic.Int32
	server := tasktest.Serve(t, func(http.ResponseWriter, *http.Request) {
		if hangUps.Add(-1) >= 0 {
			panic(http.ErrAbortHandler)
		}
	})
	b := newBench(t, task.WorkerConfig{})
	post := func(closes int32) (mock.Fate, []tasktest.Hit) {
		hangUps.Store(closes)
		before := server.Len()
		return b.run(server.URL, `"body":"a=1","retrylimit":0`).Fate, server.All()[before:]
	}

	fate, hits := post(1)
	require.Equal(t, []any{mock.Parked, 1}, []any{fate, len(hits)}, "a new connection that fails is a failure")

	// On a busy machine net/http may close a connection that it could have kept.
	postOnKept := func(closes int32) (fate mock.Fate, hits []tasktest.Hit) {
		testkit.Eventually(t, func() bool {
			_, first := post(0)
			fate, hits = post(closes)
			return hits[0].From == first[0].From
		}, "no connection was kept alive")
		return fate, hits
	}
	fate, hits = postOnKept(1)
	require.Equal(t, []any{mock.Acked, 2}, []any{fate, len(hits)})
	require.NotEqual(t, hits[0].From, hits[1].From)
	require.Equal(t, []string{"a=1", "1"}, []string{hits[1].Body, hits[1].Header.Get(task.HeaderAttempt)})

	fate, hits = postOnKept(9)
	require.Equal(t, []any{mock.Parked, 2}, []any{fate, len(hits)})
}

func TestAShortSigningKeyWorksWithAWarning(t *testing.T) {
	_, app := apptest.SetUp(t)
	server := tasktest.Serve(t, nil)
	startWorker(t, app, task.WorkerConfig{Queues: []string{"q"}, Secrets: secrets})
	require.Empty(t, app.Events(monitoring.Warning))
	startWorker(t, app, task.WorkerConfig{Queues: []string{"short"}, Secrets: []string{secrets[0], strings.Repeat("QUJD", 6)}})
	require.ErrorContains(t, app.Await(monitoring.Warning, 1)[0].Err, "secret 2 has 18 bytes")
	sendNow(t, app, "short", task.Task{URL: server.URL})
	require.Len(t, strings.Fields(server.Await(t, 1)[0].Header.Get("Webhook-Signature")), 2)
}

func TestAStopDuringStartWins(t *testing.T) {
	k, app := apptest.SetUp(t)
	asked, started := make(chan struct{}), make(chan error, 1)
	var again atomic.Bool
	w, err := task.NewWorker(app.Conn, task.WorkerConfig{Queues: []string{"a"}, QueueSource: func(ctx context.Context) ([]string, error) {
		if !again.Swap(true) {
			close(asked)
			<-ctx.Done()
		}
		return []string{"b"}, nil
	}})
	require.NoError(t, err)
	go func() { started <- w.Start(t.Context()) }()
	<-asked
	require.NoError(t, w.Stop(t.Context()))
	require.ErrorIs(t, <-started, context.Canceled)
	require.Error(t, w.Health())
	require.Empty(t, w.Queues())
	for _, queue := range []string{"a", "b"} {
		require.True(t, !k.Exists(queue) || k.Consumers(queue) == 0)
	}

	apptest.Start(t, w)
	require.Equal(t, []string{"a", "b"}, w.Queues())
}

func TestAPauseHoldsTasksThatWaitForTheRate(t *testing.T) {
	_, app := apptest.SetUp(t)
	server, operator := tasktest.Serve(t, nil), admin.New(app.Conn, admin.Config{})
	sendNow(t, app, "q", slices.Repeat([]task.Task{{URL: server.URL}}, 100)...)
	w := startWorker(t, app, task.WorkerConfig{Queues: []string{"q", "other"}, Concurrency: 100, Rate: 2})
	app.Await(monitoring.Started, 100)
	require.NoError(t, operator.Pause(t.Context(), "q", admin.Pause{Reason: "deploy"}))
	app.Await(monitoring.Snooze, 1)

	description, paused := w.Paused()
	require.True(t, paused)
	require.Regexp(t, `^consumer of "q": .*deploy.*$`, description)
	require.NoError(t, w.Health())
}

func TestMiddlewareWrapsATask(t *testing.T) {
	t.Parallel()
	type tenant struct{}
	var seen any
	server := tasktest.Serve(t, nil)
	b := newBench(t, task.WorkerConfig{
		OnSuccess: func(ctx context.Context, _ task.Event) { seen = ctx.Value(tenant{}) },
		Middleware: []consumer.Middleware{func(next consumer.Handler[[]byte]) consumer.Handler[[]byte] {
			return func(ctx context.Context, m consumer.Message[[]byte]) consumer.Result {
				m.Body = bytes.ReplaceAll(m.Body, []byte("/old"), []byte("/new"))
				return next(context.WithValue(ctx, tenant{}, "acme"), m)
			}
		}},
	})
	require.Equal(t, mock.Acked, b.run(server.URL+"/old").Fate)
	require.Equal(t, []any{"/new", "acme"}, []any{server.All()[0].URI, seen})
}

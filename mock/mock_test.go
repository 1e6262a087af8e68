package mock_test

import (
	"context"
	"errors"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/mock"
	"github.com/leveret-mq/leveret/monitoring"
	"github.com/leveret-mq/leveret/publisher"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type number = consumer.Message[int]

func TestPublisherRecordsSnapshotsFromManyGoroutines(t *testing.T) {
	var pub mock.Publisher
	var wg sync.WaitGroup
	for i := range 20 {
		wg.Go(func() { assert.NoError(t, pub.Publish(t.Context(), publisher.Message{Queue: "q", Body: i})) })
	}
	wg.Wait()
	raw, headers := []byte("raw"), map[string]any{"n": 1}
	require.NoError(t, pub.Publish(t.Context(), publisher.Message{Exchange: "x", Key: "k", Body: raw, Headers: headers}))
	raw[0], headers["n"] = 'X', 2

	numbers, err := mock.Bodies[int](&pub, "q")
	require.NoError(t, err)
	require.Len(t, numbers, 20)
	last := pub.Messages()[20]
	require.Equal(t, []any{[]byte("raw"), map[string]any{"n": int64(1)}}, []any{last.Body, last.Headers})
	_, err = mock.Bodies[int](&pub, "k")
	require.ErrorContains(t, err, "message 20")

	pub.Reset()
	require.Empty(t, pub.Messages())
}

func TestPublisherValidatesAndFailsLikeTheRealOne(t *testing.T) {
	var pub mock.Publisher
	good := publisher.Message{Queue: "q", Delay: time.Hour}
	err := pub.Publish(t.Context(), good, publisher.Message{Queue: "q", Delay: publisher.MaxDelay + 1})
	require.ErrorIs(t, err, publisher.ErrInvalid)
	batch, _ := errors.AsType[*publisher.BatchError](err)
	require.Equal(t, 1, batch.Failed[0].Index)
	require.Equal(t, time.Hour, pub.Messages()[0].Delay)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, pub.Publish(cancelled, good), publisher.ErrUnconfirmed)
	pub.Fail(publisher.ErrRejected)
	require.ErrorIs(t, pub.Publish(t.Context(), good), publisher.ErrRejected)
	pub.Fail(nil)
	require.NoError(t, pub.Publish(t.Context(), good))
	require.Len(t, pub.Messages(), 2)
}

func TestDeliverFollowsTheConsumersDecisions(t *testing.T) {
	const s = time.Second
	retry := func(context.Context, number) consumer.Result { return consumer.Retry(io.EOF) }
	for name, tt := range map[string]struct {
		cfg     consumer.Config
		handler consumer.Handler[int]
		body    any
		kind    consumer.Kind
		waits   []time.Duration
		fate    mock.Fate
		reason  monitoring.Reason
	}{
		"the default": {handler: retry, kind: consumer.KindRetry, waits: []time.Duration{60 * s, 60 * s, 60 * s, 0}, fate: mock.Parked, reason: "exhausted"},
		"every step once": {
			cfg: consumer.Config{Backoff: consumer.Steps(s, 5*s)}, handler: retry,
			kind: consumer.KindRetry, waits: []time.Duration{s, 5 * s, 0}, fate: mock.Parked, reason: "exhausted",
		},
		"the last step repeats": {
			cfg: consumer.Config{Backoff: consumer.Steps(s, 5*s), MaxAttempts: consumer.Forever}, handler: retry,
			kind: consumer.KindRetry, waits: []time.Duration{s, 5 * s, 5 * s, 5 * s, 5 * s}, fate: mock.Pending,
		},
		"the limit is waited once": {
			cfg: consumer.Config{Backoff: consumer.Exponential(s/10, s/3)}, handler: retry,
			kind: consumer.KindRetry, waits: []time.Duration{s / 10, s / 5, s / 3, 0}, fate: mock.Parked, reason: "exhausted",
		},
		"After buys no attempt": {
			cfg:     consumer.Config{MaxAttempts: 2},
			handler: func(context.Context, number) consumer.Result { return consumer.Retry(nil).After(7 * s) },
			kind:    consumer.KindRetry, waits: []time.Duration{7 * s, 0}, fate: mock.Parked, reason: "exhausted",
		},
		"a panic in the back-off parks": {
			cfg: consumer.Config{Backoff: consumer.BackoffFunc(func(int) time.Duration { panic("no") })}, handler: retry,
			kind: consumer.KindRetry, waits: []time.Duration{0}, fate: mock.Parked, reason: "exhausted",
		},
		"a panic is a retry": {
			cfg: consumer.Config{MaxAttempts: 2}, handler: func(context.Context, number) consumer.Result { panic("no") },
			kind: consumer.KindRetry, waits: []time.Duration{60 * s, 0}, fate: mock.Parked, reason: "exhausted",
		},
		"a late failure is a timeout": {
			cfg:     consumer.Config{MaxAttempts: 1, Timeout: time.Millisecond},
			handler: func(ctx context.Context, _ number) consumer.Result { <-ctx.Done(); return consumer.Error(nil) },
			kind:    consumer.KindTimeout, waits: []time.Duration{0}, fate: mock.Parked, reason: "exhausted",
		},
		"undecodable": {handler: retry, body: "text", kind: consumer.KindError, waits: []time.Duration{0}, fate: mock.Parked, reason: "undecodable"},
		"snooze, then ack": {
			cfg: consumer.Config{MaxAttempts: 1},
			handler: func(_ context.Context, m number) consumer.Result {
				return []consumer.Result{consumer.Snooze(0), consumer.Ack()}[m.Snoozes]
			},
			kind: consumer.KindSnooze, waits: []time.Duration{s / 8, 0}, fate: mock.Acked,
		},
	} {
		t.Run(name, func(t *testing.T) {
			pub := &mock.Publisher{MaxRuns: 5}
			tt.cfg.Queue = "q"
			require.NoError(t, mock.Consume(pub, tt.cfg, tt.handler))
			story, err := pub.Deliver(t.Context(), "q", publisher.Message{Body: tt.body})
			require.NoError(t, err)

			var waits []time.Duration
			for _, run := range story.Runs {
				waits = append(waits, run.Wait)
			}
			require.Equal(t, []any{tt.kind, tt.waits, tt.fate, tt.reason}, []any{story.Runs[0].Result.Kind(), waits, story.Fate, story.Reason})
			_, err = pub.Deliver(t.Context(), "other", publisher.Message{})
			require.ErrorContains(t, err, `no consumer reads queue "other"; there are ["q"]`)
		})
	}
}

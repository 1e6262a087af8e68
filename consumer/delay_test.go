package consumer_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/internal/testing/apptest"
	"github.com/leveret-mq/leveret/internal/testing/testkit"
	"github.com/leveret-mq/leveret/monitoring"
	"github.com/leveret-mq/leveret/publisher"
)

func TestRetryPoliciesAreNeverEarly(t *testing.T) {
	t.Parallel()
	const ms = time.Millisecond
	for name, tt := range map[string]struct {
		backoff consumer.Backoff
		waits   []time.Duration
	}{
		"exponential": {consumer.Exponential(200*ms, 700*ms), []time.Duration{200 * ms, 400 * ms, 700 * ms}},
		"steps":       {consumer.Steps(600*ms, 0, 130*ms), []time.Duration{600 * ms, 0, 130 * ms}},
		"function":    {consumer.BackoffFunc(func(n int) time.Duration { return time.Duration(3-2*n) * 300 * ms }), []time.Duration{300 * ms}},
	} {
		t.Run(name, func(t *testing.T) {
			k, app := apptest.SetUp(t)
			runs := apptest.Record(app, consumer.Config{Queue: "q", Backoff: tt.backoff}, alwaysRetry)
			app.Publish(publisher.Message{Queue: "q", Body: 1})
			require.Equal(t, "exhausted", k.Get("q-error").Headers["leveret-reason"])
			all := runs.All()
			require.Len(t, all, len(tt.waits)+1)
			for i, wait := range tt.waits {
				require.GreaterOrEqual(t, all[i+1].At.Sub(all[i].At), wait)
			}
		})
	}
}

func TestSnoozeUsesNoAttempt(t *testing.T) {
	_, app := apptest.SetUp(t)
	runs := apptest.Record(app, consumer.Config{Queue: "q", MaxAttempts: 1}, func(m number) consumer.Result {
		if m.Snoozes < 5 {
			return consumer.Snooze(-time.Hour)
		}
		return consumer.Ack()
	})
	app.Publish(publisher.Message{Queue: "q", Body: 1})
	all := runs.Await(t, 6)
	require.Equal(t, []int{1, 1, 1, 1, 1, 1}, attempts(all))
	require.GreaterOrEqual(t, all[5].At.Sub(all[0].At), 5*125*time.Millisecond)
}

func TestRetryDelayOverTheLimitIsCutAndReported(t *testing.T) {
	k, app := apptest.SetUp(t)
	apptest.Record(app, consumer.Config{Queue: "after"}, func(number) consumer.Result { return consumer.Retry(errBoom).After(math.MaxInt64) })
	apptest.Record(app, consumer.Config{Queue: "fixed", Backoff: consumer.Fixed(math.MaxInt64)}, alwaysRetry)
	app.Publish(publisher.Message{Queue: "after", Body: 1}, publisher.Message{Queue: "fixed", Body: 1})
	for _, e := range app.Await(monitoring.Retry, 2) {
		require.Equal(t, publisher.MaxDelay, e.Delay)
	}
	testkit.Eventually(t, func() bool { // On a slow broker, there is also a warning while the ladder is built.
		return len(slices.DeleteFunc(app.Events(monitoring.Warning), func(e monitoring.Event) bool {
			return !strings.Contains(e.Err.Error(), "two years")
		})) == 2
	})
	k.WaitReady("leveret.delay.triple.27", 1)
	k.WaitReady("fixed-retry", 1)
}

package consumer_test

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/consumer"
)

func TestExponentialDoublesWithOneLevelOfJitter(t *testing.T) {
	const step = 125 * time.Millisecond
	policy, seen := consumer.Exponential(2*time.Second, time.Hour), map[time.Duration]bool{}
	for range 200 {
		for attempt := 1; attempt <= 10; attempt++ {
			plain := time.Second << attempt
			extra := policy.Delay(attempt) - plain
			require.True(t, extra >= 0 && extra <= plain/8, "attempt %d has %v of jitter", attempt, extra)
			require.Zero(t, extra%step)
			require.LessOrEqual(t, bits.OnesCount64(uint64(extra/step)), 1)
		}
		seen[policy.Delay(3)] = true
	}
	require.Greater(t, len(seen), 2)
}

func TestNoAttemptNumberWrapsAWait(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	anySize := func() int64 { return 1 + random.Int64N(math.MaxInt64>>random.IntN(63)) }
	for range 20000 {
		a, b := time.Duration(anySize()), time.Duration(anySize())
		first, limit := min(a, b), max(a, b)
		wait := consumer.Exponential(first, limit).Delay(int(anySize()))
		require.True(t, first <= wait && wait <= limit, "Exponential(%v, %v) waits %v", first, limit, wait)
		require.Equal(t, limit, consumer.Exponential(first, limit).Delay(math.MaxInt))
	}
	require.Equal(t, time.Hour, consumer.Steps(time.Second, time.Hour).Delay(math.MaxInt))
}

package ladder

import (
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"
)

func TestAnyDelayMapsToLevelsThatSumToItRoundedUp(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	delays := []time.Duration{1, Step - 1, Step, Step + 1, Max - 1, Max}
	for range 20000 {
		delays = append(delays, 1+time.Duration(random.Int64N(int64(Max)>>random.IntN(50))))
	}
	for _, delay := range delays {
		headers := amqp.Table{}
		top := mark(headers, delay, ToQueue("q"))
		var sum time.Duration
		for k, name := range levelHeaders[:top+1] {
			if headers[name] == true {
				sum += 125 * time.Millisecond << k
			}
		}
		require.True(t, sum >= delay && sum-delay < 125*time.Millisecond, "%v waits %v", delay, sum)
		require.Contains(t, headers, levelHeaders[top], "it enters at a level where it waits")

		plain, triples := maps.Clone(headers), triplesOf(Steps(delay))
		markTriples(headers, triples, true)
		for k := range top + 1 {
			if headers[levelHeaders[k]] == true {
				sum -= 125 * time.Millisecond << k
				require.False(t, k > 0 && headers[levelHeaders[k-1]] == true, "neighbours make one stop")
			}
			if headers[tripleHeaders[k]] == true {
				sum -= 375 * time.Millisecond << k
			}
		}
		require.Zero(t, sum, "%v waits as long with triples", delay)
		markTriples(headers, triples, false)
		require.Equal(t, plain, headers)
	}
}

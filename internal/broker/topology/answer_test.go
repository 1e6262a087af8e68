package topology

import (
	"strings"
	"testing"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"
)

func refusal(code int, reason string) error {
	return &amqp.Error{Code: code, Reason: reason, Server: true}
}

func TestAClassicQueueIsDeclaredWithoutATimeoutThatTheBrokerRefuses(t *testing.T) {
	args, earlier := (&Work{Queue: "q", Classic: true}).arguments()
	for _, args := range append(earlier, args) {
		var sent []amqp.Table
		require.NoError(t, withTakenArguments(args, func(args amqp.Table) error { // As RabbitMQ 4.3 answers.
			if sent = append(sent, args); args[argConsumerTimeout] != nil {
				return refusal(406, "PRECONDITION_FAILED - invalid arg 'x-consumer-timeout' for queue 'q' in vhost '/' of queue type rabbit_classic_queue")
			}
			return nil
		}))
		require.Len(t, sent, 2)
		require.Len(t, sent[1], len(args)-1)
	}

	calls, other := 0, refusal(406, "PRECONDITION_FAILED - inequivalent arg 'x-overflow' for queue 'q'")
	require.Equal(t, other, withTakenArguments(args, func(amqp.Table) error { calls++; return other }))
	require.Equal(t, 1, calls)
}

func TestARefusedPassiveDeclareSaysNothingOfTheQueue(t *testing.T) {
	for answer, want := range map[error]Presence{nil: Present, refusal(404, ""): Absent, refusal(403, ""): Hidden} {
		got, err := presenceOf(answer)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	_, err := presenceOf(amqp.ErrClosed)
	require.Error(t, err)
}

func TestOnlyAQueuesFlagsSayThatItMayAutoDelete(t *testing.T) {
	for rest, want := range map[string]bool{
		"'auto_delete' for queue 'q'": true, "'durable' for queue 'q'": true,
		"'durable' for exchange 'q'": false, "'x-queue-type' for queue ''durable' for queue'": false,
	} {
		found := Found{Queue: Foreign, Refusals: []string{refusal(406, "PRECONDITION_FAILED - inequivalent arg "+rest).Error()}}
		require.Equal(t, want, found.MayAutoDelete(), rest)
	}
}

func TestAThrowawayNameFits(t *testing.T) {
	require.Regexp(t, `^orders\.new-\w{8}$`, throwawayName("orders"))
	long := throwawayName("x" + strings.Repeat("é", 127))
	require.True(t, len(long) <= 255 && utf8.ValidString(long))
}

func TestABindingThatWouldTakeMoreThanItSaysIsRefused(t *testing.T) {
	for want, headers := range map[string]map[string]any{
		"ignores \"x-region\"": {"x-region": "eu"},
		"belongs to Leveret":   {"leveret-attempt": 1},
		"x-match is \"some\"":  {"x-match": "some", "a": 1},
		"has no AMQP type":     {"a": struct{}{}},
	} {
		require.ErrorContains(t, CheckBinding(Binding{Exchange: "x", Headers: headers}), want)
	}
	require.ErrorContains(t, CheckBinding(Binding{Key: "k"}), "no Exchange")
	require.NoError(t, CheckBinding(Binding{Exchange: "x", Headers: map[string]any{"x-match": "all-with-x", "x-region": "eu"}}))
}

// FuzzRefusal checks that no answer, however cut, keeps the questions going or
// proves anything that it does not say.
func FuzzRefusal(f *testing.F) {
	f.Add("x-queue-type' for queue 'q' in vhost '/': received 'classic' but current is 'quorum'")
	f.Add("x-message-ttl' for queue 'q' in vhost '/': received none but current is the value '5' of type 'long'")
	f.Add("x-overflow' for queue 'qqqq...")
	f.Fuzz(func(t *testing.T, rest string) {
		calls := 0
		lacks := lacksSingleActive(func(amqp.Table) error {
			calls++
			return refusal(406, "PRECONDITION_FAILED - inequivalent arg '"+rest)
		})
		require.LessOrEqual(t, calls, 2)
		require.Equal(t, strings.HasPrefix(rest, argSingleActive+"'"), lacks)
	})
}

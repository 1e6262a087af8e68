package workqueue_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/internal/broker/ladder"
	"github.com/leveret-mq/leveret/internal/broker/topology"
	"github.com/leveret-mq/leveret/internal/broker/wire"
	"github.com/leveret-mq/leveret/internal/broker/workqueue"
	"github.com/leveret-mq/leveret/internal/client"
)

// The broker takes three minutes to try again, so the deliveries are made up.
func TestAWaitThatAFullQueueKeptOutIsReported(t *testing.T) {
	var told []error
	newQueue := func() *workqueue.Queue {
		return workqueue.New(&client.Client{Ladder: ladder.New("p")}, topology.Work{Queue: "q"}, func(err error) { told = append(told, err) })
	}
	q := newQueue()
	arrive := func(d amqp.Delivery) *wire.Received {
		r := wire.Receive(&d)
		require.Zero(t, q.Early(&r))
		return &r
	}
	now := time.Now()
	due := now.Add(-3 * time.Minute)
	delayed := amqp.Delivery{Timestamp: due, Headers: amqp.Table{
		"leveret-due": due.UnixMilli(), "leveret-wait": int64(1), "x-death": []any{amqp.Table{"queue": "q-retry", "time": due}},
	}}
	arrive(amqp.Delivery{Timestamp: now, Priority: 9})
	arrive(amqp.Delivery{Timestamp: now.Add(time.Hour)})
	held := arrive(delayed)
	require.Empty(t, told, "it may have waited in the queue's own backlog")

	arrive(amqp.Delivery{Timestamp: now})
	q.Early(held)
	require.Empty(t, told, "it is being given back, and arrived before the newer one")

	arrive(delayed)
	require.Len(t, told, 1)
	require.ErrorContains(t, told[0], "a full queue refused it")

	q, delayed.Priority = newQueue(), 9
	q.WasEmpty()
	arrive(delayed)
	require.Len(t, told, 2, "no other message need have come")
}

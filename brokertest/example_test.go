package brokertest_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"

	"github.com/leveret-mq/leveret"
	"github.com/leveret-mq/leveret/brokertest"
	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/publisher"
)

func TestOrdersReachTheirQueue(t *testing.T) {
	var pub publisher.Publisher
	keys := make(chan string, 1)
	app := fxtest.New(t,
		leveret.Module,
		fx.Supply(connection.Config{URL: brokertest.New(t).URL}),
		leveret.ConsumeFunc(consumer.Config{Queue: "orders", Exchange: "amq.topic", Keys: []string{"order.*"}},
			func(_ context.Context, m consumer.Message[int]) consumer.Result {
				keys <- m.Key
				return consumer.Ack()
			}),
		fx.Populate(&pub),
	)
	defer app.RequireStart().RequireStop()

	require.NoError(t, pub.Publish(t.Context(), publisher.Message{Exchange: "amq.topic", Key: "order.created", Body: 7}))
	require.Equal(t, "order.created", <-keys)
}

func ExampleNew() {
	_ = func(t *testing.T) {
		conn, err := connection.New(connection.Config{URL: brokertest.New(t).URL})
		require.NoError(t, err)
		require.NoError(t, conn.Start(t.Context()))
		defer func() { require.NoError(t, conn.Stop(t.Context())) }()
	}
}

package faulttest

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/internal/testing/apptest"
	"github.com/leveret-mq/leveret/internal/testing/childproc"
	"github.com/leveret-mq/leveret/internal/testing/rabbitnode"
	"github.com/leveret-mq/leveret/internal/testing/testkit"
	"github.com/leveret-mq/leveret/internal/testing/workload"
)

const (
	bootPatience    = 3 * time.Minute
	consumerTimeout = 5 * time.Second
)

func TestMain(m *testing.M) {
	childproc.Main(runWorker)
	testkit.Main(m)
}

// plainOptions differ from RabbitMQ's defaults only so that no test has to wait
// 180 s for a dead-letter that a kill interrupted.
var plainOptions = rabbitnode.Options{Advanced: workload.DeadLetterRetry(3 * time.Second)}

// A boot is slow, so tests share these two nodes, which end with the process.
var (
	plainNode  = lazyNode(func() rabbitnode.Options { return plainOptions })
	strictNode = lazyNode(func() rabbitnode.Options {
		cert, key := privateCA().issue("localhost")
		return rabbitnode.Options{
			Config: []string{
				"consumer_timeout = 5000", "frame_max = 8192", "max_message_size = 1048576",
				"auth_mechanisms.1 = PLAIN", "auth_mechanisms.2 = EXTERNAL", "ssl_cert_login_from = common_name",
			},
			Advanced: "[{rabbit, [{channel_tick_interval, 1000}]}].",
			Plugins:  []string{"rabbitmq_auth_mechanism_ssl"},
			TLS:      &rabbitnode.TLS{CA: privateCA().pem, Cert: cert, Key: key, RequireClientCert: true},
		}
	})
)

func lazyNode(options func() rabbitnode.Options) func(*testing.T) *testkit.Kit {
	boot := sync.OnceValues(func() (*rabbitnode.Node, error) {
		ctx, cancel := context.WithTimeout(context.Background(), bootPatience)
		defer cancel()
		return rabbitnode.Start(ctx, options())
	})
	return func(t *testing.T) *testkit.Kit {
		t.Helper()
		node, err := boot()
		require.NoError(t, err)
		return testkit.On(t, node)
	}
}

// alone returns a kit on a node that the test may block or kill, and must leave
// running. The test must not be parallel.
func alone(t *testing.T) *testkit.Kit {
	t.Helper()
	return plainNode(t)
}

var lastTurn sync.Mutex

// last is alone for a test that mostly waits. It runs beside the parallel tests, by
// when the others have done with the node.
func last(t *testing.T) *testkit.Kit {
	t.Helper()
	t.Parallel()
	lastTurn.Lock()
	t.Cleanup(lastTurn.Unlock)
	return plainNode(t)
}

// strict makes t parallel, and returns a kit on a node with tight limits and TLS.
func strict(t *testing.T) *testkit.Kit {
	t.Helper()
	t.Parallel()
	return strictNode(t)
}

// suspend keeps a quorum queue from answering.
func suspend(t *testing.T, k *testkit.Kit, queue string) (resume func()) {
	t.Helper()
	signal := func(what string) {
		_, err := k.Node.Ctl(apptest.Within(t, bootPatience), "eval", fmt.Sprintf(
			`{ok, Q} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"%s">>, queue, <<"%s">>)), {Name, _} = amqqueue:get_pid(Q), sys:%s(Name).`, k.VHost, queue, what))
		require.NoError(t, err)
	}
	signal("suspend")
	return func() { signal("resume") }
}

package faulttest

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/internal/broker/ladder"
	"github.com/leveret-mq/leveret/internal/broker/topology"
	"github.com/leveret-mq/leveret/internal/testing/apptest"
	"github.com/leveret-mq/leveret/internal/testing/rabbitnode"
	"github.com/leveret-mq/leveret/internal/testing/testkit"
	"github.com/leveret-mq/leveret/internal/testing/workload"
	"github.com/leveret-mq/leveret/publisher"
)

// traffic is a workload that is published and handled until its audit.
type traffic struct {
	t      *testing.T
	ledger *workload.Ledger
	stop   func()
}

func startTraffic(t *testing.T, app *apptest.App) *traffic {
	t.Helper()
	ledger := workload.NewLedger(1)
	apptest.Consume(app, workload.Config(), workload.Handler(ledger.Ran))
	stop := ledger.Publish(t.Context(), app.Publisher(), 500)
	t.Cleanup(stop)
	return &traffic{t: t, ledger: ledger, stop: stop}
}

// flows waits until a good many more jobs have been confirmed, and handled.
func (tr *traffic) flows() {
	tr.t.Helper()
	before := tr.ledger.Balance()
	testkit.Eventually(tr.t, func() bool {
		now := tr.ledger.Balance()
		return now.Confirmed > before.Confirmed+500 && now.Handled > before.Handled+400
	}, "the traffic flows")
}

func (tr *traffic) audit(url string) {
	tr.t.Helper()
	tr.stop()
	b, err := tr.ledger.Settle(tr.t.Context(), url, apptest.Patience)
	require.NoError(tr.t, err)
	tr.t.Logf("%d confirmed, %d duplicates, failed publishes: %v", b.Confirmed, b.Duplicates, b.Failures)
	require.Empty(tr.t, b.Lost, "lost")
	require.Empty(tr.t, b.Early, "early")
	require.Empty(tr.t, b.Unplanned, "parked against their plan")
}

func TestAKilledBrokerKeepsRetriesAndDelays(t *testing.T) {
	k := alone(t)
	app := apptest.Connect(t, k.URL)
	tr := startTraffic(t, app)
	tr.flows()

	// The outage outlasts these delays, so a level skipped during the boot would not
	// show as an early arrival. The record of each message's way does show it.
	const marked, delay, stops = 500, 31 * ladder.Step, 3
	k.Queue("marked", topology.Keeping())
	msgs := make([]publisher.Message, marked)
	for i := range msgs {
		msgs[i] = publisher.Message{Queue: "marked", Delay: delay}
	}
	app.Publish(msgs...)
	testkit.Eventually(t, func() bool {
		return k.Ready(workload.Queue+topology.RetrySuffix) > 0 && k.Ready(ladder.DefaultPrefix+".triple.03") > 0
	}, "messages are waiting in the retry queue and the ladder")

	killAndRestart(t, k)
	tr.flows()
	tr.audit(k.URL)
	for arrived := map[string]bool{}; len(arrived) < marked; {
		d := k.Get("marked")
		require.Len(t, d.Headers["x-death"], stops+1, "the levels that it waited in, and the landing queue")
		arrived[d.MessageId] = true
	}
	require.Zero(t, k.Ready(ladder.DefaultPrefix+ladder.UndeliverableSuffix))
}

// leaderOfWork waits until every queue has all its members, and returns the node
// that leads the workload's.
func leaderOfWork(t *testing.T, k *testkit.Kit, nodes []*rabbitnode.Node) (leader *rabbitnode.Node) {
	t.Helper()
	var queues []struct {
		Name, Type, Leader string
		Online             []string
	}
	testkit.Eventually(t, func() bool {
		queues, leader = nil, nil
		k.API(http.MethodGet, "queues/"+k.VHost, nil, &queues)
		for _, q := range queues {
			if q.Type == "quorum" && len(q.Online) < len(nodes) {
				return false
			}
			if i := slices.IndexFunc(nodes, func(n *rabbitnode.Node) bool { return n.Name() == q.Leader }); i >= 0 && q.Name == workload.Queue {
				leader = nodes[i]
			}
		}
		return leader != nil
	}, "every queue has all its members: %v", &queues)
	return leader
}

func TestFailoverOutlivesTheNodeInUseAndThenTheLeader(t *testing.T) {
	t.Parallel()
	cluster, err := rabbitnode.StartCluster(apptest.Within(t, bootPatience), plainOptions)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	inUse, next, last := cluster.Nodes[0], cluster.Nodes[1], cluster.Nodes[2]
	k := testkit.On(t, next)

	// A queue's first leader is on the node through which it was declared.
	founder := apptest.ConnectWith(t, connection.Config{Host: last.Addr(), VHost: k.VHost})
	founder.Declare(workload.Config())
	founder.Publish(publisher.Message{Exchange: "amq.fanout", AllowUnroutable: true, Delay: 3 * time.Second})
	require.NoError(t, founder.Conn.Stop(t.Context()))

	app := apptest.ConnectWith(t, connection.Config{Host: inUse.Addr(), Failover: []string{next.Addr(), last.Addr()}, VHost: k.VHost})
	tr := startTraffic(t, app)
	tr.flows()

	inUse.Kill()
	tr.flows()
	require.NoError(t, inUse.Restart(apptest.Within(t, bootPatience))) // One node alone is no majority.

	leader, survivor := leaderOfWork(t, k, cluster.Nodes), next
	if leader == next {
		survivor = last
	}
	leader.Kill()
	tr.flows()
	tr.audit(survivor.URL() + k.VHost)
}

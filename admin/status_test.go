package admin_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/admin"
	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/internal/broker/topology"
	"github.com/leveret-mq/leveret/internal/testing/apptest"
	"github.com/leveret-mq/leveret/internal/testing/testkit"
	"github.com/leveret-mq/leveret/publisher"
)

func TestQueuesFindsWorkQueuesTheirErrorQueuesAndTheirProcesses(t *testing.T) {
	t.Parallel()
	k := testkit.New(t)
	app := apptest.ConnectWith(t, connection.Config{URL: k.URL, Name: "mailer"})
	const odd = "a/b c%2F?#é"
	k.Queue("not ours", nil)
	k.Queue("taken over", amqp.Table{"x-queue-type": "classic"})
	app.Declare(consumer.Config{Queue: "taken over"})
	app.Declare(consumer.Config{Queue: odd, ErrorQueue: "failed"})
	app.Publish(apptest.Numbered("failed", 2)...)
	release := make(chan struct{})
	defer close(release)
	apptest.Consume(app, consumer.Config{Queue: "busy"}, func(context.Context, consumer.Message[int]) consumer.Result {
		<-release
		return consumer.Ack()
	})
	app.Publish(apptest.Numbered("busy", 1)...)

	a := withAPI(k, app)
	var queues []admin.Queue
	testkit.Eventually(t, func() bool {
		time.Sleep(300 * time.Millisecond) // The broker's statistics come every 5 s.
		var err error
		queues, err = a.Queues(t.Context())
		require.NoError(t, err)
		require.Len(t, queues, 3)
		return queues[1].Running == count(1) && len(queues[1].Processes) == 1 && queues[1].Processes[0].Name == "mailer"
	})
	require.Equal(t, []string{odd, "busy", "taken over"}, []string{queues[0].Name, queues[1].Name, queues[2].Name})
	require.Equal(t, "failed", queues[0].ErrorQueue)
	require.Equal(t, count(2), queues[0].Parked)
	require.Equal(t, count(1), queues[1].Consumers)
	require.NotNil(t, queues[1].Rates)
	require.Empty(t, queues[1].Notes)
}

func TestWithoutTheAPIWhatIsMissingIsUnknownAndSaid(t *testing.T) {
	k, app := apptest.SetUp(t)
	app.Declare(consumer.Config{Queue: "q", ErrorQueue: "failed"})
	app.Publish(apptest.Numbered("failed", 2)...)
	a := withoutAPI(t, k, admin.Config{})

	q := status(t, a, " q\n")
	require.Equal(t, count(0), q.Ready)
	require.Equal(t, "unknown unknown unknown", fmt.Sprint(q.Parked, q.Running, q.Overdue))
	require.Regexp(t, "custom error queue.*management API", fmt.Sprint(q.Notes))
	require.Equal(t, count(2), status(t, withoutAPI(t, k, admin.Config{ErrorQueues: map[string]string{"q": "failed"}}), "q").Parked)

	_, err := a.Queues(t.Context())
	require.ErrorIs(t, err, admin.ErrNoManagement)
	_, err = a.Check(t.Context())
	require.ErrorIs(t, err, admin.ErrNoManagement)
	_, err = a.Status(t.Context(), "missing")
	require.ErrorIs(t, err, admin.ErrNotFound)

	for delayed, delay := range []time.Duration{time.Hour, 30 * 24 * time.Hour, 0} { // The ladder appears, and grows.
		report, err := a.Report(t.Context(), "q")
		require.NoError(t, err)
		require.Equal(t, count(delayed), report.Delayed)
		require.False(t, report.Overdue.Known)
		app.Publish(publisher.Message{Queue: "q", Delay: delay})
	}
}

func TestASubscriptionThatWasReplacedIsNoConsumer(t *testing.T) {
	k, app := apptest.SetUp(t)
	app.Declare(consumer.Config{Queue: "q"})
	app.Publish(apptest.Numbered("q", 1)...)
	// This is what a change of prefetch leaves, for as long as an old message runs.
	old := k.Channel()
	deliveries, err := old.Consume("q", "old", false, false, false, false, nil)
	require.NoError(t, err)
	<-deliveries
	require.NoError(t, old.Cancel("old", false))
	for range 2 {
		apptest.Record[int](app, consumer.Config{Queue: "q"}, nil)
	}
	testkit.Eventually(t, func() bool { return k.Consumers("q") == 3 })
	require.Equal(t, count(2), status(t, withoutAPI(t, k, admin.Config{}), "q").Consumers)
	require.Equal(t, count(2), status(t, withAPI(k, app), "q").Consumers)
}

func TestAQueueThatTheBrokerWillNotShowIsUnknown(t *testing.T) {
	k, app := apptest.SetUp(t)
	queue := strings.Repeat("q", topology.MaxQueueName)
	app.Declare(consumer.Config{Queue: queue})
	_, err := k.Channel().QueueDeclare("leveret.delay.00", false, false, true, false, nil)
	require.NoError(t, err)
	report, err := withoutAPI(t, k, admin.Config{}).Report(t.Context(), queue)
	require.NoError(t, err)
	require.False(t, report.Delayed.Known)
	require.Contains(t, fmt.Sprint(report.Notes), `"leveret.delay.00" cannot be counted`)
	require.Equal(t, count(0), report.Queues[0].Retrying)
}

func TestAnAPIThatHangsLeavesTimeForTheCounts(t *testing.T) {
	_, app := apptest.SetUp(t)
	app.Declare(consumer.Config{Queue: "q"})
	api := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer api.Close()
	q, err := admin.New(app.Conn, admin.Config{ManagementURL: api.URL}).Status(apptest.Within(t, 12*time.Second), "q")
	require.NoError(t, err)
	require.Equal(t, count(0), q.Ready)
	require.Contains(t, fmt.Sprint(q.Notes), "deadline")
}

func TestDelaysThatAFullQueueRefusesAreOverdue(t *testing.T) {
	k, app := apptest.SetUp(t)
	k.Policy("full", "^q$", map[string]any{"max-length": 0, "overflow": "reject-publish"})
	app.Declare(consumer.Config{Queue: "q", QueueType: consumer.Classic})
	for range 5 {
		app.Publish(publisher.Message{Queue: "q", Delay: time.Millisecond})
	}
	a := withAPI(k, app)
	testkit.Eventually(t, func() bool {
		time.Sleep(300 * time.Millisecond)
		report, err := a.Report(t.Context())
		require.NoError(t, err)
		return report.Overdue == count(5) && report.Queues[0].Overdue == count(5)
	})
}

func TestABadConfigFailsEveryCall(t *testing.T) {
	t.Parallel()
	conn, err := connection.New(connection.Config{URL: "amqps://broker.invalid"})
	require.NoError(t, err)
	for address, want := range map[string]string{
		"rabbit:15672":                    "must start with http",
		"https://user:S3c/r3t@host":       "percent-encode",
		"http://broker.invalid:15672/api": "clear text",
	} {
		err := admin.New(conn, admin.Config{ManagementURL: address}).Resume(t.Context(), "q")
		var bad *connection.ConfigError
		require.ErrorAs(t, err, &bad)
		require.Equal(t, "ManagementURL", bad.Field)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "S3c")
	}
	_, err = admin.New(nil, admin.Config{}).Queues(t.Context())
	require.ErrorContains(t, err, "connection is nil")
}

func TestARepeatedReportSaysWhatItMayMiss(t *testing.T) {
	k, app := apptest.SetUp(t)
	app.Declare(consumer.Config{Queue: "q"})
	a := withoutAPI(t, k, admin.Config{})
	require.NotContains(t, fmt.Sprint(status(t, a, "q").Notes), "high priority")
	require.Contains(t, fmt.Sprint(status(t, a, "q").Notes), "high priority may take a minute")
}

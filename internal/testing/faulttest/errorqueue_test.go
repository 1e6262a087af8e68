package faulttest

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/errorqueue"
	"github.com/leveret-mq/leveret/internal/testing/apptest"
	"github.com/leveret-mq/leveret/internal/testing/parktest"
	"github.com/leveret-mq/leveret/internal/testing/testkit"
)

func fiveParked(t *testing.T, k *testkit.Kit) *apptest.App {
	t.Helper()
	a := apptest.Connect(t, k.URL)
	a.Declare(consumer.Config{Queue: "q"})
	parktest.Fill(t, k, "q", "q-error", 5, nil)
	return a
}

func countParked(t *testing.T, a *apptest.App, cfg errorqueue.Config) (int, error) {
	t.Helper()
	q, err := errorqueue.New(a.Conn, cfg)
	require.NoError(t, err)
	result, err := q.List(apptest.Within(t, apptest.Patience), errorqueue.Options{}, func(errorqueue.Message) error { return nil })
	return result.Count, err
}

func TestASuspendedErrorQueueIsAnErrorAndNotEmpty(t *testing.T) {
	k := strict(t)
	a := fiveParked(t, k)
	resume := suspend(t, k, "q-error")
	_, err := countParked(t, a, errorqueue.Config{Queue: "q"})
	resume()
	require.ErrorIs(t, err, errorqueue.ErrUnavailable)

	count, err := countParked(t, a, errorqueue.Config{Queue: "q"})
	require.NoError(t, err)
	require.Equal(t, 5, count)
}

func TestDuringAnAlarmAListingTakesNothingAndAPurgeWorks(t *testing.T) {
	k := alone(t)
	a := fiveParked(t, k)
	require.NoError(t, k.Node.MemoryAlarm(t.Context(), true))
	defer func() { require.NoError(t, k.Node.MemoryAlarm(context.Background(), false)) }()

	_, err := countParked(t, a, errorqueue.Config{Queue: "q"})
	require.ErrorIs(t, err, errorqueue.ErrUnsafe)
	require.ErrorContains(t, err, "blocked")
	require.False(t, k.Get("q-error").Redelivered)
	count, err := countParked(t, a, errorqueue.Config{Queue: "q", AssumeSafe: true})
	require.NoError(t, err)
	require.Equal(t, 4, count)

	q, err := errorqueue.New(a.Conn, errorqueue.Config{Queue: "q"})
	require.NoError(t, err)
	result, err := q.Purge(apptest.Within(t, apptest.Patience), errorqueue.Options{All: true})
	require.NoError(t, err)
	require.Equal(t, 4, result.Count)
}

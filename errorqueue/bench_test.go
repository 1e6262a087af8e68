package errorqueue_test

import (
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/errorqueue"
	"github.com/leveret-mq/leveret/internal/apptest"
	"github.com/leveret-mq/leveret/internal/parktest"
	"github.com/leveret-mq/leveret/internal/testkit"
	"github.com/leveret-mq/leveret/publisher"
)

// BenchmarkReplay compares a replay of 100,000 messages with publishing as many
// in batches of 1,000. Run it with -benchtime 1x.
func BenchmarkReplay(b *testing.B) {
	const n = 100_000
	k, body := testkit.New(b), make([]byte, 256)
	conn, err := connection.New(connection.Config{URL: k.URL}) // An App would record every event.
	require.NoError(b, err)
	apptest.Start(b, conn)
	require.NoError(b, consumer.Declare(b.Context(), conn, consumer.Config{Queue: "q"}))
	pub, err := publisher.New(conn, publisher.Config{})
	require.NoError(b, err)
	apptest.Start(b, pub)
	q, err := errorqueue.New(conn, errorqueue.Config{Queue: "q"})
	require.NoError(b, err)

	var heap uint64
	timed := func(opts errorqueue.Options, want int) float64 {
		began := time.Now()
		opts.Progress = func(int, int) {
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			heap = max(heap, stats.HeapAlloc)
		}
		result, err := q.Replay(b.Context(), opts)
		require.NoError(b, err)
		require.Equal(b, want, result.Count)
		return time.Since(began).Seconds()
	}
	empty := func() {
		_, err := k.Channel().QueuePurge("q", false)
		require.NoError(b, err)
	}
	fill := func() {
		parktest.Fill(b, k, "q", "q-error", n, func(_ int, p *amqp.Publishing) { p.Body = body })
	}
	for b.Loop() {
		began, batch := time.Now(), slices.Repeat([]publisher.Message{{Queue: "q", Body: body}}, 1000)
		for range n / len(batch) {
			require.NoError(b, pub.Publish(b.Context(), batch...))
		}
		b.ReportMetric(n/time.Since(began).Seconds(), "published/s")
		empty()
		fill()
		b.ReportMetric(n/timed(all, n), "replayed/s")
		empty()
		fill()
		b.ReportMetric(timed(errorqueue.Options{Filter: errorqueue.Filter{IDs: []string{strconv.Itoa(n - 1)}}}, 1), "s/last")
		timed(all, n-1)
		empty()
	}
	b.ReportMetric(float64(heap>>20), "heap-MiB")
}

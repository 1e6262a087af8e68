package outbox_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/internal/testing/apptest"
	"github.com/leveret-mq/leveret/internal/testing/testkit"
	"github.com/leveret-mq/leveret/mock"
	"github.com/leveret-mq/leveret/monitoring"
	"github.com/leveret-mq/leveret/outbox"
	"github.com/leveret-mq/leveret/publisher"
)

// record returns the ids that reach queue q, in order.
func record(app *apptest.App) *apptest.List[string] {
	ids := &apptest.List[string]{}
	apptest.Consume(app, consumer.Config{Queue: "q", Workers: 1}, func(_ context.Context, m consumer.Message[[]byte]) consumer.Result {
		ids.Add(m.ID)
		return consumer.Ack()
	})
	return ids
}

func TestARowThatCommitsLateIsSentBeforeWhatIsWrittenAfter(t *testing.T) {
	t.Parallel()
	d := newDB(t, outbox.Config{})
	s := d.sink()
	many := numbered("late", 2100) // More than a batch.
	a, big, timed := d.begin(msg("a")), d.begin(many...), d.begin(delayed("timed late", time.Microsecond))
	d.commit(msg("b"))
	require.Equal(t, []string{"b"}, s.ids())
	require.NoError(t, a.Commit(d.ctx))
	require.NoError(t, big.Commit(d.ctx))
	d.commit(msg("c"))
	require.Equal(t, slices.Concat([]string{"b", "a"}, idsOf(many), []string{"c"}), s.ids())

	s.Reset()
	d.commit(delayed("timed", time.Microsecond))
	require.Equal(t, []string{"timed"}, s.ids())
	require.NoError(t, timed.Commit(d.ctx))
	require.Equal(t, []string{"timed", "timed late"}, s.ids())
}

func TestThreeRelaysKeepTheOrderAndRepeatNothing(t *testing.T) {
	t.Parallel()
	const writers, each = 4, 100
	d := newDB(t, outbox.Config{Lease: time.Minute})
	var pub mock.Publisher
	relays := []*outbox.Relay{d.relay(&pub), d.relay(&pub), d.relay(&pub)}
	var group sync.WaitGroup
	for w := range writers {
		group.Go(func() {
			for i, m := range numbered(fmt.Sprint(w, "-"), each) {
				if i == each/2 && w < len(relays) { // A rolling restart.
					assert.NoError(t, relays[w].Stop(d.ctx))
					assert.NoError(t, relays[w].Start(d.ctx))
				}
				assert.NoError(t, d.try(m))
			}
		})
	}
	group.Wait()
	require.NoError(t, relays[0].Flush(apptest.Within(t, 50*time.Second)), "a stop hands the lease on")
	for w := range writers {
		prefix := fmt.Sprint(w, "-")
		require.Equal(t, idsOf(numbered(prefix, each)), slices.DeleteFunc(idsOf(pub.Messages()), func(id string) bool { return !strings.HasPrefix(id, prefix) }))
	}
	for _, relay := range relays {
		require.NoError(t, relay.Health())
	}
}

func TestOrderHoldsAcrossExchangesAndAMissingOneCostsNoDuplicate(t *testing.T) {
	t.Parallel()
	for _, pack := range []bool{false, true} {
		kit := testkit.New(t)
		app := apptest.Connect(t, kit.URL)
		d, got := newDB(t, outbox.Config{}), record(app)
		for _, exchange := range []string{"amq.topic", "amq.fanout"} {
			require.NoError(t, kit.Channel().QueueBind("q", "#", exchange, false, nil))
		}
		msgs := numbered("", 600)
		var want []string
		for i := range msgs {
			if exchange := []string{"", "", "amq.topic", "amq.fanout", "missing"}[i%5]; exchange != "" {
				msgs[i].Queue, msgs[i].Exchange = "", exchange
			}
			if msgs[i].Exchange != "missing" {
				want = append(want, msgs[i].ID)
			}
		}
		d.commit(append(msgs, msg("last"))...)
		pub, calls := app.NewPublisher(publisher.Config{Pack: pack}), atomic.Int32{}
		d.relay(publishFunc(func(ctx context.Context, msgs ...publisher.Message) error {
			if got.Len() <= len(want) {
				calls.Add(1)
			}
			return pub.Publish(ctx, msgs...)
		}))
		require.Equal(t, append(want, "last"), got.Await(t, len(want)+1))
		require.Less(t, calls.Load(), int32(100), "a change of exchange must not cost a round trip")
	}
}

func TestRefusedRowsStepAsideAndGoOnceMended(t *testing.T) {
	kit, app := apptest.SetUp(t)
	d := newDB(t, outbox.Config{Name: "shop"})
	got, msgs := record(app), numbered("", 1000)
	msgs[300].Body, msgs[600].Queue = bytes.Repeat([]byte{0}, 17<<20), "absent"
	if !refusesOver16MiB(kit) {
		msgs[300].Body, msgs[300].UserID = "", "somebody else"
	}
	d.commit(msgs...)
	relay := d.relay(app.Publisher())
	require.NoError(t, relay.Flush(d.ctx))
	require.Equal(t, idsOf(slices.Concat(msgs[:300], msgs[301:600], msgs[601:])), got.Await(t, 998))
	require.NoError(t, relay.Health())

	refusals := map[string]string{}
	for _, e := range d.list(outbox.Filter{State: outbox.SetAside}) {
		refusals[e.Message.ID] = e.Error
	}
	require.Len(t, refusals, 2)
	require.Contains(t, refusals["300"], "PRECONDITION_FAILED")
	require.Contains(t, refusals["600"], `queue "absent" does not exist`)
	testkit.Eventually(t, func() bool { return d.cancel("300") }, "a plain refusal leaves no doubt")
	testkit.Eventually(t, func() bool {
		return slices.ContainsFunc(app.Events(monitoring.Warning), func(e monitoring.Event) bool { return e.Name == "shop" && strings.Contains(e.Err.Error(), "set aside") })
	})

	testkit.Eventually(t, func() bool { return d.number("SELECT max(refusals) FROM leveret_outbox") > 1 }, "it is tried again by itself")
	kit.Queue("absent", nil)
	d.exec("UPDATE leveret_outbox SET due_at = now() + '1h' WHERE taken_by IS NULL")
	testkit.Eventually(t, func() bool {
		_, err := d.box.Retry(d.ctx, outbox.Filter{Error: "NOT EXIST"})
		require.NoError(t, err)
		return kit.Ready("absent") == 1
	})
}

func refusesOver16MiB(kit *testkit.Kit) bool {
	conn, err := amqp.Dial(kit.URL)
	if err != nil {
		return true
	}
	defer conn.Close()
	return !strings.HasPrefix(fmt.Sprint(conn.Properties["version"]), "3.")
}

func TestEveryRelayReportsTheBacklog(t *testing.T) {
	t.Parallel()
	d := newDB(t, outbox.Config{})
	d.commit(msg("old"), msg("new"), delayed("a", time.Hour), delayed("b", time.Hour), delayed("c", time.Hour), delayed("refused", time.Hour))
	d.exec("UPDATE leveret_outbox SET created_at = now() - interval '1h' WHERE id = 'old'")
	d.exec("UPDATE leveret_outbox SET refusals = 1 WHERE id = 'refused'")
	release := make(chan struct{})
	defer close(release)
	for range 2 { // The one that sends, and a standby.
		reports := &apptest.List[monitoring.Event]{}
		open(t, d.url, outbox.Config{Monitor: monitoring.Func(func(_ context.Context, e monitoring.Event) {
			if e.Kind == monitoring.Backlog {
				reports.Add(e)
			}
		})}).relay(publishFunc(func(context.Context, ...publisher.Message) error { <-release; return nil }))
		e := reports.Await(t, 1)[0]
		require.GreaterOrEqual(t, e.Duration, time.Hour)
		require.Equal(t, monitoring.Event{Kind: monitoring.Backlog, Name: "outbox", Count: 2, Delayed: 3, SetAside: 1, Duration: e.Duration}, e)
	}
}

// It is not parallel, since it swaps standard error.
func TestARelayWithNoMonitorWarnsOnStandardError(t *testing.T) {
	d := newDB(t, outbox.Config{})
	stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = stderr.Close() })
	original := os.Stderr
	os.Stderr = stderr
	d = open(t, d.url, outbox.Config{})
	relay, err := outbox.NewRelay(d.box, publishFunc(func(context.Context, ...publisher.Message) error { return publisher.ErrUnroutable }))
	os.Stderr = original
	require.NoError(t, err)
	apptest.Start(t, relay)
	d.commit(msg("a"))
	testkit.Eventually(t, func() bool {
		written, _ := os.ReadFile(stderr.Name())
		return bytes.Contains(written, []byte("set aside 1 of 1"))
	})
}

func TestAWriterWakesTheRelayAndFewWritersNotify(t *testing.T) {
	t.Parallel()
	d := newDB(t, outbox.Config{})
	wake, listening := outbox.Listen(t, d.box)
	testkit.Eventually(t, listening)
	d.commit(msg("a"))
	testkit.Eventually(t, func() bool { return len(wake) > 0 })

	// Each transaction that notifies holds the lock of the 10 ms in which it began.
	listener, err := pgx.Connect(d.ctx, d.url)
	require.NoError(t, err)
	defer listener.Close(d.ctx)
	_, err = listener.Exec(d.ctx, "LISTEN leveret_outbox")
	require.NoError(t, err)
	tx := d.begin()
	var slot int
	require.NoError(t, tx.QueryRow(d.ctx, "SELECT (date_part('epoch', now()) * 100)::bigint % 1000000000").Scan(&slot))
	_, err = listener.Exec(d.ctx, "SELECT pg_advisory_lock(1280725588, $1)", slot)
	require.NoError(t, err)
	require.NoError(t, d.box.Tx(tx).Publish(d.ctx, msg("silent")))
	require.NoError(t, tx.Commit(d.ctx))
	d.exec("NOTIFY leveret_outbox, 'next'")
	heard, err := listener.WaitForNotification(d.ctx)
	require.NoError(t, err)
	require.Equal(t, "next", heard.Payload)
}

func TestWithoutNotifyATransactionCanBePrepared(t *testing.T) {
	t.Parallel()
	d := newDB(t, outbox.Config{NoNotify: true})
	s := d.sink()
	_, err := d.begin(msg("prepared")).Exec(d.ctx, "PREPARE TRANSACTION 'p'")
	require.NoError(t, err)
	d.commit(msg("plain"))
	require.Equal(t, []string{"plain"}, s.ids())
	d.exec("COMMIT PREPARED 'p'")
	require.Equal(t, []string{"plain", "prepared"}, s.ids())
}

func TestItAllWorksThroughPgBouncer(t *testing.T) {
	t.Parallel()
	name := emptyDatabase(t)
	url, err := server.StartBouncer(t.Context(), name)
	require.NoError(t, err)
	for _, mode := range []string{"exec", "simple_protocol"} {
		d := open(t, url+"&default_query_exec_mode="+mode, outbox.Config{Schema: mode, Lease: time.Minute}).migrated()
		s := &sink{d: d}
		s.FailFunc(func(m publisher.Message) error { return map[string]error{"bad": publisher.ErrUnroutable}[m.ID] })
		s.relay = d.relay(s)
		d.relay(s)
		late := d.begin(publisher.Message{Queue: "q", ID: "late", Body: []byte("\x00'\\"), Headers: map[string]any{"h": "'\\"}})
		d.commit(msg("a"), msg("bad"), delayed("reminder", time.Hour), msg("b"))
		require.Equal(t, []string{"a", "b"}, s.ids())
		require.NoError(t, late.Commit(d.ctx))
		require.Equal(t, []string{"a", "b", "late"}, s.ids())
		require.Equal(t, []any{[]byte("\x00'\\"), "'\\"}, []any{s.Messages()[2].Body, s.Messages()[2].Headers["h"]})
		require.ErrorIs(t, d.try(msg("a")), outbox.ErrDuplicate)
		require.True(t, d.cancel("reminder"))
		require.True(t, d.once("billing", "\xff"))
		require.False(t, d.once("billing", "\xff"))
		require.Len(t, d.list(outbox.Filter{IDs: []string{"bad"}, Error: "route"}), 1)
		_, err = d.box.Prune(d.ctx)
		require.NoError(t, err)
		require.NoError(t, s.relay.Health())
		for range 10 {
			require.Zero(t, d.number("SELECT count(*) FROM pg_listening_channels()"), "LISTEN was left on a shared connection")
		}
	}
}

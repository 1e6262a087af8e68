package flow

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/internal/consume/settle"
)

// world is a broker and the later stages, around one machine. It fails the test
// when the machine breaks a rule of either.
type world struct {
	t *testing.T
	m *Machine

	calls    []string
	warnings []string
	window   int
	lastTag  uint64
	onTheWay []*settle.Delivery // Sent by the broker, and not yet seen by the machine.
	open     map[uint64]*settle.Delivery
	status   map[uint64]status

	waiting, running, renewing []*settle.Delivery
}

type status string

const (
	unseen   status = "unseen"
	held     status = "held"
	finished status = "finished"
)

// newWorld has 2 workers, and a window that starts at 4.
func newWorld(t *testing.T, cfg Config) *world {
	w := &world{t: t, open: map[uint64]*settle.Delivery{}, status: map[uint64]status{}}
	cfg.Sizer = NewSizer(2, 4, true)
	cfg.Warn = func(err error) { w.warnings = append(w.warnings, err.Error()) }
	cfg.WasEmpty = func() { w.call("was empty") }
	w.m = New(cfg, w, w)
	require.NoError(t, w.m.Open())
	return w
}

func (w *world) call(format string, args ...any) {
	w.calls = append(w.calls, fmt.Sprintf(format, args...))
}

func (w *world) Ack(tag uint64, multiple bool) error {
	w.call("ack %d", tag)
	require.Contains(w.t, w.open, tag, "acked twice")
	for _, covered := range slices.Collect(maps.Keys(w.open)) {
		if covered == tag || multiple && covered < tag {
			require.Equal(w.t, finished, w.status[covered], "the ack of %d covers %d", tag, covered)
			delete(w.open, covered)
		}
	}
	return nil
}

func (w *world) Nack(tag uint64, multiple, requeue bool) error {
	w.call("nack %d", tag)
	require.True(w.t, requeue && !multiple)
	require.Contains(w.t, w.open, tag, "settled twice")
	require.Equal(w.t, held, w.status[tag])
	require.NotContains(w.t, slices.Concat(w.waiting, w.running, w.renewing), w.open[tag])
	require.NotEqual(w.t, SingleActive, w.m.cfg.Mode, "only closing may give back")
	delete(w.open, tag)
	return nil
}

func (w *world) Subscribe(window int, late func(*settle.Delivery)) (time.Duration, error) {
	w.call("subscribe %d", window)
	require.False(w.t, w.m.cfg.Mode == SingleActive && w.window > 0, "it would hand over")
	require.Positive(w.t, window)
	w.window = window
	w.handOver(late)
	return time.Millisecond, nil
}

func (w *world) Cancel(late func(*settle.Delivery)) error {
	w.call("cancel")
	require.NotEqual(w.t, SingleActive, w.m.cfg.Mode, "it would hand over")
	w.window = 0
	w.handOver(late)
	return nil
}

func (w *world) handOver(late func(*settle.Delivery)) {
	for len(w.onTheWay) > 0 {
		late(w.arrive(0))
	}
}

func (w *world) Sync() error {
	w.call("sync")
	return nil
}

func (w *world) Barrier(late func(*settle.Delivery)) error {
	w.call("barrier")
	if w.m.cfg.Mode != SingleActive {
		w.send(0, 10, 1)
		late(w.arrive(len(w.onTheWay) - 1))
	}
	return nil
}

func (w *world) Begin(d *settle.Delivery) {
	w.call("begin %d", d.Tag)
	w.waiting = append(w.waiting, d)
}

func (w *world) Recall(bool) {
	for len(w.waiting) > 0 {
		take(&w.waiting, 0).Return()
	}
}

func (w *world) Renew(d *settle.Delivery) {
	w.call("renew %d", d.Tag)
	w.renewing = append(w.renewing, d)
}

func (w *world) Drop(*settle.Delivery) {}

func (w *world) Load() (int, bool) { return len(w.waiting), len(w.waiting) == 0 && len(w.running) < 2 }

func take(list *[]*settle.Delivery, i int) *settle.Delivery {
	d := (*list)[i]
	*list = slices.Delete(*list, i, i+1)
	return d
}

// send puts a delivery on its way.
func (w *world) send(returns, size, messages int) {
	w.lastTag++
	d := &settle.Delivery{Tag: w.lastTag, Size: size, Messages: messages, Returns: returns, Redelivered: returns > 0}
	w.onTheWay, w.open[d.Tag], w.status[d.Tag] = append(w.onTheWay, d), d, unseen
}

func (w *world) arrive(i int) *settle.Delivery {
	d := take(&w.onTheWay, i)
	w.status[d.Tag] = held
	return d
}

// deliver brings one message for each count of returns.
func (w *world) deliver(returns ...int) {
	for _, n := range returns {
		w.send(n, 10, 1)
		w.must(w.m.Delivered(w.arrive(len(w.onTheWay) - 1)))
	}
}

func (w *world) start() { w.running = append(w.running, take(&w.waiting, 0)) }

func (w *world) finish(list *[]*settle.Delivery, i int) {
	d := take(list, i)
	w.status[d.Tag] = finished
	d.Ack()
}

// succeed ends the oldest run, starting one if need be, and lets the machine settle it.
func (w *world) succeed() {
	if len(w.running) == 0 {
		w.start()
	}
	w.finish(&w.running, 0)
	w.must(w.m.Settle(true))
}

func (w *world) tick(n int) {
	for range n {
		w.must(w.m.Tick())
	}
}

// speedUp makes the sizer want a window of 48.
func (w *world) speedUp() { w.m.sizer.Handled(4, time.Microsecond) }

// grow gives the machine an empty window of 48.
func (w *world) grow() {
	w.speedUp()
	w.deliver(0, 0, 0, 0)
	for range 4 {
		w.succeed()
	}
}

func (w *world) must(err error) { require.NoError(w.t, err) }

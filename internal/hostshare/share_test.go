package hostshare

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const timeout = 10 * time.Second

// world is a worker and its queue, on a clock of their own.
type world struct {
	share   *Share
	free    int
	now     time.Duration
	ready   []uint64
	pending []happening

	// latency says how long a host takes. One that takes the timeout fails.
	latency func(host uint64, now time.Duration) time.Duration

	answered, asides, warnings, hogs int
	lastAnswer                       time.Duration
}

type happening struct {
	at time.Duration
	do func()
}

func (w *world) clock() time.Time { return time.Unix(1e9, 0).Add(w.now) }

func (w *world) after(d time.Duration, do func()) {
	i, _ := slices.BinarySearchFunc(w.pending, w.now+d+1, func(h happening, at time.Duration) int { return cmp.Compare(h.at, at) })
	w.pending = slices.Insert(w.pending, i, happening{w.now + d, do})
}

func (w *world) start(host uint64) {
	turn, refusal := w.share.Begin(host, timeout, w.clock())
	if refusal.Wait > 0 {
		if w.asides++; refusal.Silence > 0 {
			w.warnings++
		}
		w.after(refusal.Wait, func() { w.ready = append(w.ready, host) })
		return
	}
	if w.free--; turn.Hogs {
		w.hogs++
	}
	took := w.latency(host, w.now)
	w.after(took, func() {
		outcome := Failed
		if w.free++; took < timeout {
			outcome, w.lastAnswer = Answered, w.now
			w.answered++
		}
		w.share.End(turn, outcome, w.clock())
	})
}

// simulate runs tasks, each of which is its host's number, until the given time.
func simulate(slots int, tasks []uint64, until time.Duration, latency func(uint64, time.Duration) time.Duration) *world {
	w := &world{share: New(slots), free: slots, ready: slices.Clone(tasks), latency: latency}
	for {
		for ; w.free > 0 && len(w.ready) > 0; w.ready = w.ready[1:] {
			w.start(w.ready[0])
		}
		if len(w.pending) == 0 || w.pending[0].at > until {
			return w
		}
		next := w.pending[0]
		w.now, w.pending = next.at, w.pending[1:]
		next.do()
	}
}

// onlyZeroAnswers makes host 0 take d, and all others dead.
func onlyZeroAnswers(d time.Duration) func(uint64, time.Duration) time.Duration {
	return func(host uint64, _ time.Duration) time.Duration {
		if host == 0 {
			return d
		}
		return timeout
	}
}

func TestHealthyHostsKeepTheirRateBesideADeadOne(t *testing.T) {
	for _, latency := range []time.Duration{time.Millisecond, 20 * time.Millisecond, 500 * time.Millisecond} {
		alone := simulate(32, make([]uint64, 9000), time.Hour, onlyZeroAnswers(latency))
		beside := simulate(32, slices.Repeat([]uint64{1, 0, 0, 0, 0, 0, 0, 0, 0, 0}, 1000), 2*alone.lastAnswer, onlyZeroAnswers(latency))
		require.Equal(t, []int{9000, 0}, []int{beside.answered, alone.asides})
		require.Greater(t, float64(alone.lastAnswer)/float64(beside.lastAnswer), 0.85, latency)
	}
}

func TestManyDeadHostsShareAFewSlots(t *testing.T) {
	tasks := make([]uint64, 30_000)
	for i := 0; i < len(tasks); i += 10 {
		tasks[i] = 1 + uint64(i/10%20)
	}
	w := simulate(32, tasks, 3*time.Minute, onlyZeroAnswers(100*time.Millisecond))
	require.Equal(t, 27_000, w.answered)
	require.Less(t, w.lastAnswer, 27_000*100*time.Millisecond/32*100/80+2*timeout)
}

func TestATaskBehindADeadHostWaitsOneTimeout(t *testing.T) {
	for _, slots := range []int{1, 2, 5, 32} {
		for _, ahead := range []int{20, 2000} {
			w := simulate(slots, append(slices.Repeat([]uint64{1}, ahead), 0), 2*timeout, onlyZeroAnswers(time.Millisecond))
			require.Equal(t, 1, w.answered)
			require.LessOrEqual(t, w.lastAnswer, timeout+time.Millisecond)
			require.LessOrEqual(t, w.warnings, 1)
		}
	}
}

func TestWaitingTasksMakeLittleWorkAndRunWhenTheHostIsBack(t *testing.T) {
	const outage = 10 * time.Minute
	w := simulate(5, slices.Repeat([]uint64{1}, 2000), time.Hour, func(_ uint64, now time.Duration) time.Duration {
		if now < outage {
			return timeout
		}
		return time.Millisecond
	})
	require.Less(t, w.asides, 2000+40*int(outage.Seconds()))
	require.Greater(t, w.answered, 1800)
	require.Empty(t, w.pending)
	require.Less(t, w.lastAnswer, outage+3*time.Minute)
	require.Equal(t, 1, w.warnings)
}

func TestTheTasksOfAHostThatStaysDeadAllGetTheirTurn(t *testing.T) {
	for _, slots := range []int{1, 5} {
		w := simulate(slots, slices.Repeat([]uint64{1}, 20), 20*4*timeout, onlyZeroAnswers(0))
		require.Empty(t, w.pending)
	}
}

func TestASlowHostThatAnswersKeepsItsSlots(t *testing.T) {
	const slow = 5 * time.Second
	alone := simulate(32, make([]uint64, 320), time.Hour, onlyZeroAnswers(slow))
	require.Equal(t, []any{0, 10 * slow}, []any{alone.asides, alone.lastAnswer})

	beside := simulate(32, slices.Repeat([]uint64{0, 1}, 320), time.Hour, func(host uint64, _ time.Duration) time.Duration {
		return []time.Duration{slow, time.Millisecond}[host]
	})
	require.Equal(t, []int{0, 1}, []int{alone.hogs, beside.hogs}, "it is named once, if another host waits")
	require.Equal(t, 640, beside.answered)
	require.LessOrEqual(t, beside.lastAnswer, 12*slow)
}

func TestOneHangingRequestDoesNotCondemnABusyHost(t *testing.T) {
	requests := 0
	w := simulate(5, make([]uint64, 1000), time.Hour, func(uint64, time.Duration) time.Duration {
		if requests++; requests%100 == 1 {
			return timeout
		}
		return 100 * time.Millisecond
	})
	require.Equal(t, []int{990, 0}, []int{w.answered, w.asides})
}

func TestMemoryIsBounded(t *testing.T) {
	s, now := New(5), time.Now()
	for key := range uint64(5 * maxHosts) {
		turn, _ := s.Begin(key, timeout, now)
		s.End(turn, Failed, now.Add(timeout))
	}
	require.LessOrEqual(t, len(s.hosts), maxHosts+5)
}

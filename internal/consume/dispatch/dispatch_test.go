package dispatch_test

import (
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/internal/consume/dispatch"
)

type job = dispatch.Job[int]

// bench is a dispatcher on synctest's clock, whose runs take a second each.
type bench struct {
	*dispatch.Dispatcher[int]
	began time.Time

	mu        sync.Mutex
	outcome   func(*job) dispatch.Outcome
	runs      []run
	now, most int
}

type run struct {
	at     time.Duration
	values []int
}

func newBench(t *testing.T, cfg dispatch.Config) *bench {
	cfg.BatchSize = max(cfg.BatchSize, 1)
	b := &bench{began: time.Now(), outcome: func(*job) dispatch.Outcome { return dispatch.Succeeded }}
	b.Dispatcher = dispatch.New(cfg, func() dispatch.Worker[int] { return worker{b} })
	t.Cleanup(func() {
		b.Recall()
		b.Close()
	})
	return b
}

type worker struct{ *bench }

func (worker) Close() {}

func (w worker) Run(jobs []*job, _ time.Duration) dispatch.Outcome {
	r := run{at: time.Since(w.began)}
	for _, j := range jobs {
		r.values = append(r.values, j.Value)
	}
	w.mu.Lock()
	w.runs, w.now, w.most = append(w.runs, r), w.now+1, max(w.most, w.now+1)
	outcome := w.outcome
	w.mu.Unlock()
	time.Sleep(time.Second)
	w.mu.Lock()
	w.now--
	w.mu.Unlock()
	defer func() {
		for _, j := range jobs {
			w.Release(j)
		}
	}()
	return outcome(jobs[0])
}

func (b *bench) answer(outcome dispatch.Outcome) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.outcome = func(*job) dispatch.Outcome { return outcome }
}

// after lets d pass, and returns the runs that began meanwhile and the most at once.
func (b *bench) after(d time.Duration) (runs []run, most int) {
	time.Sleep(d)
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	runs, most, b.runs, b.most = b.runs, b.most, nil, 0
	slices.SortStableFunc(runs, func(x, y run) int { return int(x.at-y.at) + x.values[0] - y.values[0] })
	return runs, most
}

func numbered(n int) (jobs []*job) {
	for i := range n {
		jobs = append(jobs, &job{Value: i})
	}
	return jobs
}

func TestWhichJobStartsWhen(t *testing.T) {
	const s = time.Second
	for name, tt := range map[string]struct {
		cfg  dispatch.Config
		jobs []*job
		want []run
	}{
		"workers":    {dispatch.Config{Workers: 2}, numbered(3), []run{{0, []int{0}}, {0, []int{1}}, {s, []int{2}}}},
		"a rate":     {dispatch.Config{Workers: 4, Rate: 4}, numbered(3), []run{{0, []int{0}}, {s / 4, []int{1}}, {s / 2, []int{2}}}},
		"a limit":    {dispatch.Config{Workers: 4, Shared: new(dispatch.Limit)}, numbered(2), []run{{0, []int{0}}, {s, []int{1}}}},
		"keys":       {dispatch.Config{Workers: 4}, []*job{{Value: 0, Key: "a"}, {Value: 1, Key: "a"}, {Value: 2, Key: "b"}}, []run{{0, []int{0}}, {0, []int{2}}, {s, []int{1}}}},
		"exclusive":  {dispatch.Config{Workers: 4}, []*job{{Value: 0}, {Value: 1, Exclusive: true}, {Value: 2}}, []run{{0, []int{0}}, {s, []int{1}}, {2 * s, []int{2}}}},
		"batches":    {dispatch.Config{Workers: 4, BatchSize: 2, BatchWait: 5 * s}, numbered(3), []run{{0, []int{0, 1}}, {5 * s, []int{2}}}},
		"urgent":     {dispatch.Config{Workers: 4, BatchSize: 9, BatchWait: 5 * s}, []*job{{Value: 0}, {Value: 1, Urgent: true}}, []run{{0, []int{0, 1}}}},
		"unbatched":  {dispatch.Config{Workers: 4, BatchSize: 9, BatchWait: 5 * s}, []*job{{Value: 0}, {Value: 1, Unbatched: true}, {Value: 2}}, []run{{0, []int{0}}, {0, []int{1}}, {5 * s, []int{2}}}},
		"batch keys": {dispatch.Config{Workers: 1, BatchSize: 2, BatchWait: s / 2}, []*job{{Value: 0, Key: "a"}, {Value: 1, Key: "a"}, {Value: 2, Key: "b"}}, []run{{0, []int{0, 2}}, {s, []int{1}}}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if tt.cfg.Shared != nil { // Its channel has to be made on synctest's clock.
					tt.cfg.Shared = dispatch.NewLimit(1, 0)
				}
				b := newBench(t, tt.cfg)
				b.Add(tt.jobs...)
				runs, _ := b.after(time.Minute)
				require.Equal(t, tt.want, runs)
			})
		})
	}
}

func TestAWaitForTheOwnRateTakesNoSharedSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := dispatch.NewLimit(2, 0)
		slow, fast := newBench(t, dispatch.Config{Workers: 4, Rate: 0.1, Shared: shared}), newBench(t, dispatch.Config{Workers: 4, Shared: shared})
		slow.Add(numbered(100)...)
		fast.Add(numbered(1000)...)
		runs, _ := fast.after(100 * time.Second)
		require.GreaterOrEqual(t, len(runs), 188, "all of 200 that the other leaves")
		runs, _ = slow.after(0)
		require.GreaterOrEqual(t, len(runs), 9)
		for i := range runs[1:] {
			require.GreaterOrEqual(t, runs[i+1].at-runs[i].at, 10*time.Second-time.Microsecond)
		}
	})
}

// Timers fire late, which synctest's never do. Starts that could go together are what makes up for that.
func TestAHighRateStartsTwoMillisecondsWorthTogetherAndNoMore(t *testing.T) {
	for _, shared := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			cfg := dispatch.Config{Workers: 100, Rate: 5000}
			if shared {
				cfg.Shared = dispatch.NewLimit(100, 0)
			}
			b := newBench(t, cfg)
			b.Add(numbered(100)...)
			runs, _ := b.after(0)
			require.Len(t, runs, 11)
			runs, _ = b.after(10*time.Millisecond + 50*time.Microsecond)
			require.Len(t, runs, 50)
		})
	}
}

func TestASleepingKeyHoldsBackOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, dispatch.Config{Workers: 2})
		b.Add(&job{Value: 0, Key: "a", NotBefore: time.Now().Add(time.Hour)}, &job{Value: 1, Key: "a"}, &job{Value: 2, Key: "b"})
		runs, _ := b.after(time.Minute)
		require.Equal(t, []run{{0, []int{2}}}, runs)
		require.Equal(t, dispatch.Crowd{Key: "a", Jobs: 2, Asleep: true}, b.Crowd())
		runs, _ = b.after(time.Hour)
		require.Equal(t, []run{{time.Hour, []int{0}}, {time.Hour + time.Second, []int{1}}}, runs)
	})
}

func TestARecallTakesAllThatHasNotStartedAndLeavesARunningKeyTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, dispatch.Config{Workers: 4, Shared: dispatch.NewLimit(1, 0)})
		jobs := []*job{{Value: 0, Key: "a"}, {Value: 1, Key: "a"}, {Value: 2}, {Value: 3, Key: "b"}, {Value: 4, Key: "c", NotBefore: time.Now().Add(time.Hour)}}
		b.Add(jobs...)
		b.after(0)
		require.ElementsMatch(t, jobs[1:], b.Recall())
		require.False(t, b.Again(jobs[0]), "later jobs of its key have gone back")
		b.Add(&job{Value: 5, Key: "a"}, &job{Value: 6, Key: "c"})
		runs, _ := b.after(2 * time.Hour)
		require.Equal(t, []run{{time.Second, []int{6}}, {2 * time.Second, []int{5}}}, runs)
	})
}

func TestAWorkerThatAHandlerEndsIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, dispatch.Config{Workers: 1, Shared: dispatch.NewLimit(1, 0)})
		b.outcome = func(*job) dispatch.Outcome { runtime.Goexit(); return 0 }
		b.Add(numbered(3)...)
		runs, _ := b.after(time.Minute)
		require.Len(t, runs, 3)
	})
}

func TestTheBreakerOpensWithinItsFailuresAfterAnyHistory(t *testing.T) {
	b := &dispatch.Breaker{Failures: 3, Wait: time.Minute, Changed: func(bool) {}}
	for _, successes := range []int{0, 1_000_000} {
		for range successes {
			b.Note(dispatch.Succeeded, false)
		}
		for _, outcome := range []dispatch.Outcome{dispatch.Failed, dispatch.Failed, dispatch.Succeeded, dispatch.Failed, dispatch.Neutral, dispatch.Failed, dispatch.Failed} {
			require.False(t, b.IsOpen())
			b.Note(outcome, false)
		}
		require.True(t, b.IsOpen())
	}
}

func TestAnOpenBreakerRunsOneProbeAndFullConcurrencyOutlastsAThousandFlaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		changes := 0
		b := newBench(t, dispatch.Config{Workers: 64, Breaker: &dispatch.Breaker{Failures: 5, Wait: 30 * time.Second, Changed: func(bool) { changes++ }}})
		for range 1000 {
			b.answer(dispatch.Failed)
			b.Add(numbered(140)...)
			runs, _ := b.after(10 * time.Second)
			require.Less(t, len(runs), 64+5, "those that were running, and none once it is open")

			runs, most := b.after(62 * time.Second)
			require.Equal(t, []int{2, 1}, []int{len(runs), most})

			b.answer(dispatch.Succeeded)
			_, most = b.after(time.Minute)
			require.Equal(t, 64, most)
		}
		require.Equal(t, 2000, changes)
	})
}

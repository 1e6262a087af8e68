package flow

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTransitions(t *testing.T) {
	var (
		none      = func(*world) {}
		stop      = func(w *world) { w.must(w.m.Stop()) }
		pause     = func(w *world) { w.must(w.m.Pause()) }
		resume    = func(w *world) { w.must(w.m.Resume()) }
		succeed   = (*world).succeed
		deliver   = func(returns ...int) func(*world) { return func(w *world) { w.deliver(returns...) } }
		oneOfTwo  = func(w *world) { w.deliver(0, 0); w.start() }
		resizing  = func(w *world) { w.speedUp(); w.deliver(0) }
		isolating = func(w *world) { w.send(6, 1, 1); w.send(6, 1, 1); w.must(w.m.Delivered(w.arrive(0))) }
		hoard     = func(returns int) func(*world) {
			return func(w *world) { w.grow(); w.deliver(slices.Repeat([]int{returns}, 14)...); w.start() }
		}
		shedding = func(w *world) { hoard(2)(w); w.tick(3) }
		stored   = func(w *world) {
			for len(w.renewing) > 0 {
				w.finish(&w.renewing, 0)
			}
			w.must(w.m.Settle(true))
		}
		series = func(verb string, from, to int) (calls string) {
			for tag := from; tag <= to; tag++ {
				calls += fmt.Sprintf("%s %d, ", verb, tag)
			}
			return calls
		}
	)
	for name, tt := range map[string]struct {
		cfg         Config
		before, act func(*world)
		from, to    State
		calls       string
	}{
		"a delivery begins":                   {Config{}, none, deliver(0), Flowing, Flowing, "begin 1"},
		"a result is acked":                   {Config{}, deliver(0), succeed, Flowing, Flowing, "ack 1"},
		"a backlog is probed, then widened":   {Config{Backlog: true}, none, deliver(0), Flowing, Flowing, "begin 1, subscribe 4"},
		"a change waits for a full window":    {Config{}, none, resizing, Flowing, Resizing, "begin 1"},
		"a full window is changed":            {Config{}, resizing, deliver(0, 0, 0), Resizing, Flowing, "begin 2, begin 3, begin 4, subscribe 48"},
		"a change is no longer wanted":        {Config{}, resizing, func(w *world) { w.m.sizer.Reset(); w.tick(1) }, Resizing, Flowing, ""},
		"a hoard is given back":               {Config{}, hoard(0), func(w *world) { w.tick(3) }, Flowing, Flowing, "cancel, " + series("nack", 6, 18) + "subscribe 4"},
		"a hoard that moves is kept":          {Config{}, hoard(0), func(w *world) { w.tick(1); w.m.sizer.Handled(20, 0); w.tick(1) }, Flowing, Flowing, ""},
		"shedding waits for fresh copies":     {Config{}, hoard(2), func(w *world) { w.tick(3) }, Flowing, Shedding, "cancel, " + series("renew", 6, 18)},
		"shedding ends when they are stored":  {Config{}, shedding, stored, Shedding, Flowing, series("ack", 6, 18) + "subscribe 4"},
		"large bodies shed before it is full": {Config{}, (*world).grow, func(w *world) { w.send(0, 1<<30, 1); w.must(w.m.Delivered(w.arrive(0))) }, Flowing, Flowing, "begin 5, cancel, nack 5, subscribe 2"},
		"slow messages in packs free the window": {Config{Backlog: true}, func(w *world) {
			for range 3 {
				w.send(0, 10, 100)
				w.must(w.m.Delivered(w.arrive(0)))
			}
			w.waiting = nil
		}, func(w *world) { w.tick(1) }, Flowing, Flowing, "subscribe 2"},

		"a suspect narrows a wide window":  {Config{}, none, func(w *world) { w.send(3, 1, 1); w.send(3, 1, 1); w.must(w.m.Delivered(w.arrive(0))) }, Flowing, Flowing, "cancel, nack 2, sync, begin 1, subscribe 1"},
		"a suspect that passes widens it":  {Config{Backlog: true}, deliver(3), succeed, Flowing, Flowing, "subscribe 2, ack 1"},
		"so does one that hangs":           {Config{Backlog: true}, deliver(3), func(w *world) { w.tick(2) }, Flowing, Flowing, "subscribe 2"},
		"but not a grave one":              {Config{Backlog: true}, deliver(6), func(w *world) { w.tick(9); w.succeed() }, Flowing, Flowing, "ack 1"},
		"a fresh message ends the caution": {Config{Backlog: true}, func(w *world) { w.deliver(6); w.succeed() }, deliver(0), Flowing, Flowing, "begin 2, subscribe 4"},
		"a grave suspect is isolated":      {Config{}, none, isolating, Flowing, Isolating, "cancel, renew 2"},
		"it runs once the others are back": {Config{}, isolating, stored, Isolating, Isolating, "ack 2, sync, begin 1"},
		"and more come once it is settled": {Config{}, func(w *world) { isolating(w); stored(w) }, succeed, Isolating, Flowing, "ack 1, subscribe 1"},

		"one worker takes returned messages singly": {Config{Backlog: true, InOrder: true}, deliver(1), func(w *world) { w.succeed(); w.deliver(1) }, Flowing, Flowing, "ack 1, begin 2"},
		"until a fresh one comes":                   {Config{Backlog: true, InOrder: true}, func(w *world) { w.deliver(1); w.succeed() }, deliver(0), Flowing, Flowing, "begin 2, subscribe 4"},

		"a pause gives back what waits":   {Config{}, oneOfTwo, pause, Flowing, Paused, "cancel, nack 2"},
		"running work settles in a pause": {Config{}, func(w *world) { oneOfTwo(w); pause(w) }, succeed, Paused, Paused, "ack 1"},
		"a pause ends":                    {Config{Paused: true}, none, resume, Paused, Flowing, "subscribe 1"},
		"a pause while resizing":          {Config{}, resizing, pause, Resizing, Paused, "cancel, nack 1"},
		"a pause while shedding":          {Config{}, shedding, pause, Shedding, Paused, ""},
		"a pause while isolating":         {Config{}, isolating, pause, Isolating, Paused, "renew 1"},

		"an idle stop":                        {Config{}, none, stop, Flowing, Closed, "cancel"},
		"a stop gives back what waits":        {Config{}, oneOfTwo, stop, Flowing, Draining, "cancel, nack 2"},
		"it ends with the running work":       {Config{}, func(w *world) { oneOfTwo(w); stop(w) }, succeed, Draining, Closed, "ack 1"},
		"it makes no suspect":                 {Config{}, deliver(1, 2), stop, Flowing, Draining, "cancel, nack 1, renew 2"},
		"it nacks what could not be renewed":  {Config{}, func(w *world) { w.deliver(2); stop(w) }, func(w *world) { take(&w.renewing, 0).Return(); stored(w) }, Draining, Closed, "nack 1"},
		"it keeps one worker's order":         {Config{InOrder: true}, deliver(2, 2), stop, Flowing, Closed, "cancel, nack 1, nack 2"},
		"a long burst is seen to the queue":   {Config{}, func(w *world) { w.grow(); w.deliver(make([]int, 30)...) }, stop, Flowing, Closed, "cancel, " + series("nack", 5, 34) + "barrier, nack 35"},
		"one worker closes on a long burst":   {Config{InOrder: true}, func(w *world) { w.grow(); w.deliver(make([]int, 30)...); w.start() }, func(w *world) { w.tick(3); w.succeed() }, Flowing, Closed, "cancel, ack 5"},
		"a stop while resizing":               {Config{}, resizing, stop, Resizing, Closed, "cancel, nack 1"},
		"a stop while shedding":               {Config{}, shedding, stop, Shedding, Draining, ""},
		"a stop while isolating":              {Config{}, isolating, stop, Isolating, Draining, "renew 1"},
		"a stop while paused":                 {Config{Paused: true}, none, stop, Paused, Closed, ""},
		"a resume does not interrupt a drain": {Config{}, func(w *world) { oneOfTwo(w); stop(w) }, resume, Draining, Draining, ""},

		"single-active: the window is fixed":       {Config{Mode: SingleActive, Backlog: true}, (*world).speedUp, deliver(9, 9, 9, 9), Flowing, Flowing, "begin 1, begin 2, begin 3, begin 4"},
		"single-active: a stop holds all":          {Config{Mode: SingleActive}, oneOfTwo, func(w *world) { stop(w); w.deliver(0) }, Flowing, Draining, ""},
		"single-active: finish, ack, close":        {Config{Mode: SingleActive}, func(w *world) { oneOfTwo(w); stop(w) }, succeed, Draining, Closed, "ack 1"},
		"single-active: a pause closes":            {Config{Mode: SingleActive}, deliver(0), pause, Flowing, Closed, ""},
		"single-active: a resume opens it in full": {Config{Mode: SingleActive, Paused: true}, none, resume, Paused, Flowing, "subscribe 4"},

		"auto-delete: a pause stays subscribed":           {Config{Mode: Adopted, AutoDelete: true}, oneOfTwo, func(w *world) { pause(w); w.deliver(0); w.succeed() }, Flowing, Paused, "ack 1"},
		"auto-delete: it outlasts the consumer timeout":   {Config{Mode: Adopted, AutoDelete: true}, func(w *world) { oneOfTwo(w); pause(w) }, func(w *world) { w.tick(30) }, Paused, Paused, "nack 2"},
		"auto-delete: a resume fetches it again":          {Config{Mode: Adopted, AutoDelete: true}, func(w *world) { oneOfTwo(w); pause(w) }, resume, Paused, Flowing, "nack 2"},
		"adopted, in order: no cancel for a mild suspect": {Config{Mode: Adopted, InOrder: true}, none, deliver(3), Flowing, Resizing, "begin 1"},
		"adopted, in order: a failed renewal is kept":     {Config{Mode: Adopted, InOrder: true, Backlog: true}, func(w *world) { w.deliver(6); stop(w) }, func(w *world) { take(&w.renewing, 0).Return(); stored(w) }, Draining, Closed, ""},
		"adopted: speed changes nothing":                  {Config{Mode: Adopted}, (*world).speedUp, deliver(0, 0, 0, 0), Flowing, Flowing, "begin 1, begin 2, begin 3, begin 4"},
		"adopted: no cancel beside a handler":             {Config{Mode: Adopted}, oneOfTwo, stop, Flowing, Draining, ""},
		"adopted: the cancel follows it":                  {Config{Mode: Adopted}, func(w *world) { oneOfTwo(w); stop(w) }, succeed, Draining, Closed, "cancel, ack 1, nack 2"},
		"adopted, in order: closing gives back":           {Config{Mode: Adopted, InOrder: true}, func(w *world) { oneOfTwo(w); stop(w) }, succeed, Draining, Closed, "ack 1"},
		"adopted, in order: the last ack gets none":       {Config{Mode: Adopted, InOrder: true, Backlog: true}, func(w *world) { w.deliver(1); w.start(); stop(w) }, succeed, Draining, Closed, "cancel, ack 1"},
		"adopted, in order: no resize beside a run":       {Config{Mode: Adopted, InOrder: true, Backlog: true}, none, deliver(0), Flowing, Resizing, "begin 1"},
		"adopted, in order: the resize follows that":      {Config{Mode: Adopted, InOrder: true, Backlog: true}, deliver(0), succeed, Resizing, Flowing, "subscribe 4, ack 1"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, tt.cfg)
			tt.before(w)
			require.Equal(t, tt.from, w.m.State(), "before")
			w.calls = nil
			tt.act(w)
			require.Equal(t, strings.TrimSuffix(tt.calls, ", "), strings.Join(w.calls, ", "))
			require.Equal(t, tt.to, w.m.State())
		})
	}
}

func TestTicksAreCountedWhileASuspectIsIsolated(t *testing.T) {
	w := newWorld(t, Config{})
	w.deliver(6)
	w.tick(5)
	narrowed, quietFor := w.m.Suspects()
	require.Equal(t, []any{Isolating, true, 5}, []any{w.m.State(), narrowed, quietFor})
}

func TestBulkIsToldAsItDoublesUnlessTheWindowFollowsIt(t *testing.T) {
	for mode, want := range map[Mode]int{Shared: 0, Adopted: 2, SingleActive: 2} {
		w := newWorld(t, Config{Mode: mode})
		for range 10 { // Of the first 2, none waits.
			w.send(0, 40<<20, 1)
			w.must(w.m.Delivered(w.arrive(0)))
		}
		require.Len(t, w.warnings, want, mode)
	}
}

// The world checks each ack and nack as it comes.
func TestEachDeliveryIsSettledOnceInAnyOrderOfEvents(t *testing.T) {
	reached := map[State]bool{}
	for seed := range uint64(400) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			w := newWorld(t, Config{Mode: Mode(seed % 3), InOrder: random.IntN(3) == 0, Backlog: random.IntN(2) == 0, AutoDelete: seed%12 == 1})
			for step := 0; step < 300 && w.m.State() != Closed; step++ {
				w.randomStep(random)
				reached[w.m.State()] = true
			}
			w.must(w.m.Stop())
			for len(w.running)+len(w.renewing) > 0 {
				require.Equal(t, Draining, w.m.State(), "it waits for its work")
				switch {
				case len(w.running) > 0:
					w.finish(&w.running, 0)
				case random.IntN(2) == 0:
					w.finish(&w.renewing, 0)
				default:
					take(&w.renewing, 0).Return()
				}
				w.must(w.m.Settle(true))
			}
			w.must(w.m.Settle(true))
			for len(w.renewing) > 0 {
				w.finish(&w.renewing, 0)
				w.must(w.m.Settle(true))
			}
			require.Equal(t, Closed, w.m.State())
			require.Empty(t, w.waiting)
			for tag := range w.open {
				require.NotEqual(t, finished, w.status[tag], "%d was never acked", tag)
				require.True(t, w.m.cfg.Mode != Shared || w.m.closing, "%d was never given back", tag)
			}
		})
	}
	require.Len(t, reached, 7, "the walk reaches every state")
}

func (w *world) randomStep(random *rand.Rand) {
	switch n := random.IntN(200); {
	case n < 50 && len(w.onTheWay) < w.window && !w.m.Full():
		size := 10
		if n == 0 {
			size = 100 << 20
		}
		w.send([]int{0, 0, 0, 0, 0, 0, 0, 1, 2, 3, 6, 10}[random.IntN(12)], size, 1+99*(random.IntN(20)/19))
	case n < 100 && len(w.onTheWay) > 0: // One may overtake another, which leaves a gap in the tags.
		w.must(w.m.Delivered(w.arrive(random.IntN(min(len(w.onTheWay), 2)))))
	case n < 120 && len(w.waiting) > 0:
		w.start()
	case n < 140 && len(w.running) > 0:
		w.finish(&w.running, random.IntN(len(w.running)))
	case n < 143 && len(w.running) > 0:
		take(&w.running, 0).Return()
	case n < 150 && len(w.renewing) > 0:
		w.finish(&w.renewing, random.IntN(len(w.renewing)))
	case n < 152 && len(w.renewing) > 0:
		take(&w.renewing, 0).Return()
	case n < 180:
		w.must(w.m.Settle(n%2 == 0))
	case n < 188:
		w.tick(1)
	case n < 194:
		w.m.sizer.Handled(50, time.Duration(n%2)*time.Second)
	case n == 194 && random.IntN(3) == 0:
		w.must(w.m.Pause())
	default:
		w.must(w.m.Resume())
	}
}

func TestOnlyALongWaitForADeliveryShowsAnEmptyQueue(t *testing.T) {
	for name, c := range map[string]struct {
		mode   Mode
		wait   time.Duration
		paused bool
		want   bool
	}{
		"a long wait": {Shared, time.Minute, false, true},
		"a short one": {Shared, time.Second, false, false},
		"a pause":     {Shared, time.Minute, true, false},
		"a standby's": {SingleActive, time.Minute, false, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, Config{Mode: c.mode})
			w.tick(1)
			time.Sleep(c.wait)
			if c.paused {
				w.must(w.m.Pause())
				w.must(w.m.Resume())
			}
			w.send(0, 10, 1)
			w.must(w.m.Delivered(w.arrive(0)))
			require.Equal(t, c.want, slices.Contains(w.calls, "was empty"), name)
		})
	}
}

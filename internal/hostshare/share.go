// Package hostshare shares a task worker's slots between the hosts that it calls,
// so that one which never answers cannot hold them all.
//
// A host may use every slot, except in two states:
//
//   - It is overtaken: slots are scarce, and other hosts have answered while it
//     has been silent for much longer than is usual for it. This is known long
//     before any timeout.
//   - It is failing: a request to it failed slowly, and it answered no other meanwhile.
//
// Then it keeps a few slots, and its other tasks are told when to come back. One
// answer ends either state.
package hostshare

import (
	"maps"
	"math/bits"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/leveret-mq/leveret/internal/broker/ladder"
)

const (
	slowFailure = 900 * time.Millisecond // It is just under the shortest timeout.
	minPatience = 250 * time.Millisecond // A host that has answered before may be silent for this long.
	scarceFor   = 2 * time.Second        // Slots count as scarce for this long after they last were.
	overdue     = time.Minute            // A failing host that has had no turn for this long goes first.
	hogEvery    = 10 * time.Minute       // How often a slow host that has the slots is reported.

	minWait   = 2 * ladder.Step
	usualWait = 16 * time.Second // It bounds the wait while few tasks wait.
	maxWait   = 1024 * time.Second

	// One host's tasks come back this far apart on average, which bounds the work
	// that they make for the broker. The gap grows during the first minute.
	minGap, maxGap = 5 * time.Millisecond, 50 * time.Millisecond

	maxHosts = 10_000
)

// Share is the state of all hosts. It is safe for concurrent use.
type Share struct {
	slots int

	mu         sync.Mutex
	hosts      map[uint64]*host
	running    int
	trials     int       // Running requests that began while their host was failing.
	answeredAt time.Time // By any host.
	scarceAt   time.Time
	restUntil  time.Time // With one slot, no trial begins before this.

	last                 *host // That of the latest turn.
	changedAt, toldOfHog time.Time
}

type host struct {
	running               int
	failing, reported     bool
	usual                 time.Duration // The slowest of its recent answers, or 0 before the first.
	silentSince           time.Time     // Since then it has owed an answer and given none.
	startedAt, answeredAt time.Time
	bookedUntil           time.Time // By then the tasks that stepped aside have all had a time to return.
}

// New returns the share of a worker that runs so many tasks at once.
func New(slots int) *Share { return &Share{slots: slots, hosts: map[uint64]*host{}} }

// Turn is leave to make one request. [Share.End] must follow.
type Turn struct {
	host  *host
	began time.Time
	trial bool

	// Hogs is set now and then, when the host is slow, has nearly every slot, and is not the only one.
	Hogs bool
}

// Refusal tells a task to step aside.
type Refusal struct {
	Wait time.Duration

	// Silence is how long the host has not answered. It is set once in an outage,
	// when that is worth a warning.
	Silence time.Duration
}

// Begin gives a turn for the host with that key, unless the refusal's Wait is
// positive. timeout is the request's.
func (s *Share) Begin(key uint64, timeout time.Duration, now time.Time) (Turn, Refusal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.host(key, now)
	if !s.admits(h, now) {
		return Turn{}, h.refuse(timeout, now)
	}
	if h.failing {
		s.trials++
	} else if h.running == 0 {
		h.silentSince = now
	}
	s.running++
	h.running++
	h.startedAt = now
	return Turn{h, now, h.failing, s.hogs(h, now)}, Refusal{}
}

func (s *Share) hogs(h *host, now time.Time) bool {
	if s.last != h && s.last != nil {
		s.changedAt = now
	}
	s.last = h
	if h.running < max(s.slots-s.slots/8, 2) || h.usual < slowFailure || now.Sub(s.changedAt) > overdue || now.Sub(s.toldOfHog) < hogEvery {
		return false
	}
	s.toldOfHog = now
	return true
}

// Check is [Share.Begin] without taking the turn.
func (s *Share) Check(key uint64, timeout time.Duration, now time.Time) Refusal {
	s.mu.Lock()
	defer s.mu.Unlock()
	if h := s.host(key, now); !s.admits(h, now) {
		return h.refuse(timeout, now)
	}
	return Refusal{}
}

// Outcome is how a request ended.
type Outcome int

// The outcomes.
const (
	Untold   Outcome = iota // It says nothing of the host, as when it was never sent.
	Answered                // The host dealt with it.
	Failed                  // It got no answer, or a server error.
)

// End ends a turn.
func (s *Share) End(t Turn, outcome Outcome, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h, took := t.host, now.Sub(t.began)
	s.running--
	if h.running--; t.trial {
		s.trials--
	}
	switch {
	case outcome == Untold:
	case outcome == Answered || took < slowFailure: // A quick failure keeps no one waiting.
		*h = host{running: h.running, usual: max(took, h.usual-h.usual/16, 1), silentSince: now, startedAt: h.startedAt, answeredAt: now}
		s.answeredAt = now
	case !h.answeredAt.After(t.began):
		h.failing, s.restUntil = true, now.Add(min(took, overdue))
	}
}

func (s *Share) admits(h *host, now time.Time) bool {
	if s.running >= min(s.slots-s.slots/4, s.slots-1) {
		s.scarceAt = now
	}
	scarce, few := now.Sub(s.scarceAt) < scarceFor, (s.slots+15)/16
	if !h.failing {
		return h.running < few || !scarce || !s.overtaken(h, now)
	}
	// Failing hosts have a limit together too, or ten of them would fill ten slots.
	half := max(s.slots/2, 1)
	switch {
	case s.slots == 1:
		return !now.Before(s.restUntil)
	case h.running == 0 && now.Sub(h.startedAt) >= overdue:
		return s.trials < half
	case scarce:
		return h.running < few && s.trials < (s.slots+7)/8
	}
	return h.running < 2*few && s.trials < half
}

func (s *Share) overtaken(h *host, now time.Time) bool {
	return s.answeredAt.After(h.silentSince) && (h.usual == 0 || now.Sub(h.silentSince) > max(4*h.usual, minPatience))
}

// refuse picks a wait. That of a few tasks is about one timeout, at random, so that
// one is at hand whenever a slot comes free. That of many grows with their number.
func (h *host) refuse(timeout time.Duration, now time.Time) Refusal {
	silence := now.Sub(h.silentSince)
	booked := min(max(h.bookedUntil.Sub(now), 0)+min(max(silence/1000, minGap), maxGap), maxWait)
	h.bookedUntil = now.Add(booked)
	usual := max(min(silence, timeout, usualWait), minWait)
	r := Refusal{Wait: Round(max(usual/2+rand.N(usual*5/2), booked, minWait))}
	if !h.reported && (h.failing || silence >= slowFailure) {
		h.reported, r.Silence = true, silence
	}
	return r
}

// Round rounds a wait down to one that costs the broker a single level of the
// delay ladder.
func Round(wait time.Duration) time.Duration {
	return ladder.Step << (bits.Len64(uint64(max(wait/ladder.Step, 1))) - 1)
}

func (s *Share) host(key uint64, now time.Time) *host {
	if h := s.hosts[key]; h != nil && !h.stale(now) {
		return h
	}
	if len(s.hosts) >= maxHosts+s.slots {
		s.forget(now)
	}
	s.hosts[key] = &host{}
	return s.hosts[key]
}

// stale reports whether h failed so long ago, with no task since, that this says nothing of today.
func (h *host) stale(now time.Time) bool {
	return h.failing && h.running == 0 && now.Sub(h.startedAt) > maxWait && now.Sub(h.bookedUntil) > maxWait
}

// forget makes room for many hosts. Those that have failed lately go last.
func (s *Share) forget(now time.Time) {
	maps.DeleteFunc(s.hosts, func(_ uint64, h *host) bool {
		return h.running == 0 && (!h.failing || h.stale(now))
	})
	maps.DeleteFunc(s.hosts, func(_ uint64, h *host) bool { return h.running == 0 && len(s.hosts) > maxHosts/2 })
}

package ladder

import (
	"time"

	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/broker/topology"
	"github.com/leveret-mq/leveret/internal/pace"
)

// recheck is how often the parts in use are made sure of. The broker skips a
// deleted level in silence, and a deleted queue takes its binding with it.
const recheck = 2 * time.Second

// known is what has lately been declared on one session. Ladder.mu guards it.
type known struct {
	session    *link.Session
	levels     [sides]uint32 // One bit for each.
	usedLevels [sides]uint32 // Since the last recheck.
	refused    [sides]error  // Why a side could not be made.
	bound      map[Destination]*binding
}

type binding struct {
	direct bool
	used   bool // Since the last recheck.
}

// Forget makes the next delay to a destination bind it again.
func (l *Ladder) Forget(to Destination) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.known != nil {
		delete(l.known.bound, to)
	}
}

// useLevels notes a use, and returns the levels that have yet to be declared for it.
func (l *Ladder) useLevels(session *link.Session, s side, levels uint32) (missing uint32, refused error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	k := l.known
	if k == nil || k.session != session {
		return levels, nil
	}
	if k.refused[s] != nil {
		return 0, k.refused[s]
	}
	k.usedLevels[s] |= levels & k.levels[s]
	return levels &^ k.levels[s], nil
}

// useWay notes a use of a destination.
func (l *Ladder) useWay(session *link.Session, to Destination) (bound, direct bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if k := l.known; k != nil && k.session == session && k.bound[to] != nil {
		k.bound[to].used = true
		return true, k.bound[to].direct
	}
	return false, false
}

// note calls change with l.mu held.
func (l *Ladder) note(session *link.Session, change func(*known)) {
	l.Tend(session)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.known == nil || l.known.session != session {
		k := &known{session: session, bound: map[Destination]*binding{}}
		l.known = k
		session.Go(func() {
			for pace.Sleep(session.Context(), recheck) && l.refresh(k) {
				continue
			}
		})
	}
	change(l.known)
}

// age forgets what was not used since the last time, and returns the rest: the
// levels of each side, and for each destination whether it is bound directly.
func (l *Ladder) age(k *known) (levels [sides]uint32, used map[Destination]bool, idle bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	levels, used = k.usedLevels, map[Destination]bool{}
	k.levels, k.usedLevels = levels, [sides]uint32{}
	for to, b := range k.bound {
		if b.used {
			b.used, used[to] = false, b.direct
		} else {
			delete(k.bound, to)
		}
	}
	if idle = levels == [sides]uint32{} && len(used) == 0; idle && l.known == k {
		l.known = nil
	}
	return levels, used, idle
}

// refresh makes sure of what is in use, off the path of any message. What fails
// is forgotten, so that its next user gets the error. It reports whether anything
// is left to look after.
func (l *Ladder) refresh(k *known) bool {
	levels, used, idle := l.age(k)
	ctx := k.session.Context()
	if levels[plain] != 0 { // Messages that wait higher up may need any triple.
		l.mu.Lock()
		levels[triple] = 1<<l.tended.height[triple] - 1
		l.mu.Unlock()
	}
	for s := range sides {
		if levels[s] != 0 && l.assertLevels(ctx, k.session, s, levels[s]) != nil {
			l.mu.Lock()
			k.levels[s], k.usedLevels[s] = 0, 0
			l.mu.Unlock()
		}
	}
	for to, direct := range used {
		var err error
		if direct { // Trying for a landing queue would fill the broker's log.
			err = topology.Run(ctx, k.session, func(d *topology.Declarer) {
				requireDestination(d, to)
				l.declareDirect(d, to)
			})
		} else {
			direct, err = l.assertWay(ctx, k.session, to)
		}
		if err != nil || direct != used[to] {
			l.Forget(to)
		}
	}
	return !idle
}

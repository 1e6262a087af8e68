package ladder

import (
	"time"

	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/broker/topology"
	"github.com/leveret-mq/leveret/internal/pace"
)

// recheck is how often the parts in use are declared again. The broker skips a
// deleted level in silence, and a deleted queue takes its binding with it.
const recheck = 2 * time.Second

// known is what has lately been declared on one session. Ladder.mu guards it.
type known struct {
	session    *link.Session
	height     [sides]int
	usedHeight [sides]int  // The highest level used since the last recheck, plus one.
	refused    [sides]bool // It could not be made, so the plain side serves.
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

// use notes a use, and returns how much of its way is there.
func (l *Ladder) use(session *link.Session, s side, height int, to Destination) way {
	l.mu.Lock()
	defer l.mu.Unlock()
	k := l.known
	if k == nil || k.session != session {
		return way{side: s}
	}
	if k.refused[s] {
		s = plain
	}
	k.usedHeight[s] = max(k.usedHeight[s], min(height, k.height[s]))
	w := way{side: s, standing: k.height[s]}
	if b := k.bound[to]; b != nil {
		b.used, w.bound, w.direct = true, true, b.direct
	}
	return w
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
// height of each side, and for each destination whether it is bound directly.
func (l *Ladder) age(k *known) (height [sides]int, used map[Destination]bool, idle bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	height, used = k.usedHeight, map[Destination]bool{}
	k.height, k.usedHeight = height, [sides]int{}
	for to, b := range k.bound {
		if b.used {
			b.used, used[to] = false, b.direct
		} else {
			delete(k.bound, to)
		}
	}
	if idle = height == [sides]int{} && len(used) == 0; idle && l.known == k {
		l.known = nil
	}
	return height, used, idle
}

// refresh declares again what is in use, off the path of any message. What fails
// is forgotten, so that its next user gets the error. It reports whether anything
// is left to look after.
func (l *Ladder) refresh(k *known) bool {
	height, used, idle := l.age(k)
	works := func(declare func(*topology.Declarer)) bool {
		return topology.Run(k.session.Context(), k.session, declare) == nil
	}
	for s := range sides {
		if height[s] > 0 && !works(func(d *topology.Declarer) { l.declareLevels(d, s, 0, height[s]) }) {
			l.mu.Lock()
			k.height[s], k.usedHeight[s] = 0, 0
			l.mu.Unlock()
		}
	}
	for to, direct := range used {
		again := l.declareDirect
		if !direct {
			if works(func(d *topology.Declarer) { l.bindLanding(d, to) }) {
				continue
			}
			again = l.declareLanding
		}
		if !works(func(d *topology.Declarer) {
			requireDestination(d, to) // Or a deleted exchange would get its gate back.
			again(d, to)
		}) {
			l.Forget(to)
		}
	}
	return !idle
}

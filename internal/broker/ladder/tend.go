package ladder

import (
	"context"
	"maps"
	"slices"

	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/broker/keeper"
)

// maxTended bounds the landing queues that are looked after. Should another one
// expire, its messages become undeliverable, and are not lost.
const maxTended = 4096

// tended is what the ladder's rounds visit. Ladder.mu guards it.
type tended struct {
	sessions []*link.Session      // Those that run the rounds, or wait to take over.
	height   [sides]int           // How high this process has built each side.
	landings map[Destination]bool // True for those that it has built.
}

func (t *tended) add(to Destination, built bool) {
	if t.landings == nil {
		t.landings = map[Destination]bool{}
	}
	if was, listed := t.landings[to]; listed || len(t.landings) < maxTended {
		t.landings[to] = was || built
	}
}

// Tend looks after the ladder for as long as the session lasts. That includes the
// landing queues of these destinations. Messages may wait in the ladder although
// this process has put none there.
func (l *Ladder) Tend(session *link.Session, destinations ...Destination) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, to := range destinations {
		l.tended.add(to, false)
	}
	if t := &l.tended; !slices.Contains(t.sessions, session) {
		t.sessions = slices.DeleteFunc(t.sessions, func(s *link.Session) bool { return s.AMQP.IsClosed() })
		t.sessions = append(t.sessions, session)
		session.Go(func() { l.duty.Run(session.Context(), session) })
	}
}

// Health names a queue of the ladder that does not work, once this process has
// used the ladder. It does no I/O. A finding lapses with the last session that makes
// rounds, since nothing would ever take it back.
func (l *Ladder) Health() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tended.height == [sides]int{} || !slices.ContainsFunc(l.tended.sessions, isOpen) {
		return nil
	}
	return l.duty.Health()
}

func isOpen(s *link.Session) bool { return !s.AMQP.IsClosed() }

// round goes up each side until a level is missing, since the broker logs each miss.
func (l *Ladder) round(_ context.Context, _ *link.Session, visit func(string) keeper.State) {
	l.mu.Lock()
	built, landings := l.tended.height, maps.Clone(l.tended.landings)
	l.mu.Unlock()
	exists := func(name string) bool {
		state := visit(name)
		return state == keeper.Alive || state == keeper.Dead
	}
	if !exists(l.undeliverable()) && built == [sides]int{} {
		return
	}
	for s := range sides {
		for k := 0; k < Levels && (exists(l.names[s][k]) || k < built[s]); k++ {
			continue
		}
	}
	drained := false
	for to := range landings {
		drained = exists(LandingName(l.prefix, to)) && to.IsExchange() || drained
	}
	if drained {
		visit(l.drain())
	}
}

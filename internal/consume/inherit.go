package consume

import (
	"errors"
	"time"

	"github.com/leveret-mq/leveret/internal/consume/attempt"
	"github.com/leveret-mq/leveret/internal/consume/handover"
)

// inherit applies what the last active consumer noted of a message. It returns the
// result if the message is not to run, or reports that it has been done already.
func (s *subscription) inherit(j *job, name string) (refusal *attempt.Result, done bool) {
	m := &j.Value
	advice := s.journal.Inherit(name, m.parcel.Returns)
	if advice.Unnoted {
		s.run.engine.warn(errors.New("the last active consumer crashed or lost its connection, so what it held runs again: " +
			"its waiting retries at once, and the finished messages of its packs too"))
	}
	if advice.Killer {
		return crashed(advice.Crashes, "it was running in"), false
	}
	m.Attempts, m.Snoozes = max(m.Attempts, advice.Attempts), max(m.Snoozes, advice.Snoozes)
	if !advice.Due.IsZero() {
		j.NotBefore = time.Now().Add(min(time.Until(advice.Due), attempt.MaxKeyedWait))
	}
	if advice.Watch && !advice.Done {
		m.watched, j.Exclusive = name, advice.Crashes > 0
		s.watched.Add(1)
	}
	return nil, advice.Done
}

// announce writes down the watched ones among jobs, which are about to run, and
// reports whether there are any.
func (s *subscription) announce(jobs []*job) bool {
	var names []string
	for _, j := range jobs {
		if j.Value.watched != "" {
			names = append(names, j.Value.watched)
		}
	}
	if names != nil {
		s.journal.Begin(names)
	}
	if jobs[0].Exclusive {
		s.aloneAt.Store(time.Now().UnixNano())
	}
	return names != nil
}

// unwatch clears a message of suspicion.
func (s *subscription) unwatch(j *job) {
	if j.Value.watched == "" {
		return
	}
	s.journal.End(j.Value.watched)
	s.watched.Add(-1)
	if j.Exclusive {
		s.aloneAt.Store(0)
	}
	j.Value.watched, j.Exclusive = "", false
}

// leaveNote tells the next active consumer how far the messages that it gets have come.
func (s *subscription) leaveNote() {
	if len(s.machine.Returned()) > 0 || s.journal.InUse() {
		s.journal.Leave(s.progress())
	}
}

// progress describes the messages that go back to the queue after some work on them.
func (s *subscription) progress() map[string]handover.Progress {
	progress := map[string]handover.Progress{}
	for _, d := range s.machine.Returned() {
		p, name := parcelOf(d), ""
		if int(p.open.Load()) == len(p.jobs) { // It never began.
			continue
		}
		for i := range p.jobs {
			j := &p.jobs[i]
			if j.Value.left && j.NotBefore.IsZero() {
				continue
			}
			if name == "" {
				name = handover.Name(p.id, &p.whole)
			}
			note := handover.Progress{Done: true}
			if j.Value.left {
				note = handover.Progress{Attempts: j.Value.Attempts, Snoozes: j.Value.Snoozes, Due: j.NotBefore}
			}
			progress[handover.Within(name, i)] = note
		}
	}
	return progress
}

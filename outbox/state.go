package outbox

import (
	"errors"
	"fmt"
	"sync"

	"github.com/leveret-mq/leveret/monitoring"
)

// part is a piece of a relay that can be in trouble.
type part int

const (
	leasing part = iota
	atOnce
	later
	parts
)

// state is the trouble of each part.
type state struct {
	mu     sync.Mutex
	causes [parts]error
}

func (s *state) set(p part, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.causes[p] = err
}

func (s *state) clear(p part) { s.set(p, nil) }

func (s *state) err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(s.causes[:]...)
}

// trouble shows err in Health until the part works again, and reports it.
func (r *run) trouble(p part, err error) {
	r.state.set(p, err)
	r.warn(err)
}

func (r *run) warn(err error) {
	r.box.observe(monitoring.Event{Kind: monitoring.Warning, Err: r.about(err)})
}

func (r *run) report(c count) {
	e := monitoring.Event{Kind: monitoring.Backlog, Count: c.Due, Duration: c.Oldest, Delayed: c.Delayed, SetAside: c.SetAside}
	if c.Error != "" {
		e.Err = errors.New(c.Error)
	}
	r.box.observe(e)
}

func (r *Relay) about(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the relay of %s: %w", r.box.cfg.Name, err)
}

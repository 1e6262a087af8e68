package main

import (
	"context"
	"errors"
	"sync"
)

// moodyServer is a Sender that treats each address in the way its name says.
type moodyServer struct {
	mu    sync.Mutex
	calls map[string]int
}

func newMoodyServer() Sender { return &moodyServer{calls: map[string]int{}} }

func (s *moodyServer) Send(ctx context.Context, e Email) error {
	s.mu.Lock()
	s.calls[e.To]++
	call := s.calls[e.To]
	s.mu.Unlock()

	switch {
	case e.To == "busy@example.com" && call <= 2:
		return errors.New("the server is busy")
	case e.To == "slow@example.com" && call == 1:
		<-ctx.Done()
		return ctx.Err()
	case e.To == "missing@example.com":
		return ErrNoMailbox
	}
	return nil
}

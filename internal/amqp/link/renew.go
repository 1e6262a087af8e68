package link

import (
	"context"
	"fmt"
	"time"

	"github.com/leveret-mq/leveret/internal/pace"
)

// renewEvery is short because token caches, such as that of golang.org/x/oauth2,
// hand out the next token only 10 s before the last one expires.
const renewEvery = 5 * time.Second

type login struct{ user, password string }

// renew hands the broker each new password until the session ends. Otherwise the
// broker would close the session when the token that it logged in with expires.
func (l *Link) renew(s *Session) {
	every := renewEvery
	if l.endpoint.Heartbeat > 0 {
		every = min(every, l.endpoint.Heartbeat/2)
	}
	for current, failing := s.origin.as, false; pace.Sleep(s.ctx, every); {
		ctx, cancel := context.WithTimeout(s.ctx, l.endpoint.Timeout)
		user, password, err := l.endpoint.Credentials(ctx)
		cancel()
		if err == nil && user != current.user {
			err = fmt.Errorf("a connection cannot change its user, so %q waits for the next dial", user)
		}
		if err != nil && !failing && s.ctx.Err() == nil {
			l.Warn(s.ctx, fmt.Errorf("the %s socket keeps the password that it has, which may expire: %w", l.role, err))
		}
		if failing = err != nil; failing || password == current.password {
			continue
		}
		// The broker refuses by closing the session, which the link reports and mends.
		if s.AMQP.UpdateSecret(password, "renewed") == nil {
			current.password = password
		}
	}
}

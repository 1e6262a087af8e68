// Package link keeps one socket to the broker open. It dials when first needed
// and again after every loss, and hands out the current [Session].
package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/pace"
	"github.com/leveret-mq/leveret/monitoring"
)

// ErrClosed means that the link is not meant to be up.
var ErrClosed = errors.New("the connection is not started, or has been stopped")

const (
	maxRedialWait = time.Second
	farewell      = 2 * time.Second // How long Close waits for the broker's reply.
	steadyAfter   = time.Second     // A session that ends sooner counts as a failed dial.
)

// Link is a socket that recovers for ever.
type Link struct {
	endpoint *Endpoint
	role     string
	monitor  monitoring.Monitor

	mu      sync.Mutex
	open    bool
	stop    context.CancelFunc // Set while run is going.
	done    chan struct{}
	session *Session
	state   monitoring.State
	cause   error
	changed chan struct{} // Closed and replaced whenever the fields above change.
}

// New returns a closed link. role names its socket in events and on the broker.
func New(endpoint *Endpoint, role string, monitor monitoring.Monitor) *Link {
	return &Link{endpoint: endpoint, role: role, monitor: monitor, changed: make(chan struct{})}
}

// Endpoint returns where and how the link connects. It must not be changed.
func (l *Link) Endpoint() *Endpoint { return l.endpoint }

// Open lets Session dial.
func (l *Link) Open() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open = true
}

// Session waits for a live session. When ctx ends, the error has the last cause.
func (l *Link) Session(ctx context.Context) (*Session, error) {
	for {
		l.mu.Lock()
		if l.open && l.stop == nil {
			life, stop := context.WithCancel(context.Background())
			l.stop, l.done = stop, make(chan struct{})
			go l.run(life, l.done)
		}
		open, session, cause, changed := l.open, l.session, l.cause, l.changed
		l.mu.Unlock()

		switch {
		case !open:
			return nil, ErrClosed
		case session != nil && !session.AMQP.IsClosed():
			return session, nil
		case ctx.Err() != nil && cause != nil:
			return nil, fmt.Errorf("%w: %w", ctx.Err(), cause)
		case ctx.Err() != nil:
			return nil, fmt.Errorf("%w: no answer from %s", ctx.Err(), l.endpoint.Addresses[0])
		}
		_ = pace.Await(ctx, changed)
	}
}

// Do calls fn with a live session, and again with the next if that one is lost.
func (l *Link) Do(ctx context.Context, fn func(*Session) error) error {
	for {
		session, err := l.Session(ctx)
		if err != nil {
			return err
		}
		if err := fn(session); !errors.Is(err, ErrLost) {
			return err
		}
	}
}

// Health returns nil if the socket is up and unblocked, or not needed yet.
func (l *Link) Health() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case !l.open:
		return ErrClosed
	case l.stop == nil || l.state == monitoring.Connected:
		return nil
	case l.cause != nil:
		return fmt.Errorf("the %s socket is %s: %w", l.role, l.state, l.cause)
	default:
		return fmt.Errorf("the %s socket is connecting", l.role)
	}
}

// Warn reports trouble on this socket.
func (l *Link) Warn(ctx context.Context, err error) {
	l.monitor.Observe(ctx, monitoring.Event{Kind: monitoring.Warning, Name: l.endpoint.Name, Socket: l.role, Err: err})
}

// Close ends the link and waits for its goroutines. Once ctx ends it no longer
// waits for the broker's reply.
func (l *Link) Close(ctx context.Context) {
	l.mu.Lock()
	stop, done, session := l.stop, l.done, l.session
	l.open, l.stop = false, nil
	l.wakeWaiters()
	l.mu.Unlock()
	if stop == nil {
		return
	}
	stop()
	if pace.Await(ctx, done) != nil && session != nil {
		_ = session.Socket.Close()
	}
	<-done
}

func (l *Link) run(life context.Context, done chan<- struct{}) {
	defer close(done)
	defer l.set(monitoring.Closed, nil, nil)
	state := monitoring.Connecting
	l.set(state, nil, nil)

	addresses := l.endpoint.Addresses
	for next, failures := 0, 0; life.Err() == nil; next++ {
		address, rounds := addresses[next%len(addresses)], failures/len(addresses)
		// Later rounds are more patient, for a broker that is slow and not gone.
		ctx, cancel := context.WithTimeout(life, l.endpoint.Timeout*time.Duration(1+min(rounds/2, 3)))
		session, err := l.endpoint.dial(ctx, address, l.role)
		cancel()
		failures++
		if err == nil {
			began := time.Now()
			err = l.serve(life, session)
			session.end()
			state = monitoring.Reconnecting
			if time.Since(began) > steadyAfter {
				failures = 0
			}
		}
		if life.Err() != nil {
			return
		}
		l.set(state, nil, fmt.Errorf("broker %s, vhost %q: %w", address, l.endpoint.VHost, err))
		if failures%len(addresses) == 0 {
			pace.Backoff(life, failures/len(addresses), maxRedialWait)
		}
	}
}

// serve publishes the session's state until it ends, and returns the cause.
func (l *Link) serve(life context.Context, s *Session) error {
	closed := s.AMQP.NotifyClose(make(chan *amqp.Error, 1))
	blocks := s.AMQP.NotifyBlocked(make(chan amqp.Blocking, 8))
	if l.endpoint.Changing {
		s.Go(func() { l.renew(s) })
	}
	l.set(monitoring.Connected, s, nil)
	for blocked := false; ; {
		select {
		case cause := <-closed:
			return cmp.Or(cause, amqp.ErrClosed)
		case block, ok := <-blocks:
			switch blocked = block.Active; {
			case !ok:
				blocks = nil
			case blocked:
				l.set(monitoring.Blocked, s, fmt.Errorf("the broker takes no messages: %s", block.Reason))
			default:
				l.set(monitoring.Connected, s, nil)
			}
		case <-life.Done():
			if !blocked { // A blocked broker would never read the request.
				giveUp := time.AfterFunc(farewell, func() { _ = s.Socket.Close() })
				_ = s.AMQP.Close()
				giveUp.Stop()
			}
			return ErrClosed
		}
	}
}

func (l *Link) set(state monitoring.State, session *Session, cause error) {
	l.mu.Lock()
	previous := l.state
	repeat := state == previous && cause != nil && l.cause != nil && cause.Error() == l.cause.Error()
	l.state, l.session, l.cause = state, session, cause
	l.wakeWaiters()
	l.mu.Unlock()
	if !repeat {
		l.monitor.Observe(context.Background(), monitoring.Event{
			Kind: monitoring.Connection, Name: l.endpoint.Name, Socket: l.role,
			State: state, Previous: previous, Err: cause,
		})
	}
}

func (l *Link) wakeWaiters() {
	close(l.changed)
	l.changed = make(chan struct{})
}

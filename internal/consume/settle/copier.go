package settle

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/leveret-mq/leveret/internal/amqp/confirm"
	"github.com/leveret-mq/leveret/internal/pace"
)

const (
	maxRetryWait = 5 * time.Second
	optionalWait = 3 * time.Second // How long an optional copy has for its confirm.

	// How long a copy may wait before that is trouble: after a refusal, and in silence.
	refusedPatience = time.Second
	silentPatience  = 8 * time.Second
)

// Successor is the copy that takes a message's place in a retry or error queue.
// The copier calls its methods one at a time.
type Successor interface {
	// Message builds the copy, and names the queue that it is for.
	Message() (m *confirm.Message, queue string)

	// Refused is told why the copy was not stored. It reports whether Message now
	// gives another copy, which is worth trying at once.
	Refused(ctx context.Context, cause error) (changed bool)

	// Done is the last call.
	Done(stored bool)
}

// Copier stores the successors of one channel's deliveries. There is at most one
// for each message, so the prefetch bounds their number.
//
// Copies for one exchange share a lane, with a goroutine while it has any. They
// keep their order, and a destination that refuses holds up no other.
type Copier struct {
	ctx      context.Context
	pipeline *confirm.Pipeline
	repair   func(ctx context.Context, trouble error)
	spawn    func(func())

	mu    sync.Mutex
	lanes map[route]*lane
}

type route struct {
	exchange, key string
	optional      bool
}

type entry struct {
	Successor
	message *confirm.Message
	queue   string
	since   time.Time
}

func (e *entry) refusedFor(cause error) error {
	return fmt.Errorf("holding messages until their copies can be stored in queue %q: %w", e.queue, cause)
}

// lane is guarded by Copier.mu.
type lane struct {
	route
	waiting []*entry
	added   chan struct{}
	oldest  *entry // The longest that has been in the hands of the lane's goroutine.
	refusal error  // Why the last try failed.
}

// NewCopier returns a copier that gives up when ctx ends, as it must once the
// deliveries' channel has gone. It calls repair before it tries refused copies
// again, and starts its goroutines with spawn.
func NewCopier(ctx context.Context, pipeline *confirm.Pipeline, repair func(context.Context, error), spawn func(func())) *Copier {
	return &Copier{ctx: ctx, pipeline: pipeline, repair: repair, spawn: spawn, lanes: map[route]*lane{}}
}

// Store publishes s until the broker confirms it. It does not wait.
func (c *Copier) Store(s Successor) { c.add(s, false) }

// Try is Store for a copy that can be done without: it gets one short try.
func (c *Copier) Try(s Successor) { c.add(s, true) }

func (c *Copier) add(s Successor, optional bool) {
	e := &entry{Successor: s, since: time.Now()}
	e.message, e.queue = s.Message()
	r := route{exchange: e.message.Exchange, optional: optional}
	if r.exchange == "" {
		r.key = e.message.Key
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.lanes[r]
	if l == nil {
		l = &lane{route: r, added: make(chan struct{}, 1)}
		c.lanes[r] = l
		c.spawn(func() { c.serve(l) })
	}
	l.waiting = append(l.waiting, e)
	select {
	case l.added <- struct{}{}:
	default:
	}
}

// Trouble names a queue whose copies have waited too long, or returns nil.
func (c *Copier) Trouble() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var causes []error
	for _, l := range c.lanes {
		switch e := l.oldest; {
		case e == nil || l.optional:
		case l.refusal != nil && time.Since(e.since) >= refusedPatience:
			causes = append(causes, e.refusedFor(l.refusal))
		case time.Since(e.since) >= silentPatience:
			causes = append(causes, fmt.Errorf("holding messages until the broker confirms their copies in queue %q, which may be out of service", e.queue))
		}
	}
	return errors.Join(causes...)
}

// serve is a lane's goroutine.
func (c *Copier) serve(l *lane) {
	var refused []*entry
	for failures := 0; ; {
		c.mu.Lock()
		next := append(refused, l.waiting...) //nolint:gocritic // What was refused goes first, and is done with.
		if l.waiting = nil; len(next) == 0 {
			delete(c.lanes, l.route)
			c.mu.Unlock()
			return
		}
		l.oldest = next[0]
		c.mu.Unlock()

		var cause error
		refused, cause = c.send(l, next)
		c.mu.Lock()
		if l.oldest, l.refusal = nil, cause; cause != nil {
			l.oldest = refused[0]
		}
		c.mu.Unlock()
		if cause == nil {
			failures = 0
			continue
		}
		c.repair(c.ctx, refused[0].refusedFor(cause))
		pace.Backoff(c.ctx, failures, maxRetryWait)
		failures++
		for _, e := range refused {
			e.message, _ = e.Message() // The repair may have found another way.
		}
	}
}

// send publishes next, and what joins the lane meanwhile, until all have their
// answer or one is refused. It returns the refused ones, with a cause.
func (c *Copier) send(l *lane, next []*entry) (refused []*entry, cause error) {
	ctx := c.ctx
	if l.optional {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, optionalWait)
		defer cancel()
	}
	var (
		inFlight []*entry // A message's Index, less first, is its place here.
		first    int
	)
	batch := c.pipeline.Batch(ctx, func(m *confirm.Message, err error) {
		e := inFlight[m.Index-first]
		for inFlight[m.Index-first] = nil; len(inFlight) > 0 && inFlight[0] == nil; first++ {
			inFlight = inFlight[1:]
		}
		switch {
		case err == nil || l.optional || ctx.Err() != nil:
			e.Done(err == nil)
		case e.Refused(ctx, err):
			c.Store(e.Successor)
		default:
			refused, cause = append(refused, e), err
		}
	})
	for ; ; next = c.more(l, inFlight[0], cause == nil && !l.optional) {
		for _, e := range next {
			e.message.Index, inFlight = first+len(inFlight), append(inFlight, e)
			batch.Add(e.message)
		}
		select {
		case <-l.added:
		case <-pending(batch):
			for batch.Step(); batch.Pending() != nil && pace.Closed(batch.Pending()); {
				batch.Step()
			}
		case <-ctx.Done():
			batch.Wait()
		}
		if len(inFlight) == 0 {
			return refused, cause
		}
	}
}

// more notes the oldest copy in flight, and takes those that wait if they may go.
func (c *Copier) more(l *lane, oldest *entry, mayGo bool) (next []*entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l.oldest = oldest; mayGo {
		next, l.waiting = l.waiting, nil
	}
	return next
}

var now = func() chan struct{} {
	closed := make(chan struct{})
	close(closed)
	return closed
}()

// pending is closed when batch can take a step without waiting.
func pending(batch *confirm.Batch) <-chan struct{} {
	if done := batch.Pending(); done != nil {
		return done
	}
	return now
}

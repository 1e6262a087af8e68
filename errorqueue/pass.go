package errorqueue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/broker/browse"
	"github.com/leveret-mq/leveret/internal/broker/wire"
)

const (
	maxOthers = 20

	// grace is how long a cancelled call goes on to hear confirms and send their
	// acks. Without it, an interrupt would duplicate all that is in flight.
	grace = 2 * time.Second
)

// action is what a pass does with the messages that it selects.
type action interface {
	// take is given the selected messages of one window. It adds to the pass's Count.
	take(ctx context.Context, p *pass, selected []*parked) error
}

// look is the action of a listing.
type look func(Message) error

func (each look) take(ctx context.Context, p *pass, selected []*parked) error {
	for _, m := range selected {
		m.message.Headers = wire.PlainHeaders(m.received.Headers)
		if err := cmp.Or(ctx.Err(), context.Cause(p.settling)); err != nil {
			return err
		}
		if err := each(m.message); err != nil {
			return err
		}
		p.Count++
	}
	return nil
}

type purge struct{}

func (purge) take(_ context.Context, p *pass, selected []*parked) error {
	return p.remove(selected, true)
}

// pass is one reading of the error queue, on one session.
type pass struct {
	*Queue
	Result
	opts    Options
	began   time.Time
	matches func(*Message) bool

	session  *link.Session
	reader   *browse.Reader
	settling context.Context // Outlives the caller's by grace, but not the session.
	passed   int             // The messages read and left parked for good.
	lastID   string          // That of the last message that was taken.
	way      wayBack
	renewal  renewal
	clean    bool // Nothing went wrong, unless it was that the action was stopped.

	limitPutOff bool // No message was expected to stay, so the delivery limit is yet to be learnt.

	unopened []amqp.Delivery // The rest of the latest window.
	midway   bool            // The latest delivery was one that a quorum queue had taken back before.
	fetching sync.WaitGroup
	ahead    *fetched // Valid once fetching is over.
}

func (q *Queue) pass(opts Options, began time.Time) *pass {
	opts.Limit = cmp.Or(opts.Limit, math.MaxInt)
	return &pass{Queue: q, opts: opts, began: began, matches: opts.Filter.matcher(began), renewal: renewal{id: wire.NewID()}}
}

func (p *pass) run(ctx context.Context, act action) (Result, error) {
	err := p.client.Consuming.Do(ctx, func(session *link.Session) (err error) {
		p.session = session
		p.reader, err = browse.Open(ctx, session, p.cfg.ErrorQueue)
		return err
	})
	if err == nil {
		p.Total, p.Shared = p.reader.Total, p.reader.Shared
		err = p.readAll(ctx, act)
	}
	if err != nil {
		return p.Result, fmt.Errorf("error queue %q: %w", p.cfg.ErrorQueue, err)
	}
	return p.Result, nil
}

func (p *pass) readAll(ctx context.Context, act action) error {
	settling, end := context.WithCancel(p.session.Context())
	defer end()
	lastCall := time.AfterFunc(math.MaxInt64, end)
	defer lastCall.Stop()
	defer context.AfterFunc(ctx, func() { lastCall.Reset(grace) })()
	p.settling = settling
	defer func() { p.warnOfLoss(ctx, p.reader.Close(settling)) }()
	defer p.fetching.Wait()

	if p.cfg.AssumeSafe {
		p.reader.Hazards = browse.Hazards{}
	}
	p.allow(assumedLimit)
	// A purge of everything publishes nothing, and so can end a broker's alarm.
	if _, purges := act.(purge); purges && p.opts.All && p.opts.Limit >= p.Total {
		p.limitPutOff = p.reader.Hazards.Counts
	} else if p.reader.Hazards.Counts {
		if err := p.learnLimit(ctx); err != nil {
			return err
		}
	}
	stopped, err := p.act(ctx, act)
	if err == nil {
		err = p.tidy()
	}
	p.forgetUnfinishedPacks()
	if ctx.Err() != nil && settling.Err() != nil { // The grace ran out, which is no failure of its own.
		stopped, err = cmp.Or(stopped, ctx.Err()), nil
	}
	if r, ok := act.(interface{ refusal() error }); ok {
		err = errors.Join(r.refusal(), err)
	}
	p.clean = err == nil
	if err = errors.Join(stopped, err); err != nil && p.session.AMQP.IsClosed() && !errors.Is(err, link.ErrLost) {
		return link.ErrLost // The cancelled context that this caused would mislead.
	}
	return err
}

// act gives the action its messages, until it has had all or has stopped. After
// err, which is the broker's, there is no use in going on.
func (p *pass) act(ctx context.Context, act action) (stopped, err error) {
	_, looks := act.(look)
	for p.Count < p.opts.Limit && stopped == nil {
		if err := ctx.Err(); err != nil {
			return err, nil
		}
		// Read no further than is wanted, or than the filter has shown a need for.
		want := p.opts.Limit - p.Count
		if p.opts.Rate > 0 {
			want = min(want, p.perTick())
		}
		window, err := p.next(max(want, p.passed))
		if err != nil || len(window) == 0 {
			return nil, err
		}
		// Worn messages must not be held unrenewed while a caller may block.
		if p.opts.Limit >= p.Total && p.opts.Rate == 0 && (!looks || !slices.ContainsFunc(window, p.isWorn)) {
			p.readAhead()
		}
		selected := p.choose(window)
		if p.limitPutOff && len(selected) < len(window) {
			p.learnLimitLate(ctx)
		}
		if looks { // First, because the caller may block, or die on a closed pipe.
			if err := p.keep(window); err != nil {
				return nil, err
			}
		}
		if stopped = act.take(ctx, p, selected); !looks {
			if err := p.keep(window); err != nil {
				return stopped, err
			}
		}
		p.report()
	}
	return stopped, nil
}

func (p *pass) choose(window []*parked) (selected []*parked) {
	now := time.Now()
	selected = make([]*parked, 0, len(window))
	for i, m := range window {
		if m.seen {
			continue
		}
		if m.pack != nil && i > 0 && window[i-1].pack == m.pack {
			p.Total++ // The broker counted the pack as one.
		}
		// The reader's count keeps out later arrivals only if nothing else removes
		// messages meanwhile. A time that has yet to come is that of a fast clock.
		late := m.message.ParkedAt.After(p.began) && !m.message.ParkedAt.After(now)
		switch {
		case m.message.Queue != p.cfg.Queue:
			p.noteOther(m.message.Queue)
		case !late && p.Count+len(selected) < p.opts.Limit && p.matches(&m.message):
			selected = append(selected, m)
			continue
		}
		p.passed++
	}
	return selected
}

func (p *pass) noteOther(queue string) {
	if p.Others == nil {
		p.Others = map[string]int{}
	}
	if p.Others[queue] == 0 && len(p.Others) >= maxOthers {
		queue = ""
	}
	p.Others[queue]++
}

func (p *pass) report() {
	switch {
	case p.opts.Progress == nil:
	case p.opts.Filter.IsZero() && p.opts.Limit < p.Total:
		p.opts.Progress(p.Count, p.opts.Limit)
	default:
		p.opts.Progress(p.Count+p.passed, p.Total)
	}
}

// remove deletes messages that were taken, or else renewed, from the error queue.
// A pack goes with the last of its messages.
func (p *pass) remove(messages []*parked, taken bool) error {
	deliveries := make([]*amqp.Delivery, 0, len(messages))
	for _, m := range messages {
		if m.gone = true; m.pack == nil || m.pack.lose(taken) {
			deliveries = append(deliveries, m.delivery)
		}
	}
	if err := p.reader.Remove(p.settling, deliveries); err != nil || len(messages) == 0 {
		return err
	}
	if taken {
		p.Count, p.lastID = p.Count+len(messages), messages[0].message.ID
	} else {
		p.Renewed += len(messages)
	}
	return nil
}

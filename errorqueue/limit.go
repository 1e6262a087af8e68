package errorqueue

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leveret-mq/leveret/internal/amqp/confirm"
	"github.com/leveret-mq/leveret/internal/broker/browse"
	"github.com/leveret-mq/leveret/monitoring"
)

const (
	// assumedLimit is the delivery limit that every quorum queue is taken to have,
	// unless it is found to have a lower one, or none.
	assumedLimit = 3

	// trialLasts is how long the policies are taken not to change.
	trialLasts = 10 * time.Second

	// apiWait is short, since a call can mostly do without the management API.
	apiWait = 500 * time.Millisecond
)

// trial is what the policies were last found to allow.
type trial struct {
	limit int
	at    time.Time
}

// learnLimit finds out whether messages must be renewed, and when. It runs before
// any is taken: trouble that was found later would cost a message one of its
// deliveries at each try.
func (p *pass) learnLimit(ctx context.Context) error {
	unasked := p.askLimit(ctx, apiWait)
	if !p.reader.Hazards.Counts {
		return nil
	}
	err := p.findWayBack(ctx)
	if errors.Is(err, ErrUnsafe) && unasked != nil { // Only the API can save this call.
		if unasked = p.askLimit(ctx, probeWait); unasked != nil {
			return fmt.Errorf("%w; the management API might show that it has no such limit, but: %s", err, unasked.Error())
		} else if !p.reader.Hazards.Counts {
			return nil
		}
	}
	if err != nil {
		return err
	}
	last := p.trial.Load()
	if last == nil || time.Since(last.at) > trialLasts {
		limit, err := p.tryLimit(ctx)
		if err != nil { // The user may not make queues, or the vhost has room for no more.
			limit = assumedLimit
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		last = &trial{limit, time.Now()}
		p.trial.Store(last)
	}
	p.allow(min(last.limit, p.reader.Hazards.Limit))
	return nil
}

// learnLimitLate is for a purge of everything that meets a message which stays, such
// as one of another queue. If the broker takes no copies the purge goes on, as it may
// be what ends an alarm, and fails only at a message that needs renewing.
func (p *pass) learnLimitLate(ctx context.Context) {
	p.limitPutOff = false
	p.fetching.Wait() // It reads the hazards.
	if p.learnLimit(ctx) != nil {
		p.allow(min(assumedLimit, p.reader.Hazards.Limit))
	}
}

// askLimit corrects the reader's hazards by what the management API shows.
func (p *pass) askLimit(ctx context.Context, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	limit, err := p.api.DeliveryLimit(ctx, p.cfg.ErrorQueue)
	if err == nil {
		hazards := &p.reader.Hazards
		hazards.Counts, hazards.Limit = !limit.None, min(hazards.Limit, limit.Most)
	}
	return err
}

// tryLimit uses the publishing socket. A broker that is too busy to make a queue
// closes the connection, and the other socket holds the consumers' messages.
func (p *pass) tryLimit(ctx context.Context) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, probeWait)
	defer cancel()
	session, err := p.client.Publishing.Session(ctx)
	if err != nil {
		return 0, err
	}
	return browse.TryLimit(ctx, session, p.cfg.ErrorQueue, assumedLimit, func(twin string) error {
		if err := p.openWayTo(ctx, twin); err != nil {
			return err
		}
		return p.client.Pipeline.Publish(ctx, &confirm.Message{Exchange: p.way.exchange, Key: twin, Mandatory: true})
	})
}

// warnOfLoss names a limit that could not be learnt beforehand, or was wrongly vouched against.
func (p *pass) warnOfLoss(ctx context.Context, missing int) {
	if missing > 0 {
		p.client.Monitor.Observe(ctx, monitoring.Event{Kind: monitoring.Warning, Queue: p.cfg.Queue, Err: fmt.Errorf(
			"%d of the messages that were read did not come back to %q; unless they expired or another reader took them, "+
				"a delivery limit dropped them, so check the queue's policies before the next look", missing, p.cfg.ErrorQueue)})
	}
}

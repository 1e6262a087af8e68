package consume

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/broker/pack"
	"github.com/leveret-mq/leveret/internal/broker/wire"
	"github.com/leveret-mq/leveret/internal/consume/attempt"
	"github.com/leveret-mq/leveret/internal/consume/dispatch"
	"github.com/leveret-mq/leveret/internal/consume/flow"
	"github.com/leveret-mq/leveret/internal/consume/handover"
	"github.com/leveret-mq/leveret/internal/consume/settle"
	"github.com/leveret-mq/leveret/monitoring"
)

// parcel is one delivery, opened into its messages.
type parcel struct {
	settle.Delivery
	from   *subscription
	whole  wire.Received // The delivery itself. For a pack, that is none of its messages.
	id     string        // The id that it came with, if any.
	damage error         // Why a pack could not be opened.
	jobs   []job
	single [1]job // The memory of jobs, unless there are several.

	open, left atomic.Int32 // Messages that are still being worked on, and that were left undone.
	recalled   int          // Recall's own.
}

type job = dispatch.Job[message]

// message belongs to whichever stage has its job.
type message struct {
	*wire.Received
	parcel  *parcel
	watched string // Its name in the journal, if that watches it.
	left    bool   // It is undone, and has to go back to the queue.
}

func parcelOf(d *settle.Delivery) *parcel { return d.Contents.(*parcel) }

// unwrap opens a delivery.
func (s *subscription) unwrap(d *amqp.Delivery) *settle.Delivery {
	p := &parcel{from: s, whole: wire.Receive(d), id: d.MessageId}
	p.jobs, p.single[0].Value = p.single[:], message{Received: &p.whole, parcel: p}
	if pack.Is(d) {
		var messages []wire.Received
		if messages, p.damage = pack.Open(d); p.damage == nil {
			p.jobs = make([]job, len(messages))
			for i := range messages {
				p.jobs[i].Value = message{Received: &messages[i], parcel: p}
			}
		}
	}
	p.open.Store(int32(len(p.jobs)))
	p.Tag, p.Size, p.Messages, p.Returns, p.Redelivered, p.Contents = d.DeliveryTag, len(d.Body), len(p.jobs), p.whole.Returns, d.Redelivered, p
	return &p.Delivery
}

// Begin implements flow.Work. Most messages go to the dispatcher, and a few are
// dealt with unrun.
func (s *subscription) Begin(d *settle.Delivery) {
	p, e := parcelOf(d), s.run.engine
	if s.journal == nil && len(p.jobs) > 1 && p.Returns >= flow.SuspectAt {
		for i := range p.jobs { // As plain messages, they can be told apart.
			s.copyUnrun(&p.jobs[i], 0)
		}
		return
	}
	if p.Redelivered && e.cfg.Work.Classic {
		e.warnedOfClassic.Do(func() {
			e.runner.Warn(s.ctx, &p.whole, p.whole.Attempts+1, errors.New("this message is delivered again, as is usual after a restart; "+
				"but a classic queue counts no deliveries, so one that kills the process is never parked, and a quorum queue would do that"))
		})
	}
	inherited := ""
	if s.journal != nil && p.Redelivered {
		inherited = handover.Name(p.id, &p.whole)
	} else if s.journal != nil {
		s.journal.CaughtUp()
	}

	for i := range p.jobs {
		j := &p.jobs[i]
		m := j.Value.Received
		if early := e.queue.Early(m); early > 0 {
			e.runner.Warn(s.ctx, m, m.Attempts+1, fmt.Errorf("a delayed message came %v early, and is delayed again; "+
				"the cause is a message-ttl policy on the delay queues, a deleted one, or a sender whose clock is ahead", early))
			s.copyUnrun(j, early)
			continue
		}
		var refusal *attempt.Result
		switch {
		case p.damage != nil:
			refusal = new(attempt.Refusal(monitoring.ReasonUndecodable, p.damage))
		case s.journal == nil && p.Returns >= flow.ParkAt:
			refusal = crashed(p.Returns, "it was held by")
		case inherited != "":
			var done bool
			if refusal, done = s.inherit(j, handover.Within(inherited, i)); done {
				p.done()
				continue
			}
		}
		if refusal == nil {
			j.Key, refusal = e.runner.Screen(m)
		}
		if refusal != nil {
			s.conclude(j, &attempt.Ended{Result: *refusal, Context: context.Background(), Attempt: m.Attempts + 1})
			continue
		}
		j.Unbatched, j.Urgent = e.runner.RunsAlone(m), s.journal == nil && p.Returns >= flow.SuspectAt
		s.jobs = append(s.jobs, j)
	}
	s.run.dispatcher.Add(s.jobs...)
	clear(s.jobs)
	s.jobs = s.jobs[:0]
}

func crashed(deaths int, how string) *attempt.Result {
	return new(attempt.Refusal(monitoring.ReasonCrashed, fmt.Errorf("not run again: %s %d consumers that died or lost their connection, so it may be "+
		"crashing the process. It can be innocent, if they died of something else; a replay runs it", how, deaths)))
}

// Recall implements flow.Work.
func (s *subscription) Recall(whole bool) {
	jobs := s.run.dispatcher.Recall()
	for _, j := range jobs {
		j.Value.parcel.recalled++
	}
	var spared []*job
	for _, j := range jobs {
		if p := j.Value.parcel; whole && p.recalled < len(p.jobs) {
			spared = append(spared, j)
		} else {
			p.leave(j)
		}
	}
	for _, j := range spared {
		j.Value.parcel.recalled = 0
	}
	s.run.dispatcher.Add(spared...)
}

// Renew implements flow.Work.
func (s *subscription) Renew(d *settle.Delivery) {
	if s.run.engine.client.Publishing.Health() != nil { // The copy would only keep a stop waiting.
		d.Return()
		return
	}
	s.warnOfLostPlace(parcelOf(d), "a message that has been given back many times")
	s.copier.Try(&renewal{parcelOf(d)})
}

// warnOfLostPlace is for a copy that breaks the order which one worker otherwise keeps.
func (s *subscription) warnOfLostPlace(p *parcel, what string) {
	if e := s.run.engine; e.inOrder() {
		e.runner.Warn(s.ctx, &p.whole, p.whole.Attempts+1, fmt.Errorf("%s goes to the end of the queue, out of order; Config.SingleActive would keep its place", what))
	}
}

// Drop implements flow.Work.
func (s *subscription) Drop(d *settle.Delivery) {
	p := parcelOf(d)
	p.whole.Body, p.jobs = nil, nil
}

// leave ends the work on a message without a result.
func (p *parcel) leave(j *job) {
	p.from.unwatch(j)
	j.Value.left = true
	p.left.Add(1)
	p.done()
}

// done ends the work on one message, and after the last one finishes the delivery.
// Of a pack that is partly done, the rest become plain messages, so that none runs
// twice. Where that would change an order that is promised, the journal names those
// that are done instead.
func (p *parcel) done() {
	if p.open.Add(-1) > 0 {
		return
	}
	switch left := p.left.Load(); {
	case left == 0:
		p.Ack()
	case int(left) == len(p.jobs), p.from.journal != nil, p.from.ctx.Err() != nil:
		p.Return()
	default:
		p.from.warnOfLostPlace(p, "the rest of a part-done pack")
		p.left.Store(0)
		p.open.Store(left)
		var rest []*job
		for i := range p.jobs {
			if j := &p.jobs[i]; j.Value.left {
				j.Value.left, rest = false, append(rest, j)
			}
		}
		for _, j := range rest {
			p.from.copyUnrun(j, 0)
		}
	}
}

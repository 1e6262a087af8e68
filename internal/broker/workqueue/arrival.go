package workqueue

import (
	"fmt"
	"time"

	"github.com/leveret-mq/leveret/internal/broker/ladder"
	"github.com/leveret-mq/leveret/internal/broker/pack"
	"github.com/leveret-mq/leveret/internal/broker/wire"
)

const (
	lateAfter     = 15 * time.Second
	keptOutAfter  = time.Minute // The broker offers a refused message again only after three.
	tellLateEvery = 10 * time.Minute
)

// Early looks at a delivery before it runs, and returns how much too soon a delayed
// one has come, or zero. The copy of an early one must be made from the same r. It
// warns of one that is late, or that no configured binding explains.
func (q *Queue) Early(r *wire.Received) time.Duration {
	if err := q.strays.check(r); err != nil {
		q.warn(err)
	}
	keptOut := q.keptOut(r)
	if !r.Waited.Stamped() {
		return 0
	}
	now := time.Now()
	if late := r.Waited.Overdue(); late > lateAfter || keptOut > keptOutAfter {
		q.tellLate(late+keptOut, now.UnixNano())
	}
	left := min(r.Waited.Left(now), ladder.Max)
	r.Waited.Cut, r.Waited.Seen = left > 0, true
	return left
}

// WasEmpty notes that the queue has had nothing to deliver until now.
func (q *Queue) WasEmpty() { q.emptyAt.Store(time.Now().Unix()) }

// keptOut returns how long, at least, r was outside the queue after its wait had
// ended. AMQP has no count of what a full queue refuses. But either the queue runs
// empty meanwhile, or later messages get in first, which shows in a queue's own order.
func (q *Queue) keptOut(r *wire.Received) time.Duration {
	if r.Redelivered || r.Waited.Seen {
		return 0
	}
	outside := q.emptyAt.Load()
	if r.Priority == 0 && r.ContentType != pack.ContentType {
		newest := q.newest.Load()
		if at := r.Timestamp.Unix(); at > newest && at <= time.Now().Unix() {
			q.newest.Store(at)
		}
		outside = max(outside, newest)
	}
	return r.Waited.EndedBefore(time.Unix(outside, 0))
}

func (q *Queue) tellLate(late time.Duration, now int64) {
	if last := q.toldLate.Load(); time.Duration(now-last).Abs() > tellLateEvery && q.toldLate.CompareAndSwap(last, now) {
		q.warn(fmt.Errorf("a delay or retry came %v late: a full queue refused it, the broker was down or overloaded, "+
			"a fixed back-off was lowered while retries waited, or a sender's clock is wrong", late.Round(time.Second)))
	}
}

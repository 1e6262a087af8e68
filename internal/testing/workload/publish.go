package workload

import (
	"context"
	"errors"
	"strconv"
	"sync"

	"golang.org/x/time/rate"

	"github.com/leveret-mq/leveret/publisher"
)

// batchSizes has an entry for each publishing goroutine.
var batchSizes = [...]int{1, 1, 10, 50}

// Publish publishes new jobs, up to perSecond of them, until stop is called.
// stop ends the publishes in flight, and waits for them. It is harmless twice.
func (l *Ledger) Publish(ctx context.Context, pub publisher.Publisher, perSecond int) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	pacer := rate.NewLimiter(rate.Limit(perSecond), batchSizes[len(batchSizes)-1])
	var wg sync.WaitGroup
	sizes := batchSizes[:]
	if l.Ordered {
		sizes = []int{20} // With one caller, the order of the ids is the queue's.
	}
	for _, size := range sizes {
		wg.Go(func() {
			for pacer.WaitN(ctx, size) == nil {
				l.PublishBatch(ctx, pub, size)
			}
		})
	}
	return func() {
		cancel()
		wg.Wait()
	}
}

// PublishBatch publishes size new jobs in one call.
func (l *Ledger) PublishBatch(ctx context.Context, pub publisher.Publisher, size int) {
	jobs, msgs := make([]Job, size), make([]publisher.Message, size)
	for i := range jobs {
		jobs[i] = l.issue()
		msgs[i] = publisher.Message{Queue: l.Queue, Body: jobs[i], Delay: l.plan(jobs[i]).waits[0]}
		if l.Ordered {
			msgs[i].Headers = map[string]any{keyHeader: strconv.Itoa(jobs[i].ID % keys)}
		}
	}
	failures := make([]error, size)
	if batch, ok := errors.AsType[*publisher.BatchError](pub.Publish(ctx, msgs...)); ok {
		for _, f := range batch.Failed {
			failures[f.Index] = f.Err
		}
	}
	for i, job := range jobs {
		l.answered(job.ID, failures[i])
	}
}

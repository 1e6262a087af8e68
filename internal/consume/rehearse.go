package consume

import (
	"context"
	"sync"

	"github.com/leveret-mq/leveret/internal/broker/wire"
	"github.com/leveret-mq/leveret/internal/consume/attempt"
	"github.com/leveret-mq/leveret/internal/consume/dispatch"
)

// rehearsal is what lasts from one [Engine.Rehearse] to the next.
type rehearsal struct {
	once    sync.Once
	holds   holds
	breaker *dispatch.Breaker
}

// part is one message of a rehearsal.
type part struct {
	*wire.Received
	index, runs int
}

// Rehearse takes messages through their attempts without a broker, one run at a time
// and with no waits, for the mock. It tells each result and what followed, until all
// are done with or have had maxRuns.
func (e *Engine) Rehearse(ctx context.Context, messages []*wire.Received, maxRuns int, tell func(index int, end *attempt.Ended, d *attempt.Decision)) {
	e.rehearsal.once.Do(func() {
		e.rehearsal.holds.runner = e.runner
		e.rehearsal.breaker = e.newBreaker(&e.rehearsal.holds)
	})
	dispatcher := dispatch.New[part](dispatch.Config{BatchSize: e.cfg.Dispatch.BatchSize, Breaker: e.rehearsal.breaker}, nil)
	defer dispatcher.Close()
	conclude := func(j *dispatch.Job[part], end *attempt.Ended) {
		p := &j.Value
		d := e.runner.Decide(p.Received, &end.Result, j.Key != "")
		e.runner.Report(p.Received, end, &d)
		if d.Action != attempt.Rerun {
			p.runs++
			tell(p.index, end, &d)
		}
		switch j.Unbatched = d.Action == attempt.Rerun || e.runner.RunsAlone(p.Received); {
		case d.Action == attempt.Ack || d.Action == attempt.Park:
			dispatcher.Release(j)
		case p.runs >= maxRuns: // It goes on holding its key.
		case j.Key == "":
			dispatcher.Add(j)
		default:
			dispatcher.Again(j)
		}
	}
	for i, m := range messages {
		j := &dispatch.Job[part]{Value: part{Received: m, index: i}}
		var refusal *attempt.Result
		if j.Key, refusal = e.runner.Screen(m); refusal != nil {
			conclude(j, &attempt.Ended{Result: *refusal, Context: ctx, Attempt: 1})
		} else {
			dispatcher.Add(j)
		}
	}

	worker := e.runner.Worker()
	defer worker.Close()
	run := func(jobs []*dispatch.Job[part]) (outcome dispatch.Outcome) {
		batch := make([]*wire.Received, len(jobs))
		for i, j := range jobs {
			batch[i] = j.Value.Received
		}
		worker.Run(ctx, batch, func(ends []attempt.Ended) {
			for i := range ends {
				conclude(jobs[i], &ends[i])
			}
			outcome = outcomeOf(ends)
		})
		return outcome
	}
	for ready := true; ready && ctx.Err() == nil; {
		ready = dispatcher.Step(run)
	}
}

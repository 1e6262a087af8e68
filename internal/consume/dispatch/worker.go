package dispatch

import "time"

// wake sends one more worker on its way, if there is a run for it. That worker
// wakes the next.
func (d *Dispatcher[T]) wake() {
	switch {
	case d.idle == 0 && d.unstarted == 0, d.startable() <= d.coming:
	case d.idle > 0:
		d.idle--
		d.coming++
		d.wakeUp.Signal()
	default:
		d.unstarted--
		d.coming++
		d.workers.Go(d.work)
	}
}

// work is a worker's goroutine. It starts counted as coming.
func (d *Dispatcher[T]) work() {
	worker := d.newWorker()
	defer worker.Close()
	var (
		jobs   []*Job[T]
		waited time.Duration
		probe  bool
	)
	defer func() {
		if len(jobs) > 0 { // A handler ended this goroutine, as t.FailNow does.
			d.finish(Failed, probe)
			if d.open.Err() == nil {
				d.unstarted++
				d.wake()
			}
			d.mu.Unlock()
		}
	}()

	d.mu.Lock()
	d.coming--
	for d.await(&waited) {
		jobs, probe = d.take(jobs)
		d.wake()
		d.mu.Unlock()
		outcome := worker.Run(jobs, waited)
		clear(jobs)
		jobs = jobs[:0]
		d.finish(outcome, probe)
	}
	d.mu.Unlock()
}

// Step is for a dispatcher with no workers of its own. It gives the next run to run,
// on the caller's goroutine and with no wait for a batch to fill or for the breaker.
// It reports false if no job is ready.
func (d *Dispatcher[T]) Step(run func([]*Job[T]) Outcome) bool {
	d.mu.Lock()
	if d.ready.len == 0 {
		d.mu.Unlock()
		return false
	}
	jobs, probe := d.take(nil)
	d.mu.Unlock()
	d.finish(run(jobs), probe)
	d.mu.Unlock()
	return true
}

// finish ends a run, and returns with the lock held.
func (d *Dispatcher[T]) finish(outcome Outcome, probe bool) {
	if d.gate != nil {
		d.gate.leave()
	}
	d.cfg.Breaker.Note(outcome, probe)
	d.mu.Lock()
	d.running--
	d.exclusive = false
}

// await waits, with the lock held, until this worker may take a run. It reports
// false once the dispatcher is closed. A worker passes the gate before it takes
// its jobs, so that a recall finds all that has not started.
func (d *Dispatcher[T]) await(waited *time.Duration) bool {
	for {
		switch {
		case d.gate == nil && d.startable() > 0:
			return true
		case d.open.Err() != nil:
			return false
		case d.gate == nil || d.startable() <= d.coming:
			d.idle++
			d.wakeUp.Wait()
			d.coming--
			continue
		}
		d.coming++
		d.wake()
		d.mu.Unlock()
		began := time.Now()
		entered := d.gate.enter(d.open)
		*waited = time.Since(began)
		d.mu.Lock()
		d.coming--
		if entered && d.startable() > 0 {
			return true
		} else if entered {
			d.gate.leave()
		}
	}
}

package consumer

import "sync"

// inbox holds the jobs that wait for a worker. The prefetch bounds it. A channel
// with room for the largest window would be most of an idle consumer's memory.
type inbox struct {
	mu        sync.Mutex
	arrived   sync.Cond
	jobs      []*job
	idle      int // Workers in take that no put has woken yet.
	unstarted int // Workers that have not been needed yet.
	closed    bool
}

func newInbox(workers int) *inbox {
	in := &inbox{unstarted: workers}
	in.arrived.L = &in.mu
	return in
}

// put adds j, and reports whether the caller has to start a worker for it.
func (in *inbox) put(j *job) (start bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.jobs = append(in.jobs, j)
	switch {
	case in.idle > 0:
		in.idle--
		in.arrived.Signal()
	case in.unstarted > 0:
		in.unstarted--
		return true
	}
	return false
}

// take waits for the oldest job. It returns nil once the inbox is closed and empty.
func (in *inbox) take() (j *job) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for len(in.jobs) == 0 {
		if in.closed {
			return nil
		}
		in.idle++
		in.arrived.Wait()
	}
	j, in.jobs[0] = in.jobs[0], nil
	in.jobs = in.jobs[1:]
	return j
}

// takeAll empties the inbox without waiting.
func (in *inbox) takeAll() (jobs []*job) {
	in.mu.Lock()
	defer in.mu.Unlock()
	jobs, in.jobs = in.jobs, nil
	return jobs
}

func (in *inbox) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
	in.arrived.Broadcast()
}

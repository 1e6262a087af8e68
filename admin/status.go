package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/leveret-mq/leveret/internal/broker/ladder"
	"github.com/leveret-mq/leveret/internal/broker/pause"
	"github.com/leveret-mq/leveret/internal/broker/topology"
	"github.com/leveret-mq/leveret/internal/broker/wire"
)

// pauseSpread is how long a pause may take to reach every process.
const pauseSpread = 2 * time.Second

// Status returns the state of one work queue, or [ErrNotFound].
func (a *Admin) Status(ctx context.Context, queue string) (Queue, error) {
	r, _, err := a.report(ctx, []string{queue})
	if err != nil {
		return Queue{}, err
	}
	q := r.Queues[0]
	if !q.Exists {
		return q, fmt.Errorf("admin: %w: %q", ErrNotFound, q.Name)
	}
	q.Notes = append(q.Notes, r.Notes...)
	return q, nil
}

// Queues returns the state of every work queue in the vhost, by name. Without
// the management API it gives [ErrNoManagement].
func (a *Admin) Queues(ctx context.Context) ([]Queue, error) {
	r, _, err := a.report(ctx, nil)
	return r.Queues, err
}

// Report returns the state of the named work queues, missing or not, and of the
// delay ladder. With no names it is like [Admin.Queues]. It creates nothing.
func (a *Admin) Report(ctx context.Context, queues ...string) (Report, error) {
	r, s, err := a.report(ctx, queues)
	if err != nil {
		return Report{}, err
	}
	if err := a.countLadder(ctx, &r, s); err != nil {
		return Report{}, fmt.Errorf("admin: %w", err)
	}
	return r, nil
}

func (a *Admin) report(ctx context.Context, queues []string) (Report, *survey, error) {
	names, err := a.names(queues...)
	if err != nil {
		return Report{}, nil, err
	}
	r := Report{Time: time.Now().UTC().Truncate(time.Millisecond), Queues: []Queue{}}
	s, err := a.survey(ctx, names)
	switch {
	case err != nil && len(names) == 0:
		return Report{}, nil, fmt.Errorf("admin: cannot find the queues, which AMQP does not list: %w", err)
	case err != nil:
		r.Notes = append(r.Notes, fmt.Sprintf(
			"Running messages, rates, consuming processes and overdue messages (due, but refused by a full queue) are unknown, because %v.", err))
	case s.partial != nil:
		r.Notes = append(r.Notes, fmt.Sprintf("The consuming processes are unknown: %v.", s.partial))
	}

	var parts, high []string
	for _, name := range s.names {
		parts = append(parts, name, name+topology.RetrySuffix, a.errorQueue(name, s.errorQueues), name+pause.Suffix)
		high = append(high, name+topology.HighRetrySuffix)
	}
	if s.queues == nil && slices.ContainsFunc(high, a.absent.lately) {
		r.Notes = append(r.Notes, "Without the API, the first retry or delay with a high priority may take a minute to be counted.")
	}
	all, err := a.count(ctx, &s, parts, high)
	if err != nil {
		return Report{}, nil, fmt.Errorf("admin: %w", err)
	}
	for _, name := range s.names {
		q := describe(name, a.errorQueue(name, s.errorQueues), all)
		s.add(&q, a.client.Ladder.Prefix())
		if err := a.callRoll(ctx, &s, &q); err != nil {
			return Report{}, nil, fmt.Errorf("admin: %w", err)
		}
		a.readPause(ctx, &q, all[name+pause.Suffix])
		r.Queues = append(r.Queues, q)
	}
	return r, &s, nil
}

// count asks for no queue that is known to be missing, since the broker would log
// an error. Those that are made on first use are mostly missing.
func (a *Admin) count(ctx context.Context, s *survey, usual, firstUse []string) (map[string]counts, error) {
	all, ask := map[string]counts{}, []string{}
	for i, name := range slices.Concat(usual, firstUse) {
		switch _, seen := all[name]; {
		case seen:
		case len(name) > wire.MaxName, s.lacks(name), s.queues == nil && i >= len(usual) && a.absent.lately(name):
			all[name] = missing
		case s.down(name) != nil:
			all[name] = counts{why: s.down(name)}
		default:
			all[name], ask = counts{}, append(ask, name)
		}
	}
	answers, err := a.counter.count(ctx, ask)
	maps.Copy(all, answers)
	for _, name := range firstUse {
		if answers[name].missing {
			a.absent.note(name)
		}
	}
	return all, err
}

func describe(name, errorQueue string, all map[string]counts) Queue {
	work, retry, high := all[name], name+topology.RetrySuffix, name+topology.HighRetrySuffix
	q := Queue{
		Name: name, Exists: !work.missing, Ready: work.ready, Consumers: work.consumers,
		Retrying: all[retry].ready.plus(all[high].ready), Parked: all[errorQueue].ready,
		Notes: uncounted(all, name, retry, high, errorQueue),
	}
	if errorQueue != name+topology.ErrorSuffix {
		q.ErrorQueue = errorQueue
	}
	if all[errorQueue].missing {
		if q.Parked = (Count{}); q.Exists {
			q.Notes = append(q.Notes, fmt.Sprintf("There is no queue %q. If %q has a custom error queue, name it.", errorQueue, name))
		}
	}
	return q
}

func uncounted(all map[string]counts, names ...string) (notes []string) {
	for _, name := range names {
		if why := all[name].why; why != nil {
			notes = append(notes, fmt.Sprintf("Queue %q cannot be counted: %v.", name, why))
		}
	}
	return notes
}

// callRoll corrects the number of consumers. A quorum queue goes on counting a
// subscription that was replaced until its messages are settled.
func (a *Admin) callRoll(ctx context.Context, s *survey, q *Queue) error {
	if q.Consumers.N < 2 {
		return nil
	}
	roll := q.Name + pause.RollSuffix
	all, err := a.count(ctx, s, []string{roll}, nil)
	listed := s.listedConsumers(q)
	present := max(listed, all[roll].consumers.N)
	if present == 0 || present >= q.Consumers.N {
		return err
	}
	if listed == 0 {
		q.Notes = append(q.Notes, fmt.Sprintf(
			"The broker counts %v subscriptions to %q. Those not shown are being replaced, or belong to other software or an older release.", q.Consumers, q.Name))
	}
	q.Consumers = known(present)
	return nil
}

func (a *Admin) readPause(ctx context.Context, q *Queue, store counts) {
	state, err := pause.State{}, store.why
	if store.ready.N+store.consumers.N > 0 {
		state, err = a.pauses.Read(ctx, q.Name)
	}
	if q.PauseUnknown = err != nil; q.PauseUnknown {
		q.Notes = append(q.Notes, fmt.Sprintf("Whether %q is paused is unknown: %v.", q.Name, err))
	}
	if !state.Paused {
		return
	}
	q.Pause = &Paused{Reason: state.Reason, User: state.User, Since: state.Since, Until: state.Until}
	if q.Consumers.N > 0 && time.Since(state.Since) > pauseSpread {
		q.Notes = append(q.Notes, fmt.Sprintf(
			"Queue %q is paused and still has consumers. They are finishing their handlers, or do not know of pauses.", q.Name))
	}
}

func (a *Admin) countLadder(ctx context.Context, r *Report, s *survey) error {
	prefix := a.client.Ladder.Prefix()
	lost := prefix + ladder.UndeliverableSuffix
	all, err := a.count(ctx, s, []string{lost}, nil)
	if err != nil {
		return err
	}
	r.Delayed, r.Undeliverable, r.Overdue = known(0), all[lost].ready, s.overdue(s.ladder(prefix)...)
	notes := uncounted(all, lost)
	for _, prefix := range ladder.Sets(prefix) {
		var levels []string
		for k := range ladder.Levels {
			levels = append(levels, ladder.LevelName(prefix, k))
		}
		if all, err = a.countLevels(ctx, s, levels); err != nil {
			return err
		}
		for _, level := range all {
			r.Delayed = r.Delayed.plus(level.ready)
		}
		notes = append(notes, uncounted(all, levels...)...)
	}
	r.Notes = append(r.Notes, notes[:min(1, len(notes))]...) // One cause mostly hits them all.
	return nil
}

// countLevels notices at once a ladder that grows, which it does from the bottom
// up, and asks for few levels that are missing.
func (a *Admin) countLevels(ctx context.Context, s *survey, levels []string) (map[string]counts, error) {
	next := len(levels)
	for next > 0 && a.absent.lately(levels[next-1]) {
		next--
	}
	if next == len(levels) {
		return a.count(ctx, s, nil, levels)
	}
	all, err := a.count(ctx, s, levels[next:next+1], levels)
	if err != nil || all[levels[next]].missing {
		return all, err
	}
	a.absent.forget(levels)
	return a.count(ctx, s, nil, levels)
}

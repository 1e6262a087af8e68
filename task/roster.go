package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/internal/pace"
	"github.com/leveret-mq/leveret/internal/text"
	"github.com/leveret-mq/leveret/monitoring"
)

const (
	refreshTimeout = 30 * time.Second
	startsAtOnce   = 8
)

var errNoQueues = errors.New("there are no queues to read: the source of queue names has none")

// roster is the set of queues that a worker reads, from one Start to its Stop.
type roster struct {
	*Worker

	open, life       context.Context // A stop ends the first at once, and the second last.
	endOpen, endLife context.CancelFunc
	watching         sync.WaitGroup
	draining         sync.WaitGroup

	mu      sync.Mutex
	sourced map[string]*consumer.Consumer // Those of the QueueSource.
	leaving map[*consumer.Consumer]bool
}

func newRoster(w *Worker) *roster {
	r := &roster{Worker: w, sourced: map[string]*consumer.Consumer{}, leaving: map[*consumer.Consumer]bool{}}
	r.life, r.endLife = context.WithCancel(context.Background())
	r.open, r.endOpen = context.WithCancel(r.life)
	return r
}

func (r *roster) start(ctx context.Context) error {
	names, err := r.ask(ctx)
	if err != nil {
		return err
	}
	if err := each(r.fixed, startsAtOnce, func(c *consumer.Consumer) error { return c.Start(ctx) }); err != nil {
		return err
	}
	if r.cfg.QueueSource == nil {
		return nil
	}
	// One bad name in a set that many workers share must not keep them all down.
	trouble := r.match(ctx, names)
	if len(r.reading()) == 0 || trouble != nil && ctx.Err() != nil {
		return trouble
	}
	r.watching.Go(func() { r.watch(trouble) })
	return nil
}

func (r *roster) watch(trouble error) {
	for reported := ""; ; {
		if now := text.OfError(trouble, 4096); now != reported {
			if reported = now; trouble != nil {
				r.monitor.Observe(r.open, monitoring.Event{Kind: monitoring.Warning, Err: trouble})
			}
		}
		if !pace.Sleep(r.open, r.cfg.Refresh) {
			return
		}
		if trouble = r.refresh(); r.open.Err() != nil {
			return
		}
	}
}

func (r *roster) refresh() error {
	ctx, cancel := context.WithTimeout(r.open, refreshTimeout)
	defer cancel()
	names, err := r.ask(ctx)
	if err != nil {
		return err
	}
	return r.match(ctx, names)
}

// ask returns the source's queues that are not among the fixed ones.
func (r *roster) ask(ctx context.Context) ([]string, error) {
	if r.cfg.QueueSource == nil {
		return nil, nil
	}
	names, err := r.cfg.QueueSource(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the names of the queues: %w", err)
	}
	names = slices.DeleteFunc(distinct(names), func(name string) bool { return slices.Contains(r.cfg.Queues, name) })
	if total := len(names) + len(r.fixed); total > maxQueues {
		return nil, fmt.Errorf("%d queues are named, and the limit for one worker is %d", total, maxQueues)
	}
	return names, nil
}

// match makes names the sourced queues, as far as it can.
func (r *roster) match(ctx context.Context, names []string) error {
	r.mu.Lock()
	for name, c := range r.sourced {
		if _, wanted := slices.BinarySearch(names, name); !wanted {
			delete(r.sourced, name)
			r.leaving[c] = true
			r.draining.Go(func() { r.drain(c) })
		}
	}
	missing := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return r.sourced[name] != nil })
	r.mu.Unlock()
	if len(names)+len(r.fixed) == 0 {
		return errNoQueues
	}
	return each(missing, startsAtOnce, func(name string) error {
		c, err := r.newConsumer(name)
		if err != nil {
			return err
		}
		if err := c.Start(ctx); err != nil {
			return err
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.sourced[name] = c
		return nil
	})
}

// drain gives the tasks of a dropped queue all the time that they need.
func (r *roster) drain(c *consumer.Consumer) {
	_ = c.Stop(r.life) // It fails only after a Stop of the worker, which reports that.
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.leaving, c)
}

func (r *roster) reading() []*consumer.Consumer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.AppendSeq(slices.Clone(r.fixed), maps.Values(r.sourced))
}

func (r *roster) stop(ctx context.Context) error {
	r.endOpen()
	err := r.stopConsumers(ctx) // This does not wait for a source that is slow to give up.
	r.watching.Wait()
	err = cmp.Or(err, r.stopConsumers(ctx)) // The watcher may have started one more.
	r.endLife()
	r.draining.Wait()
	return err
}

func (r *roster) stopConsumers(ctx context.Context) error {
	all := r.reading()
	r.mu.Lock()
	all = slices.AppendSeq(all, maps.Keys(r.leaving))
	r.mu.Unlock()
	return each(all, -1, func(c *consumer.Consumer) error { return c.Stop(ctx) })
}

// each runs do on the items side by side, and joins the errors in their order.
// A limit of -1 means all at once.
func each[T any](items []T, limit int, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(limit)
	errs := make([]error, len(items))
	for i, item := range items {
		group.Go(func() error {
			errs[i] = do(item)
			return nil
		})
	}
	_ = group.Wait()
	return errors.Join(errs...)
}

// distinct returns names trimmed and sorted, without blanks and repeats.
func distinct(names []string) []string {
	var all []string
	for _, name := range names {
		if name = text.Trim(name); name != "" {
			all = append(all, name)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

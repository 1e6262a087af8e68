package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/internal/lifecycle"
	"github.com/leveret-mq/leveret/internal/pace"
	"github.com/leveret-mq/leveret/internal/testing/childproc"
	"github.com/leveret-mq/leveret/internal/testing/faultproxy"
	"github.com/leveret-mq/leveret/internal/testing/rabbitnode"
	"github.com/leveret-mq/leveret/internal/testing/workload"
	"github.com/leveret-mq/leveret/publisher"
)

// streams are the audited traffic, with their fifths of the rate.
var (
	streams = []workload.Stream{workload.Plain, {Queue: "batched", Batched: true}, {Queue: "ordered", Ordered: true}}
	fifths  = []int{3, 1, 1}
)

// The steady queue always has a backlog, so every process should keep its workers busy.
const (
	steadyQueue   = "steady"
	steadyWorkers = 8
	steadyJob     = 100 * time.Millisecond
)

const amazonMQPolicy = `{"max-length": 8000000, "overflow": "reject-publish"}`

// rig is the system under test. Every client reaches the broker through proxy.
type rig struct {
	options
	ledgers   []*workload.Ledger // Those of streams, then one for each queue that a fault declared.
	gauges    []*gauge           // One for each child.
	stopwatch stopwatch
	started   atomic.Int64   // How many children have got through their start.
	cutOff    sync.WaitGroup // Publishes that a fault interrupted.

	node      *rabbitnode.Node
	proxy     *faultproxy.Proxy
	conn      *connection.Connection
	publisher *halfPacked
	children  []*childproc.Process
}

func newRig(o options) *rig {
	r := &rig{options: o, children: make([]*childproc.Process, o.workers)}
	for _, stream := range streams {
		r.ledgers = append(r.ledgers, stream.NewLedger(o.seed))
	}
	for range o.workers {
		r.gauges = append(r.gauges, &gauge{})
	}
	return r
}

func (r *rig) start(ctx context.Context) (err error) {
	r.node, err = rabbitnode.Start(ctx, rabbitnode.Options{NoManagement: true, Advanced: workload.DeadLetterRetry(r.deadLetterRetry)})
	if err != nil {
		return err
	}
	if r.amazonMQ {
		if _, err := r.node.Ctl(ctx, "set_policy", "--apply-to", "queues", "amazon-mq", ".*", amazonMQPolicy); err != nil {
			return err
		}
	}
	if r.proxy, err = faultproxy.New(r.node.Addr()); err != nil {
		return err
	}
	if r.conn, err = r.client().connect(ctx); err != nil {
		return err
	}
	configs := []consumer.Config{{Queue: steadyQueue}, {Queue: deployQueue}, {Queue: slowdownQueue}}
	for _, stream := range streams {
		configs = append(configs, stream.Config())
	}
	for _, cfg := range configs {
		if err := consumer.Declare(ctx, r.conn, cfg); err != nil {
			return err
		}
	}
	r.publisher = &halfPacked{}
	for i := range r.publisher.both {
		if r.publisher.both[i], err = publisher.New(r.conn, publisher.Config{Pack: i == 1}); err != nil {
			return err
		}
	}
	return lifecycle.Start(ctx, r.publisher.both[:]...)
}

// halfPacked gives each call to whichever of a plain and a packing publisher has had fewer messages.
type halfPacked struct {
	both [2]*publisher.AMQP
	lead atomic.Int64 // Of the plain one.
}

func (h *halfPacked) Publish(ctx context.Context, msgs ...publisher.Message) error {
	if h.lead.Load() > 0 {
		h.lead.Add(-int64(len(msgs)))
		return h.both[1].Publish(ctx, msgs...)
	}
	h.lead.Add(int64(len(msgs)))
	return h.both[0].Publish(ctx, msgs...)
}

// publish keeps all traffic going until stop is called.
func (r *rig) publish(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var all sync.WaitGroup
	for i, share := range fifths {
		wait := r.ledgers[i].Publish(ctx, r.publisher, max(r.rate*share/5, 1))
		all.Go(func() { <-ctx.Done(); wait() })
	}
	all.Go(func() { r.feedSteady(ctx) })
	return func() { cancel(); all.Wait(); r.cutOff.Wait() }
}

// feedSteady keeps a backlog of more than the processes would fetch.
func (r *rig) feedSteady(ctx context.Context) {
	const step = 50
	for sent := 0; ctx.Err() == nil; {
		waiting := sent
		for _, g := range r.gauges {
			waiting -= g.total()
		}
		if waiting > 100*steadyWorkers*r.workers || r.publisher.Publish(ctx, timedJobs(steadyQueue, step, steadyJob)...) != nil {
			pace.Sleep(ctx, 100*time.Millisecond)
		} else {
			sent += step
		}
	}
}

func timedJobs(queue string, n int, each time.Duration) []publisher.Message {
	return slices.Repeat([]publisher.Message{{Queue: queue, Body: each}}, n)
}

func (r *rig) confirmed() (n int) {
	for _, ledger := range r.ledgers {
		n += ledger.Confirmed()
	}
	return n
}

func (r *rig) client() client { return client{Address: r.proxy.Addr(), Verbose: r.verbose} }

func (r *rig) startWorker(i int) (err error) {
	ledgers := r.ledgers
	r.children[i], err = childproc.Start(worker{r.client(), steadyQueue, steadyWorkers, streams}, func(news report) {
		switch {
		case news.Started:
			r.started.Add(1)
		case news.Run == nil:
			r.gauges[i].observe(news)
		default:
			ledgers[news.Stream].Ran(*news.Run)
			if news.Stream == 0 {
				r.stopwatch.observe(i, *news.Run)
			}
		}
	})
	return err
}

// checkWorkers fails if one has exited by itself, which the others would hide.
func (r *rig) checkWorkers() error {
	for i, child := range r.children {
		if child.Exited() {
			return fmt.Errorf("worker %d exited by itself: %w", i, child.Err())
		}
	}
	return nil
}

// close ends whatever start got as far as.
func (r *rig) close() {
	for _, child := range r.children {
		if child != nil {
			child.Kill()
		}
	}
	if r.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = r.conn.Stop(ctx)
	}
	if r.proxy != nil {
		r.proxy.Close()
	}
	if r.node != nil {
		r.node.Close()
	}
}

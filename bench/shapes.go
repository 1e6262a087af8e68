package main

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/publisher"
)

// traffic is published and consumed at once. Zero fields mean one caller with batches
// of 1,000, one queue, and otherwise what they mean in a backlog.
type traffic struct {
	backlog
	callers, batch, queues int
	style                  style
}

// shapes sets packs beside plain messages on work that is unlike the headline's.
func shapes() (all []work) {
	sized := func(n, size int) traffic { return traffic{backlog: backlog{load: load{n: n, size: size}}} }
	with := func(n int, change func(*traffic)) traffic {
		t := sized(n, 0)
		change(&t)
		return t
	}
	for _, s := range []struct {
		name string
		traffic
	}{
		{"128 bytes", sized(40000, 128)},
		{"2 KiB", sized(20000, 2<<10)},
		{"12 KiB", sized(10000, 12<<10)},
		{"100 KiB, too large to pack", with(1000, func(t *traffic) { t.size, t.batch = 100<<10, 50 })},
		{"batches of 10", with(10000, func(t *traffic) { t.batch = 10 })},
		{"8 callers", with(10000, func(t *traffic) { t.callers, t.batch = 8, 1 })},
		{"1,000 callers", with(30000, func(t *traffic) { t.callers, t.batch = 1000, 1 })},
		{"20 queues in each batch", with(30000, func(t *traffic) { t.queues = 20 })},
		{"five headers that differ", with(30000, func(t *traffic) { t.label = fiveHeaders })},
		{"classic queue", with(30000, func(t *traffic) { t.kind = consumer.Classic })},
		{"5 ms each way", with(30000, func(t *traffic) { t.via = func(l *lab) target { return l.distant } })},
		{"delayed by 125 ms", with(10000, func(t *traffic) { t.label = func(_ int, m *publisher.Message) { m.Delay = time.Millisecond } })},
		{"one in ten retried", with(30000, func(t *traffic) { t.style = flaky })},
		{"5 ms handlers, 200 workers", with(30000, func(t *traffic) { t.each, t.workers = 5*time.Millisecond, 200 })},
		{"routes", with(30000, func(t *traffic) { t.style, t.label = routed, byType })},
		{"batch handler", with(30000, func(t *traffic) { t.style = batched })},
		{"OrderBy", with(30000, func(t *traffic) { t.style, t.label, t.singleActive = ordered, byKey, true })},
	} {
		packed := s.traffic
		packed.packed, packed.n = true, 2*s.n
		all = append(all, work{name: "Packs, " + s.name, unit: perSecond, contenders: []contender{s.by(us), packed.by(usPacked)}})
	}
	return all
}

func fiveHeaders(i int, m *publisher.Message) {
	m.Headers = map[string]any{"tenant": "t" + strconv.Itoa(i%50), "seq": i, "retryable": i%2 == 0, "source": "shop", "request": strconv.Itoa(i * 7919)}
}

// flaky sends every tenth run to the back of the queue by way of a retry.
func flaky(conn *connection.Connection, cfg consumer.Config, r reading) (*consumer.Consumer, error) {
	var runs atomic.Int64
	cfg.Backoff = consumer.Fixed(time.Millisecond)
	return consumer.New(conn, cfg, func(ctx context.Context, m consumer.Message[*order]) consumer.Result {
		if m.Attempt == 1 && runs.Add(1)%10 == 0 {
			return consumer.Retry(errStorm)
		}
		return r.handler(ctx, m)
	})
}

// by times it from the first publish to the last handler.
func (t traffic) by(name string) contender {
	return contender{name, func(ctx context.Context, l *lab) (_ float64, err error) {
		batch, queues := cmp.Or(t.batch, 1000), make([]string, max(t.queues, 1))
		for i := range queues {
			if queues[i], err = l.declare(ctx, consumer.Config{QueueType: t.kind, SingleActive: t.singleActive}); err != nil {
				return 0, err
			}
		}
		n, to := l.sized(t.n, batch), t.target(l)
		all := newCountdown(n)
		to.packed = t.packed
		read := readLeveret
		if t.style != nil {
			read = t.style.read
		}
		start, stop, err := read(ctx, to, t.reading(all, queues...))
		if err != nil {
			return 0, err
		}
		c, err := connectLeveret(ctx, to)
		if err = errors.Join(err, start()); err != nil {
			return 0, err
		}
		calm(ctx)
		o, began := t.order(), time.Now()
		err = inCalls(n, batch, max(t.callers, 1), func(first int) error {
			msgs := make([]publisher.Message, batch)
			for i := range msgs {
				if msgs[i] = (publisher.Message{Queue: queues[(first+i)%len(queues)], Body: o}); t.label != nil {
					t.label(first+i, &msgs[i])
				}
			}
			return c.pub.Publish(ctx, msgs...)
		})
		if err == nil {
			err = all.wait(ctx)
		}
		rate := float64(n) / time.Since(began).Seconds()
		return rate, errors.Join(err, c.close(), stop(), l.expect(ctx, queues[0], 0))
	}}
}

package main

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/publisher"
)

const middlewares, routes, batchSize = 3, 20, 500

func handlers() []work {
	typed := backlog{load: load{n: 60000}, label: byType}
	keyed := backlog{load: load{n: 60000}, label: byKey}
	inOrder := keyed
	inOrder.singleActive = true
	slow, single := inOrder.of(20000), inOrder.of(300)
	slow.each, slow.workers = 5*time.Millisecond, 64
	single.each, single.workers = slow.each, 1
	untyped := backlog{load: load{n: 60000}}
	return []work{
		{name: "Three middlewares and 20 routes", unit: perSecond, contenders: []contender{
			typed.by(us, style(routed).read), typed.by("Leveret, with neither", readLeveret), typed.by("watermill's router", readWatermillRouter),
		}},
		{name: "Batch handler, 500 in 5 ms", unit: perSecond, contenders: []contender{
			untyped.by(us, style(batched).read), untyped.by("Leveret, empty handlers", readLeveret),
		}},
		{name: "OrderBy, 1,000 keys, 5 ms handlers", unit: perSecond, contenders: []contender{
			slow.by("Leveret, 64 workers", style(ordered).read), single.by("Leveret, one worker and no keys", style(singleActive).read),
		}},
		{name: "OrderBy, empty handlers", unit: perSecond, contenders: []contender{
			inOrder.by(us, style(ordered).read), keyed.by("Leveret, unordered", readLeveret),
		}},
	}
}

func typeName(route int) string { return "order.event" + strconv.Itoa(route) }

func byType(i int, m *publisher.Message) { m.Type = typeName(i % routes) }
func byKey(i int, m *publisher.Message)  { m.Headers = map[string]any{"key": strconv.Itoa(i % 1000)} }

func passing() []consumer.Middleware {
	return slices.Repeat([]consumer.Middleware{func(next consumer.Handler[[]byte]) consumer.Handler[[]byte] {
		return func(ctx context.Context, m consumer.Message[[]byte]) consumer.Result { return next(ctx, m) }
	}}, middlewares)
}

func routed(conn *connection.Connection, cfg consumer.Config, r reading) (*consumer.Consumer, error) {
	cfg.Middleware = passing()
	var all []consumer.Case
	for i := range routes {
		all = append(all, consumer.On(typeName(i), r.handler))
	}
	return consumer.New(conn, cfg, consumer.Route(all...))
}

func batched(conn *connection.Connection, cfg consumer.Config, r reading) (*consumer.Consumer, error) {
	cfg.BatchSize = batchSize
	return consumer.NewBatch(conn, cfg, r.batchHandler)
}

func (r reading) batchHandler(_ context.Context, ms []consumer.Message[*order]) []consumer.Result {
	time.Sleep(5 * time.Millisecond)
	for _, m := range ms {
		r.handle(m.Body)
	}
	return []consumer.Result{consumer.Ack()}
}

func ordered(conn *connection.Connection, cfg consumer.Config, r reading) (*consumer.Consumer, error) {
	cfg.OrderBy = consumer.ByHeader("key")
	return simple(conn, cfg, r)
}

func singleActive(conn *connection.Connection, cfg consumer.Config, r reading) (*consumer.Consumer, error) {
	cfg.SingleActive = true
	return simple(conn, cfg, r)
}

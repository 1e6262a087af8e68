package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"log/slog"

	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/monitoring"
	"github.com/leveret-mq/leveret/publisher"
)

// settings shows what a consumer's settings cost. The messages are packed, so that
// the broker does not hide it.
func settings() []work {
	b := backlog{load: load{n: 300000}, packed: true}
	zipped := b
	zipped.label = gzipped(b.order().encode())
	with := func(change func(*consumer.Config)) reader {
		return style(func(conn *connection.Connection, cfg consumer.Config, r reading) (*consumer.Consumer, error) {
			change(&cfg)
			return simple(conn, cfg, r)
		}).read
	}
	return []work{{name: "A consumer's settings, on packs", unit: perSecond, contenders: []contender{
		b.by(us, readLeveret),
		b.by("Leveret with a breaker", with(func(c *consumer.Config) { c.Breaker.Failures = 10 })),
		b.by("Leveret with a rate that is never reached", with(func(c *consumer.Config) { c.Rate = 1e7 })),
		b.of(10000).by("Leveret with a rate of 5,000", with(func(c *consumer.Config) { c.Rate = 5000 })),
		b.by("Leveret with a shared limit", style(limited).read),
		b.by("Leveret with slog", with(func(c *consumer.Config) { c.Monitor = monitoring.Slog(slog.New(slog.NewJSONHandler(io.Discard, nil))) })),
		b.by("Leveret, decoding into a map", style(intoMap).read),
		zipped.by("Leveret, gzipped bodies", readLeveret),
	}}}
}

func limited(conn *connection.Connection, cfg consumer.Config, r reading) (_ *consumer.Consumer, err error) {
	if cfg.Limit, err = consumer.NewLimit(r.workers, 0); err != nil {
		return nil, err
	}
	return simple(conn, cfg, r)
}

func intoMap(conn *connection.Connection, cfg consumer.Config, r reading) (*consumer.Consumer, error) {
	return consumer.New(conn, cfg, func(context.Context, consumer.Message[map[string]any]) consumer.Result {
		r.handle(nil)
		return consumer.Ack()
	})
}

func gzipped(body []byte) func(int, *publisher.Message) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = w.Write(body) // A buffer does not fail.
	_ = w.Close()
	return func(_ int, m *publisher.Message) { m.Body, m.ContentEncoding = zipped.Bytes(), "gzip" }
}

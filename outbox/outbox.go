// Package outbox publishes a message if, and only if, a PostgreSQL transaction
// commits, and runs a handler's transaction at most once for each message.
//
// A [Box] writes messages to a table, inside the caller's transaction. A [Relay]
// moves them from there to the broker. [Box.Once] is the inbox. Package outboxfx
// wires them into an fx application.
package outbox

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leveret-mq/leveret/internal/outgoing"
	"github.com/leveret-mq/leveret/monitoring"
)

// Box is the outbox and the inbox of one database. It is safe for concurrent use.
type Box struct {
	pool        *pgxpool.Pool
	cfg         Config
	defaults    outgoing.Config
	qualifier   string // The quoted schema and a dot, or nothing.
	inserts     inserts
	sweepEvery  time.Duration
	lookTimeout time.Duration // A caller's transaction waits meanwhile.
	fallback    monitoring.Monitor

	monitor             atomic.Pointer[monitoring.Monitor] // Nil until there is one.
	relays              atomic.Int32                       // Those of this box that are running.
	inboxPruned, looked chore
}

// chore is something that callers do in passing, one of them now and then. It holds
// the last time, in Unix seconds.
type chore struct{ atomic.Int64 }

// due reports whether it is this caller's turn.
func (c *chore) due(every time.Duration) bool {
	last, now := c.Load(), time.Now().Unix()
	return now-last >= int64(every.Seconds()) && c.CompareAndSwap(last, now)
}

// New checks cfg and returns a box. It does no I/O.
func New(pool *pgxpool.Pool, cfg Config) (_ *Box, err error) {
	if pool == nil {
		return nil, errors.New("outbox: the pool is nil; make one with pgxpool.New")
	}
	b := &Box{pool: pool, sweepEvery: time.Minute, lookTimeout: 250 * time.Millisecond, fallback: monitoring.Log(nil)}
	if b.cfg, b.defaults, err = cfg.resolve(); err != nil {
		return nil, fmt.Errorf("outbox: %w", err)
	}
	if b.cfg.Schema != "" {
		b.qualifier = pgx.Identifier{b.cfg.Schema}.Sanitize() + "."
	}
	b.inserts = b.newInserts()
	b.offerMonitor(cfg.Monitor)
	return b, nil
}

// offerMonitor makes m the box's monitor, unless it has one.
func (b *Box) offerMonitor(m monitoring.Monitor) {
	if m != nil {
		m = monitoring.Combine(m)
		b.monitor.CompareAndSwap(nil, &m)
	}
}

// observe falls back on standard error, as when a wrapper around a publisher hides its monitor.
func (b *Box) observe(e monitoring.Event) {
	e.Name = b.cfg.Name
	if m := b.monitor.Load(); m != nil {
		(*m).Observe(context.Background(), e)
	} else {
		b.fallback.Observe(context.Background(), e)
	}
}

func (b *Box) wrapper() (w monitoring.Wrapper) {
	if m := b.monitor.Load(); m != nil {
		w, _ = (*m).(monitoring.Wrapper)
	}
	return w
}

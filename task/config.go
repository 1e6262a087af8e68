package task

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/leveret-mq/leveret/publisher"
)

// WorkerConfig describes a [Worker]. It needs Queues, QueueSource or both.
type WorkerConfig struct {
	// Queues are the queues to read. Each is declared, with its error queue.
	Queues []string

	// QueueSource names further queues. It is asked at the start and then every
	// Refresh, which is 5 s by default. A queue that it stops naming is drained and
	// left. While it fails, the worker keeps the queues that it has. It must
	// return when ctx ends.
	QueueSource func(ctx context.Context) ([]string, error)
	Refresh     time.Duration

	// Concurrency is the most tasks that run at once, across all queues, which
	// take turns. Zero means 5.
	Concurrency int

	// Rate is the most tasks started in a second, across all queues. Zero means no limit.
	Rate float64

	// Defaults fills the fields that a task leaves unset. It cannot have an ID, a
	// URL or a Body. Its Delay is for tasks that other AMQP clients publish.
	Defaults Task

	// DiscardFailed drops a failed task that names no failqueue, instead of
	// parking it. An invalid task is parked all the same.
	DiscardFailed bool

	// Secrets sign each request by the Standard Webhooks scheme. Each is base64,
	// with or without "whsec_" before it. Give two while changing from one to the next.
	Secrets []string

	// AllowHosts, if not empty, are the only hosts to call. An entry is a name,
	// "*." and a domain, or an address, each with an optional port; or a CIDR range.
	AllowHosts []string

	// AllowLinkLocal permits link-local and cloud metadata addresses. With it,
	// whoever can send a task may be able to use the machine's cloud credentials.
	AllowLinkLocal bool

	// TLS is for https, such as a private authority or a client certificate.
	TLS *tls.Config

	// MaxRetryAfter caps the wait that a server can ask for. Zero means 1 h.
	MaxRetryAfter time.Duration

	// MaxResponseBytes is how much of a response's body is read. Zero means 64 KiB.
	MaxResponseBytes int

	// OnSuccess is called after a 2xx answer, and OnError after each failed
	// attempt and for each invalid or expired task. They run before the message is
	// settled, in the task's slot, and so at the same time as each other.
	OnSuccess, OnError func(ctx context.Context, e Event)
}

const (
	maxQueues        = 1000 // Each takes a channel, of which a connection has about 2000.
	maxConcurrency   = 10_000
	maxResponseBytes = 1 << 30
)

func (c WorkerConfig) resolve() (_ WorkerConfig, err error) {
	c.Refresh = cmp.Or(c.Refresh, 5*time.Second)
	c.Concurrency = cmp.Or(c.Concurrency, 5)
	c.MaxRetryAfter = cmp.Or(c.MaxRetryAfter, time.Hour)
	c.MaxResponseBytes = cmp.Or(c.MaxResponseBytes, 64<<10)
	if c.Defaults, err = c.Defaults.asDefaults(); err != nil {
		return c, err
	}
	c.Defaults.fill(&builtin)

	switch c.Queues = distinct(c.Queues); {
	case len(c.Queues) == 0 && c.QueueSource == nil:
		return c, errors.New("Queues is empty and there is no QueueSource; name a queue to read")
	case len(c.Queues) > maxQueues:
		return c, fmt.Errorf("Queues has %d names; the limit is %d", len(c.Queues), maxQueues)
	case c.Refresh < 0:
		return c, fmt.Errorf("Refresh is %v; use a positive time, or 0 for the default", c.Refresh)
	case c.Concurrency < 0 || c.Concurrency > maxConcurrency:
		return c, fmt.Errorf("Concurrency is %d; use 1 to %d, or 0 for the default", c.Concurrency, maxConcurrency)
	case c.MaxRetryAfter < 0 || c.MaxRetryAfter > publisher.MaxDelay:
		return c, fmt.Errorf("MaxRetryAfter is %v; use a positive time of up to two years, or 0 for the default", c.MaxRetryAfter)
	case c.MaxResponseBytes < 0 || c.MaxResponseBytes > maxResponseBytes:
		return c, fmt.Errorf("MaxResponseBytes is %d; use 1 to %d, or 0 for the default", c.MaxResponseBytes, maxResponseBytes)
	case c.DiscardFailed && c.Defaults.FailQueue != "":
		return c, fmt.Errorf("DiscardFailed is set, but Defaults.FailQueue would keep every failed task in %q; choose one", c.Defaults.FailQueue)
	}
	return c, nil
}

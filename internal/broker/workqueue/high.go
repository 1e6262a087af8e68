package workqueue

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/leveret-mq/leveret/internal/amqp/confirm"
	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/broker/topology"
	"github.com/leveret-mq/leveret/internal/broker/wire"
	"github.com/leveret-mq/leveret/internal/client"
	"github.com/leveret-mq/leveret/internal/pace"
)

// highRetry is what is known of the retry queue for high priorities, which is made
// on its first use. See [topology.IsHigh].
type highRetry struct {
	turn   chan struct{} // Lets one caller declare while the others wait for its result.
	usable atomic.Pointer[bool]
	absent atomic.Bool
	warned sync.Once
}

// preferHigh sends m, which is addressed to the retry queue, to the one for high
// priorities if that can be had.
func (q *Queue) preferHigh(m *confirm.Message) {
	m.Before = func(ctx context.Context, session *link.Session) error {
		usable, err := q.ensureHigh(ctx, session)
		if m.Exchange = q.work.Queue + topology.RetrySuffix; usable {
			m.Exchange = q.work.Queue + topology.HighRetrySuffix
		}
		return err
	}
}

func (q *Queue) ensureHigh(ctx context.Context, session *link.Session) (bool, error) {
	h := &q.high
	if usable := h.usable.Load(); usable != nil {
		return *usable, nil
	}
	if err := pace.Take(ctx, h.turn); err != nil {
		return false, err
	}
	defer func() { <-h.turn }()
	if usable := h.usable.Load(); usable != nil {
		return *usable, nil
	}
	cause := wire.CheckLength("the name", q.work.Queue+topology.HighRetrySuffix, wire.MaxName)
	if cause == nil {
		var foreign error
		cause = topology.Run(ctx, session, func(d *topology.Declarer) {
			if q.work.DeclareHighRetry(d) == topology.Foreign {
				foreign = client.Adopted(d.Refusals())
			}
		})
		if cause == nil {
			cause = foreign
		} else if !topology.NotAllowed(cause) {
			return false, cause
		}
	}
	if cause != nil {
		h.warned.Do(func() {
			q.warn(fmt.Errorf("retries with a priority above 4 wait beside the others, and can make them late: %w", cause))
		})
	}
	usable := cause == nil
	h.usable.Store(&usable)
	h.absent.Store(!usable)
	return usable, nil
}

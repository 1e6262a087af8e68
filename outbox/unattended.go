package outbox

import (
	"context"
	"fmt"
	"time"

	"github.com/leveret-mq/leveret/monitoring"
)

const (
	lookEvery       = time.Minute
	unattendedAfter = time.Minute

	unattendedFor = `SELECT CASE WHEN EXISTS (SELECT FROM leveret_outbox_lease WHERE expires_at > now()) THEN 0 ELSE ` + oldestAge + ` END`
)

// lookForRelay reports rows that nobody sends, which only a writer is there to notice.
// It asks through the pool, since in the caller's transaction a failure would abort
// that, and a read could make it fail to serialize.
func (b *Box) lookForRelay(ctx context.Context) {
	if b.relays.Load() > 0 || !b.looked.due(lookEvery) {
		return
	}
	if pool := b.pool.Stat(); pool.AcquiredConns() >= pool.MaxConns() {
		return // The caller may hold the connection that this would wait for.
	}
	ctx, cancel := context.WithTimeout(ctx, b.lookTimeout)
	defer cancel()
	var seconds float64
	if b.script().scan(unattendedFor, nil, &seconds).run(ctx) == nil && seconds > unattendedAfter.Seconds() {
		b.observe(monitoring.Event{Kind: monitoring.Backlog, Err: fmt.Errorf("no relay is sending from %s, whose oldest row has been due for %v; "+
			"run one, with outboxfx.Module or outbox.NewRelay", b.cfg.Name, time.Duration(seconds)*time.Second)})
	}
}

package outbox

import (
	"context"
	"time"
)

// Backlog counts what the table holds, by [State].
type Backlog struct {
	Due, Delayed, SetAside int

	// Oldest is how long the row at the front has been due, or zero if none is.
	Oldest time.Duration
}

// The counts need the indexes alone, which matters when there are millions.
const countBacklog = `SELECT
	(SELECT count(*) FROM leveret_outbox WHERE due_at <= now()),
	(SELECT count(*) FROM leveret_outbox WHERE due_at > now()),
	count(*) FILTER (WHERE due_at <= now()), count(*),
	` + oldestAge + `
	FROM leveret_outbox WHERE refusals > 0`

// oldestAge is [Backlog.Oldest], in seconds.
const oldestAge = `greatest(0, date_part('epoch', clock_timestamp() - least(
	(SELECT created_at FROM leveret_outbox WHERE due_at = 'epoch' ORDER BY due_at, seq LIMIT 1),
	(SELECT greatest(due_at, created_at) FROM leveret_outbox WHERE due_at > 'epoch' AND due_at <= now() AND refusals = 0 ORDER BY due_at LIMIT 1))))`

// Backlog counts the rows.
func (b *Box) Backlog(ctx context.Context) (Backlog, error) {
	var past, future, refusedPast, refused int
	var oldest float64
	if err := b.script().scan(countBacklog, nil, &past, &future, &refusedPast, &refused, &oldest).run(ctx); err != nil {
		return Backlog{}, failed("count the backlog", err)
	}
	return Backlog{
		Due: past - refusedPast, Delayed: future - (refused - refusedPast), SetAside: refused,
		Oldest: time.Duration(oldest * float64(time.Second)),
	}, nil
}

package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/leveret-mq/leveret/internal/amqp/confirm"
	"github.com/leveret-mq/leveret/internal/outgoing"
	"github.com/leveret-mq/leveret/publisher"
)

// ErrDuplicate means that a message with this ID waits, or was sent within
// [Config.Remember]. The message was not written, and the transaction is still
// usable. Such a failure also matches [publisher.ErrRejected].
var ErrDuplicate = errors.New("duplicate message")

type duplicateError struct{ id string }

func (e duplicateError) Error() string {
	return fmt.Sprintf("%v: the outbox has already accepted id %q", ErrDuplicate, e.id)
}

func (duplicateError) Unwrap() []error { return []error{ErrDuplicate, publisher.ErrRejected} }

// Tx returns a publisher that writes to tx, so that its messages are sent if, and
// only if, tx commits.
//
// A message that fails with [publisher.ErrInvalid] or [ErrDuplicate] leaves tx
// usable and does not stop the others. [publisher.ErrUnconfirmed] wraps an error of
// the database, after which tx must be rolled back.
func (b *Box) Tx(tx pgx.Tx) publisher.Publisher { return &writer{box: b, tx: fromPgx(tx)} }

// SQLTx is [Box.Tx] for a transaction of database/sql.
func (b *Box) SQLTx(tx *sql.Tx) publisher.Publisher { return &writer{box: b, tx: fromSQL(tx)} }

type writer struct {
	box *Box
	mu  sync.Mutex // A transaction takes one statement at a time.
	tx  *transaction
}

func (w *writer) Publish(ctx context.Context, msgs ...publisher.Message) error {
	rows, errs, ends := make([]newRow, 0, len(msgs)), make([]error, len(msgs)), make([]func(error), len(msgs))
	taken := map[string]bool{}
	for i := range msgs {
		var r newRow
		switch r, ends[i], errs[i] = w.convert(ctx, &msgs[i]); {
		case errs[i] != nil:
			continue
		case r.Unique && taken[r.ID]:
			errs[i] = duplicateError{r.ID}
			continue
		case r.Unique:
			taken[r.ID] = true
		}
		r.index = i
		rows = append(rows, r)
	}
	if len(rows) > 0 {
		w.box.lookForRelay(ctx)
	}
	if err := w.insert(ctx, rows, errs); err != nil {
		err = fmt.Errorf("%w: write to the outbox: %w", publisher.ErrUnconfirmed, explain(err))
		for _, r := range rows {
			errs[r.index] = err
		}
	}

	var failures []publisher.Failure
	for i, err := range errs {
		if err != nil {
			failures = append(failures, publisher.Failure{Index: i, Err: err})
		}
		if ends[i] != nil {
			ends[i](err)
		}
	}
	if failures == nil {
		return nil
	}
	return &publisher.BatchError{Total: len(msgs), Failed: failures}
}

func (w *writer) convert(ctx context.Context, given *publisher.Message) (r newRow, end func(error), err error) {
	if w.tx == nil {
		return r, nil, fmt.Errorf("%w: %w", publisher.ErrInvalid, errNoTx)
	}
	m := outgoing.Message(*given)
	if m.Delay <= publisher.MaxDelay {
		m.Delay = 0 // It waits in the table, so the rules for a wait in the broker do not apply.
	}
	var out confirm.Message
	if end, err = w.box.defaults.Convert(ctx, &m, w.box.wrapper(), &out); err != nil {
		return r, end, err
	}
	if r, err = toRow(given, &m, &out); err != nil {
		err = fmt.Errorf("%w: %w", publisher.ErrInvalid, err)
	}
	return r, end, err
}

package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/leveret-mq/leveret/internal/broker/wire"
)

const (
	maxInboxID = 1024

	enterInbox = `INSERT INTO leveret_inbox AS seen VALUES ($1::text, $2::bytea, now() + make_interval(secs => $3::float8))
		ON CONFLICT (name, id) DO UPDATE SET forget_at = excluded.forget_at WHERE seen.forget_at <= now()`
)

// Once runs work in a transaction that commits at most once for this name and id,
// within [Config.RememberInbox]. The name is that of the effect, such as "billing",
// and the id is usually the message's.
//
// It returns true once the transaction has committed, and false and nil if an
// earlier one did. While another is under way, it waits for the outcome. An error
// from work rolls all back, so that a later call runs again, and is returned as it is.
func (b *Box) Once(ctx context.Context, name, id string, work func(pgx.Tx) error) (ran bool, err error) {
	return b.once(ctx, name, id, func(enter func(*transaction) error) error {
		return pgx.BeginFunc(ctx, b.pool, func(tx pgx.Tx) error {
			if err := enter(fromPgx(tx)); err != nil {
				return err
			}
			return work(tx)
		})
	})
}

// OnceSQL is [Box.Once] with a transaction of db, which must reach the box's database.
func (b *Box) OnceSQL(ctx context.Context, db *sql.DB, name, id string, work func(*sql.Tx) error) (ran bool, err error) {
	return b.once(ctx, name, id, func(enter func(*transaction) error) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // It fails only once the transaction has ended.
		if err := enter(fromSQL(tx)); err != nil {
			return err
		}
		if err := work(tx); err != nil {
			return err
		}
		return tx.Commit()
	})
}

// once calls transact, which must give its transaction to enter before anything
// else, and roll back if that fails.
func (b *Box) once(ctx context.Context, name, id string, transact func(enter func(*transaction) error) error) (bool, error) {
	if err := checkInboxKey(name, id); err != nil {
		return false, failed("inbox", err)
	}
	b.tidyInbox(ctx)
	for tries := 1; ; tries++ {
		var seen, raced bool
		err := transact(func(tx *transaction) error {
			n, err := tx.exec(ctx, b.qualify(enterInbox), name, []byte(id), b.cfg.RememberInbox.Seconds())
			if seen, raced = err == nil && n == 0, codeOf(err) == serializationFailure; seen {
				return ErrDuplicate
			}
			return failed("inbox", explain(err))
		})
		if seen {
			return false, nil
		}
		if !raced || tries == 3 { // Above read committed, only a new transaction sees the winner's row.
			return err == nil, err
		}
	}
}

func checkInboxKey(name, id string) (err error) {
	switch {
	case id == "":
		err = errors.New("the id is empty, so all such messages would count as one; have the producer set an id, or use one from the body")
	case len(id) > maxInboxID:
		err = fmt.Errorf("the id has %d bytes; the limit is %d", len(id), maxInboxID)
	}
	return cmp.Or(wire.CheckName("the name", name, wire.MaxName), err)
}

// tidyInbox prunes a little now and then, for a service that runs no relay.
func (b *Box) tidyInbox(ctx context.Context) {
	if !b.inboxPruned.due(10 * time.Second) {
		return
	}
	if n, _ := b.pruneSome(ctx, "leveret_inbox"); n == pruneRows { // Trouble shows in the transaction that follows.
		b.inboxPruned.Store(0)
	}
}

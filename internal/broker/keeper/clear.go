package keeper

import (
	"context"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/pace"
)

const (
	glance  = time.Second     // Most queues answer in this time, and then no lock is taken.
	forSure = 5 * time.Second // Somebody may still be making the queue.
	again   = 250 * time.Millisecond
)

// Clear deletes a queue that does not answer, if unused then says that it cannot
// hold a message. It fails if the queue is known to be dead and is still there, for any
// reason but the user's permissions.
//
// The broker takes seconds over such a delete, and finishes it by name, so a second
// one could take the successor. An exclusive queue called lock keeps that out.
func Clear(ctx context.Context, session *link.Session, queue, lock string, unused func() bool) error {
	if !staysDead(ctx, session, queue, glance) {
		return nil
	}
	err := locked(ctx, session, lock, func(ch *amqp.Channel) (err error) {
		if staysDead(ctx, session, queue, forSure) && unused() {
			_, err = ch.QueueDelete(queue, false, false, false)
		}
		return err
	})
	if err == nil || link.Refused(err, amqp.AccessRefused) {
		return nil
	}
	return fmt.Errorf("replace queue %q, which a crash of the broker left unfinished: %w", queue, err)
}

// staysDead asks again, since a queue that is only starting refuses a visitor at once.
func staysDead(ctx context.Context, session *link.Session, queue string, patience time.Duration) (dead bool) {
	k := New(nil)
	k.Patience = patience
	k.run(ctx, session, func(ctx context.Context, _ *link.Session, visit func(string) State) {
		for end := time.Now().Add(patience); visit(queue) == Dead && pace.Sleep(ctx, again); {
			if dead = time.Now().After(end); dead {
				return
			}
		}
	})
	return dead
}

// locked calls do once a connection of its own has the queue name to itself.
func locked(ctx context.Context, session *link.Session, name string, do func(*amqp.Channel) error) error {
	aside, err := session.Aside(ctx)
	if err != nil {
		return err
	}
	defer aside.Close()
	defer context.AfterFunc(ctx, func() { _ = aside.Close() })()
	v, err := open091(aside)
	if err != nil {
		return err
	}
	defer v.close()
	for {
		ch, err := v.conn.Channel()
		if err == nil {
			_, err = ch.QueueDeclare(name, false, false, true, false, amqp.Table{"x-queue-type": "classic"})
		}
		if err == nil {
			return do(ch)
		}
		if !link.Refused(err, amqp.ResourceLocked) || !pace.Sleep(ctx, time.Second) {
			return err
		}
	}
}

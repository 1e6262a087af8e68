package handover

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/amqp/confirm"
	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/broker/topology"
	"github.com/leveret-mq/leveret/internal/broker/wire"
)

// Suffix ends the name of the queue, and the exchange, that hold a queue's note.
const Suffix = "-state"

const (
	patience = 5 * time.Second // A note is worth no longer a wait.
	maxNotes = 100             // There is one, and one more for each write that was cut off.
)

// Broker is the [Store] of one queue on one session.
type Broker struct {
	Session  *link.Session
	Pipeline *confirm.Pipeline
	Queue    string
}

// Load implements [Store].
func (b Broker) Load(ctx context.Context) (note Note, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	name := b.Queue + Suffix
	if err := topology.Run(ctx, b.Session, b.declare); err != nil {
		return note, err
	}
	var last []byte
	err = b.onChannel(ctx, func(ch *amqp.Channel) error {
		var tag uint64
		for range maxNotes {
			d, ok, err := ch.Get(name, false)
			if err != nil || !ok {
				return err // The newest goes back with the channel.
			}
			if tag > 0 {
				_ = ch.Ack(tag, false) // A failure shows in the next Get.
			}
			tag, last = d.DeliveryTag, d.Body
		}
		return nil
	})
	if err != nil {
		return note, err
	}
	if last != nil && json.Unmarshal(last, &note) != nil {
		return Note{}, nil // Not ours. It goes with the next save.
	}
	return note, nil
}

// Save implements [Store]. The new note is confirmed before the old ones go.
func (b Broker) Save(ctx context.Context, note Note) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	body, err := json.Marshal(note)
	if err != nil {
		return err
	}
	name := b.Queue + Suffix
	m := &confirm.Message{Exchange: name, Mandatory: true}
	m.Publishing = amqp.Publishing{MessageId: wire.NewID(), ContentType: "application/json", DeliveryMode: amqp.Persistent, Body: body}
	if err := b.Pipeline.Publish(ctx, m); err != nil {
		return fmt.Errorf("store it in queue %q: %w", name, err)
	}
	return b.onChannel(ctx, func(ch *amqp.Channel) error {
		for range maxNotes {
			d, ok, err := ch.Get(name, false)
			if err != nil || !ok || d.MessageId == m.MessageId {
				return err
			}
			if err := d.Ack(false); err != nil || d.MessageCount <= 1 {
				return err
			}
		}
		return nil
	})
}

// Declare makes the store of a queue.
func Declare(ctx context.Context, session *link.Session, queue string) error {
	return topology.Run(ctx, session, Broker{Queue: queue}.declare)
}

func (b Broker) declare(d *topology.Declarer) {
	name := b.Queue + Suffix
	d.BindOwn(d.Pair(name, topology.Keeping(), amqp.ExchangeFanout, nil), name, name, "", nil)
}

func (b Broker) onChannel(ctx context.Context, use func(*amqp.Channel) error) error {
	return b.Session.Call(ctx, func() error {
		ch, err := b.Session.AMQP.Channel()
		if err != nil {
			return err
		}
		defer ch.Close()
		return use(ch)
	}, nil)
}

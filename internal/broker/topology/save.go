package topology

import (
	"crypto/rand"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/amqp/link"
	"github.com/leveret-mq/leveret/internal/broker/wire"
	"github.com/leveret-mq/leveret/internal/pace"
)

const (
	// throwawayInfix is in the name of the queue that follows a new one for a moment.
	throwawayInfix = ".new-"

	// savedWithin is how long the broker takes to save a new queue by itself.
	savedWithin = 1100 * time.Millisecond
)

// save makes the broker write down the quorum queues that were just made.
//
// RabbitMQ records a new quorum queue on disk about a second after declaring it.
// A node killed before that forgets the queue's confirmed messages, and the queue
// never works again. Making and deleting another quorum queue writes the record
// at once. That is a side effect, which a test in faulttest keeps an eye on.
func (d *Declarer) save() {
	if d.unsaved == "" {
		return
	}
	name := throwawayName(d.unsaved)
	d.unsaved = ""
	// It expires, in case this process dies before deleting it.
	err := d.call(activeQueue(name, amqp.Table{argType: quorum, "x-expires": time.Minute.Milliseconds()}))
	if err == nil {
		err = d.call(func(ch *amqp.Channel) error {
			_, err := ch.QueueDelete(name, false, false, false)
			return err
		})
	}
	// The user's permissions may name each queue, or the vhost may be at its limit.
	if err != nil && !pace.Sleep(d.session.Context(), savedWithin) {
		d.Fail(link.ErrLost)
	}
}

func throwawayName(queue string) string { return beside(queue, throwawayInfix+rand.Text()[:8]) }

// beside returns a name that starts with the queue's, so that the same permissions cover it.
func beside(queue, suffix string) string {
	return strings.ToValidUTF8(queue[:min(len(queue), wire.MaxName-len(suffix))], "") + suffix
}

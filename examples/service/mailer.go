package main

import (
	"context"
	"errors"
	"time"

	"go.uber.org/fx"

	"github.com/leveret-mq/leveret"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/publisher"
)

// application is the whole service, short of its settings and its Sender.
var application = fx.Options(
	leveret.Module,
	fx.Supply(publisher.Config{Exchange: "email.events", ExchangeType: "topic"}),
	fx.Provide(NewMailer),
	leveret.Consume(consumer.Config{
		Queue:   "email.send",
		Backoff: consumer.Fixed(500 * time.Millisecond),
		Timeout: time.Second,
	}, (*Mailer).Send),
)

// Email is the body of a message on email.send.
type Email struct {
	To string `json:"to"`
}

// Sender is the mail server.
type Sender interface {
	Send(ctx context.Context, e Email) error
}

// ErrNoMailbox is a failure that no retry can mend.
var ErrNoMailbox = errors.New("no such mailbox")

// Mailer sends queued emails, and announces each one that it has sent.
type Mailer struct {
	sender Sender
	pub    publisher.Publisher
}

// NewMailer takes its publisher from leveret.Module.
func NewMailer(sender Sender, pub publisher.Publisher) *Mailer { return &Mailer{sender, pub} }

// Send handles one message.
func (m *Mailer) Send(ctx context.Context, msg consumer.Message[Email]) consumer.Result {
	switch err := m.sender.Send(ctx, msg.Body); {
	case errors.Is(err, ErrNoMailbox):
		return consumer.Error(err)
	case err != nil:
		return consumer.Retry(err)
	}
	if err := m.pub.Publish(ctx, publisher.Message{Key: "email.sent", Body: msg.Body, AllowUnroutable: true}); err != nil {
		return consumer.Retry(err)
	}
	return consumer.Ack()
}

// Command plain is a mail service without fx. It queues one email, which fails
// once, and stops when that has been sent or on SIGTERM.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/publisher"
)

type email struct {
	To string `json:"to"`
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	ctx, finish := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer finish()
	url := cmp.Or(os.Getenv("LEVERET_URL"), "amqp://localhost")

	send := func(_ context.Context, m consumer.Message[email]) consumer.Result {
		if m.Attempt == 1 {
			return consumer.Retry(errors.New("the server is busy"))
		}
		fmt.Println("sent to", m.Body.To, "on attempt", m.Attempt)
		finish()
		return consumer.Ack()
	}

	conn, err := connection.New(connection.Config{URL: url, Name: "mailer"})
	if err != nil {
		return err
	}
	pub, err := publisher.New(conn, publisher.Config{})
	if err != nil {
		return err
	}
	mailer, err := consumer.New(conn, consumer.Config{Queue: "plain.send", Backoff: consumer.Fixed(time.Second)}, send)
	if err != nil {
		return err
	}

	// Stop in the reverse order of starting. Stopping what never started is harmless.
	defer func() {
		ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
		defer cancel()
		err = errors.Join(err, mailer.Stop(ctx), pub.Stop(ctx), conn.Stop(ctx))
	}()
	starting, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	for _, start := range []func(context.Context) error{conn.Start, pub.Start, mailer.Start} {
		if err := start(starting); err != nil {
			return err
		}
	}

	if err := pub.Publish(ctx, publisher.Message{Queue: "plain.send", Body: email{To: "new@example.com"}}); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

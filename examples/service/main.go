// Command service is an fx application that shows each fate of a message: one
// succeeds, one succeeds after retries, one times out first, and one is parked.
// It then prints its metrics and stops. Run it with "make demo".
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/leveret-mq/leveret"
	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/monitoring"
	"github.com/leveret-mq/leveret/publisher"
)

var recipients = []string{"easy@example.com", "busy@example.com", "slow@example.com", "missing@example.com"}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	var pub publisher.Publisher
	registry, ended := prometheus.NewRegistry(), make(chan struct{}, len(recipients))
	app := fx.New(
		application,
		fx.Supply(connection.Config{URL: cmp.Or(os.Getenv("LEVERET_URL"), "amqp://localhost"), Name: "mailer"}),
		fx.Supply(registry, zap.NewNop()), // The narrator stands in for the log.
		fx.Provide(newMoodyServer),
		leveret.Monitor(narrator(ended)),
		fx.Populate(&pub),
		fx.NopLogger,
	)
	if err := app.Start(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, app.Stop(ctx)) }()

	for _, to := range recipients {
		if err := pub.Publish(ctx, publisher.Message{Queue: "email.send", ID: to, Body: Email{To: to}}); err != nil {
			return err
		}
	}
	for range recipients {
		select {
		case <-ended:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return printMetrics(registry)
}

// narrator prints each result, and signals when a message has met its fate.
func narrator(ended chan<- struct{}) monitoring.Func {
	return func(_ context.Context, e monitoring.Event) {
		var story string
		switch {
		case e.Parked:
			story = fmt.Sprintf("parked in email.send-error (%v)", e.Err)
		case e.Kind == monitoring.Success:
			story = "succeeded"
		case e.Kind == monitoring.Retry:
			story = fmt.Sprintf("failed (%v), retry in %v", e.Err, e.Delay)
		case e.Kind == monitoring.Timeout:
			story = fmt.Sprintf("timed out, retry in %v", e.Delay)
		default:
			return
		}
		fmt.Printf("%-20s attempt %d %s\n", e.ID, e.Attempt, story)
		if e.Parked || e.Kind == monitoring.Success {
			select {
			case ended <- struct{}{}:
			default:
			}
		}
	}
}

func printMetrics(registry prometheus.Gatherer) error {
	families, err := registry.Gather()
	fmt.Println("\nMetrics above zero:")
	for _, family := range families {
		for _, m := range family.GetMetric() {
			var labels []string
			for _, label := range m.GetLabel() {
				labels = append(labels, fmt.Sprintf("%s=%q", label.GetName(), label.GetValue()))
			}
			name, value := family.GetName(), m.GetCounter().GetValue()+m.GetGauge().GetValue()
			if h := m.GetHistogram(); h != nil {
				name, value = name+"_count", float64(h.GetSampleCount())
			}
			if value > 0 {
				fmt.Printf("%s{%s} %v\n", name, strings.Join(labels, ","), value)
			}
		}
	}
	return err
}

package main

import (
	"context"
	"sync"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/consumer"
)

func watermillConfig(to target) wamqp.Config {
	cfg := wamqp.NewDurableQueueConfig(to.url)
	cfg.Connection.TLSConfig = to.tls.Clone()
	cfg.Marshaler = wamqp.DefaultMarshaler{PostprocessPublishing: withProperties}
	return cfg
}

// writeWatermill has confirms on, and a pooled channel for each caller.
func writeWatermill(_ context.Context, to target, queue string, callers int) (func(*order, int) error, func() error, error) {
	cfg := watermillConfig(to)
	cfg.Publish.ConfirmDelivery, cfg.Publish.Mandatory, cfg.Publish.ChannelPoolSize = true, true, callers
	pub, err := wamqp.NewPublisher(cfg, watermill.NopLogger{})
	if err != nil {
		return nil, nil, err
	}
	return func(o *order, n int) error {
		msgs := make([]*message.Message, n)
		for i := range msgs {
			msgs[i] = message.NewMessage(watermill.NewUUID(), o.encode())
		}
		return pub.Publish(queue, msgs...)
	}, pub.Close, nil
}

// onceTopology declares each queue once, however many subscriptions it has.
type onceTopology struct {
	wamqp.DefaultTopologyBuilder
	kind     consumer.QueueType
	declared sync.Map
}

func (t *onceTopology) BuildTopology(ch *amqp.Channel, params wamqp.BuildTopologyParams, _ wamqp.Config, _ watermill.LoggerAdapter) error {
	if _, done := t.declared.LoadOrStore(params.QueueName, true); done {
		return nil
	}
	return declareTopology(ch, params.QueueName, t.kind)
}

// readWatermill has a subscription for each worker, since one handles a message
// at a time. They share a prefetch of 16,000, which is where it stops gaining.
// Slow handlers get 2 each, or a few subscriptions would hoard the backlog.
func readWatermill(ctx context.Context, from target, r reading) (start, stop func() error, err error) {
	cfg := watermillConfig(from)
	cfg.Consume.Qos.PrefetchCount = max(16000/r.workers, 2)
	if r.slow {
		cfg.Consume.Qos.PrefetchCount = 2
	}
	cfg.TopologyBuilder = &onceTopology{kind: r.kind}
	sub, err := wamqp.NewSubscriber(cfg, watermill.NopLogger{})
	if err != nil {
		return nil, nil, err
	}
	var workers sync.WaitGroup
	start = func() error {
		for _, queue := range r.queues {
			for range r.workers {
				msgs, err := sub.Subscribe(ctx, queue)
				if err != nil {
					return err
				}
				workers.Go(func() {
					for m := range msgs {
						r.handle(decode(m.Payload))
						m.Ack()
					}
				})
			}
		}
		return nil
	}
	return start, func() error {
		defer workers.Wait()
		return sub.Close()
	}, nil
}

// Command protobuf moves a queue from JSON to protobuf without stopping it: the
// consumer reads both, and each message says which it is.
package main

import (
	"context"
	"fmt"
	"sync/atomic"

	"go.uber.org/fx"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/leveret-mq/leveret"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/examples/internal/show"
	"github.com/leveret-mq/leveret/publisher"
)

const protobufType = "application/x-protobuf"

func serialize(v any) ([]byte, string, error) {
	body, err := proto.Marshal(v.(proto.Message))
	return body, protobufType, err
}

func deserialize(body []byte, contentType string, into any) error {
	if contentType == protobufType {
		return proto.Unmarshal(body, into.(proto.Message))
	}
	return protojson.Unmarshal(body, into.(proto.Message))
}

type reader struct {
	app  fx.Shutdowner
	seen atomic.Int32
}

// StringValue stands in for a message type of your own.
func (r *reader) read(_ context.Context, m consumer.Message[*wrapperspb.StringValue]) consumer.Result {
	fmt.Println(m.ContentType, m.Body.GetValue())
	if r.seen.Add(1) == 2 {
		_ = r.app.Shutdown()
	}
	return consumer.Ack()
}

func main() {
	show.Run(
		fx.Options(
			fx.Provide(func(app fx.Shutdowner) *reader { return &reader{app: app} }),
			leveret.Consume(consumer.Config{Queue: "greetings", Deserializer: deserialize, Workers: 1}, (*reader).read),
		),
		publisher.Message{Queue: "greetings", Body: "hello"},
		publisher.Message{Queue: "greetings", Body: wrapperspb.String("hello again"), Serializer: serialize},
	)
}

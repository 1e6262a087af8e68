package tracing_test

import (
	"context"
	"errors"
	"fmt"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/leveret-mq/leveret"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/mock"
	"github.com/leveret-mq/leveret/monitoring/tracing"
	"github.com/leveret-mq/leveret/publisher"
)

func ExampleNew() {
	spans := tracetest.NewSpanRecorder()
	provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(spans))
	charge := func(context.Context, consumer.Message[int]) consumer.Result {
		return consumer.Error(errors.New("card declined"))
	}

	var pub mock.Publisher
	fx.New(
		leveret.Module,
		leveret.Monitor(tracing.New(tracing.Config{Provider: provider})),
		leveret.ConsumeFunc(consumer.Config{Queue: "charges"}, charge),
		leveret.Mock(&pub), fx.Supply(zap.NewNop()), fx.NopLogger,
	)
	if _, err := pub.Deliver(context.Background(), "charges", publisher.Message{Body: 7}); err != nil {
		panic(err)
	}
	for _, span := range spans.Ended() {
		fmt.Printf("%s %q\n", span.Name(), span.Status().Description)
	}
	// Output:
	// process charges "card declined"
	// park charges ""
}

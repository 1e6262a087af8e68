// Package show holds what the short examples have in common.
package show

import (
	"cmp"
	"context"
	"os"

	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"
	"go.uber.org/zap"

	"github.com/leveret-mq/leveret"
	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/publisher"
)

// Run starts an application on the broker at LEVERET_URL, publishes msgs, and
// runs until the application calls its fx.Shutdowner. It logs only a failed start.
func Run(application fx.Option, msgs ...publisher.Message) {
	fx.New(
		leveret.Module,
		fx.Supply(connection.Config{URL: cmp.Or(os.Getenv("LEVERET_URL"), "amqp://localhost")}, zap.NewNop()),
		fx.WithLogger(func() fxevent.Logger {
			return &fxevent.ZapLogger{Logger: zap.NewExample(zap.IncreaseLevel(zap.ErrorLevel))}
		}),
		application,
		fx.Invoke(func(lc fx.Lifecycle, pub publisher.Publisher) {
			lc.Append(fx.StartHook(func(ctx context.Context) error { return pub.Publish(ctx, msgs...) }))
		}),
	).Run()
}

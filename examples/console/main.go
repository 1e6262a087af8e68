// Command console runs a small shop whose work sometimes fails, and serves the web
// console beside it until Ctrl-C. "make demo-ui" starts it with a broker.
package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"
	"go.uber.org/zap"

	"github.com/leveret-mq/leveret"
	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/dashboard"
	"github.com/leveret-mq/leveret/dashboard/dashboardfx"
)

func main() {
	fx.New(
		leveret.Module,
		fx.Supply(connection.Config{URL: cmp.Or(os.Getenv("LEVERET_URL"), "amqp://localhost"), Name: "shop"}, zap.NewNop()),
		fx.WithLogger(func() fxevent.Logger {
			return &fxevent.ZapLogger{Logger: zap.NewExample(zap.IncreaseLevel(zap.ErrorLevel))}
		}),
		fx.StartTimeout(time.Minute),
		shopModule,

		dashboardfx.Module,
		fx.Supply(dashboard.Config{
			Queues:        []string{charges, emails, reports, stock},
			ManagementURL: os.Getenv("LEVERET_MANAGEMENT_URL"),
			// This lets in everyone on this computer. A real service asks its own sessions.
			Authorize: func(*http.Request) (string, dashboard.Role) { return "demo", dashboard.Operator },
		}),
		fx.Invoke(serve),
	).Run()
}

func serve(lc fx.Lifecycle, console *dashboard.Handler) {
	server := &http.Server{Handler: console, ReadHeaderTimeout: 10 * time.Second}
	lc.Append(fx.Hook{OnStop: server.Shutdown, OnStart: func(context.Context) error {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		go server.Serve(listener) //nolint:errcheck // It ends with Shutdown.
		fmt.Printf("The console is at http://%s/\nPress Ctrl-C to stop.\n", listener.Addr())
		return nil
	}})
}

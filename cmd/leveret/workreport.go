package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/leveret-mq/leveret/internal/text"
	"github.com/leveret-mq/leveret/monitoring"
)

// reportingFlags say how the work command logs, and where it serves its metrics.
type reportingFlags struct{ listen, level, format string }

func (r *reportingFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&r.listen, "listen", "", "`address` to serve /metrics and /healthz on, such as :9090")
	flags.StringVar(&r.level, "log-level", "info", "`level` of the log: debug, which shows each success, info, warn or error")
	flags.StringVar(&r.format, "log-format", "text", "`format` of the log: text or json")
}

type reporter struct {
	logger   *zap.Logger
	monitor  monitoring.Monitor
	registry *prometheus.Registry
}

func (r *reportingFlags) build(out io.Writer) (*reporter, error) {
	level, err := zapcore.ParseLevel(text.Trim(r.level))
	if err != nil {
		return nil, fmt.Errorf("--log-level is %q; use debug, info, warn or error", r.level)
	}
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime, encoding.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewConsoleEncoder(encoding)
	switch strings.ToLower(text.Trim(r.format)) {
	case "text":
	case "json":
		encoder = zapcore.NewJSONEncoder(encoding)
	default:
		return nil, fmt.Errorf("--log-format is %q; use text or json", r.format)
	}
	logger := zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(out)), level))
	rep := &reporter{logger: logger.Named("leveret"), monitor: monitoring.Log(logger)}
	if r.listen == "" {
		return rep, nil
	}
	rep.registry = prometheus.NewRegistry()
	rep.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	metrics, err := monitoring.Prometheus(rep.registry)
	rep.monitor = monitoring.Combine(rep.monitor, metrics)
	return rep, err
}

// serve serves the metrics and health on address, unless that is empty.
func (r *reporter) serve(ctx context.Context, address string, health http.Handler) (stop func(), _ error) {
	if address == "" {
		return func() {}, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", text.Trim(address))
	if err != nil {
		return nil, withCode(exitUsage, fmt.Errorf("--listen takes a free host:port or :port: %w", err))
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(r.registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /healthz", health)
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	r.logger.Info("serving /metrics and /healthz", zap.Stringer("address", listener.Addr()))

	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			r.logger.Error("no longer serving /metrics and /healthz", zap.Error(err))
		}
	})
	return func() {
		_ = server.Close()
		serving.Wait()
	}, nil
}

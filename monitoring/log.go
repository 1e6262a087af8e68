package monitoring

import (
	"context"
	"os"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/leveret-mq/leveret/internal/text"
)

// Log returns a monitor that writes events to logger: routine ones at debug
// level, connections at info, retries and lost connections at warn, and parked
// messages, panics and stuck handlers at error. Bodies and headers are never
// logged. A nil logger means warnings and errors on standard error.
func Log(logger *zap.Logger) Monitor {
	if logger == nil {
		encoding := zap.NewProductionEncoderConfig()
		encoding.EncodeTime = zapcore.ISO8601TimeEncoder
		encoding.EncodeDuration = zapcore.StringDurationEncoder
		logger = zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(encoding), zapcore.Lock(os.Stderr), zap.WarnLevel))
	}
	// The caller and the stack would always be this file's.
	return logMonitor{logger.Named("leveret").WithOptions(zap.WithCaller(false), zap.AddStacktrace(zapcore.InvalidLevel))}
}

type logMonitor struct{ logger *zap.Logger }

func (l logMonitor) Observe(_ context.Context, e Event) {
	if e.Kind == Started || e.Kind == Finished && !e.WasStuck {
		return
	}
	if entry := l.logger.Check(headline(&e)); entry != nil {
		entry.Write(fields(&e)...)
	}
}

func headline(e *Event) (zapcore.Level, string) {
	if e.Parked {
		return zap.ErrorLevel, "message parked"
	}
	if e.Reason != "" {
		return zap.ErrorLevel, "message discarded"
	}
	switch e.Kind {
	case Success:
		return zap.DebugLevel, "message handled"
	case Snooze:
		return zap.DebugLevel, "message snoozed"
	case Retry, Error:
		return zap.WarnLevel, "handler failed"
	case Timeout:
		return zap.WarnLevel, "handler timed out"
	case Panic:
		return zap.ErrorLevel, "handler panicked"
	case Interrupted:
		return zap.WarnLevel, "handler cut short by stop"
	case Stuck:
		return zap.ErrorLevel, "handler is stuck"
	case Finished:
		return zap.WarnLevel, "stuck handler returned"
	case Subscribed:
		return zap.InfoLevel, "consuming"
	case Publish:
		if e.Err != nil {
			return zap.WarnLevel, "publish failed"
		}
		return zap.DebugLevel, "message published"
	case Connection:
		if e.Err != nil {
			return zap.WarnLevel, "broker unavailable"
		}
		return zap.InfoLevel, "connection changed state"
	default:
		return zap.WarnLevel, "working around a problem"
	}
}

const maxLoggedError = 4096

func fields(e *Event) []zap.Field {
	var all []zap.Field
	for _, f := range [...]struct{ name, value string }{
		{"connection", e.Name}, {"socket", e.Socket}, {"state", string(e.State)},
		{"queue", e.Queue}, {"exchange", e.Exchange}, {"key", e.Key}, {"id", e.ID},
		{"reason", string(e.Reason)}, {"outcome", string(e.Outcome)},
		{"error", text.OfError(e.Err, maxLoggedError)}, {"stack", e.Stack},
	} {
		if f.value != "" {
			all = append(all, zap.String(f.name, f.value))
		}
	}
	if e.Attempt > 0 {
		all = append(all, zap.Int("attempt", e.Attempt))
	}
	if e.Duration > 0 {
		all = append(all, zap.Duration("duration", e.Duration))
	}
	if e.Delay > 0 {
		all = append(all, zap.Duration("delay", e.Delay))
	}
	return all
}

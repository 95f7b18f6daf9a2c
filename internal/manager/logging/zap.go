package logging

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-logr/logr"
	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"

	"github.com/flyball-io/flyball/internal/config"
)

var (
	encoders = map[string]func(zapcore.EncoderConfig) zapcore.Encoder{"json": zapcore.NewJSONEncoder, "console": zapcore.NewConsoleEncoder}
	levels   = map[string]zapcore.Level{"debug": zapcore.DebugLevel, "info": zapcore.InfoLevel, "error": zapcore.ErrorLevel, "panic": zapcore.PanicLevel}
	times    = map[string]zapcore.TimeEncoder{
		"epoch": zapcore.EpochTimeEncoder, "millis": zapcore.EpochMillisTimeEncoder, "nano": zapcore.EpochNanosTimeEncoder, "nanos": zapcore.EpochNanosTimeEncoder,
		"iso8601": zapcore.ISO8601TimeEncoder, "rfc3339": zapcore.RFC3339TimeEncoder, "rfc3339nano": zapcore.RFC3339NanoTimeEncoder,
	}
)

func startZap(s config.ZapSettings, out io.Writer) (*slog.Logger, error) {
	log, err := newZap(s, out)
	if err != nil {
		return nil, err
	}
	klog.SetLoggerWithOptions(log, klog.ContextualLogger(true))
	return slog.New(debugHandler{logr.ToSlogHandler(log)}), nil
}

func newZap(s config.ZapSettings, out io.Writer) (logr.Logger, error) {
	layout := zap.NewProductionEncoderConfig()
	if s.Devel {
		if s.Encoder == "" {
			layout = zap.NewDevelopmentEncoderConfig()
			s.Encoder = "console"
		}
		s.Level = cmp.Or(s.Level, "debug")
	}
	newEncoder, encoderErr := oneOf(encoders, "encoder (--zap-encoder)", cmp.Or(s.Encoder, "json"))
	encodeTime, timeErr := oneOf(times, "timeEncoding (--zap-time-encoding)", cmp.Or(s.TimeEncoding, "rfc3339"))
	// kro's development mode asks for stacks from warnings on, but kro never warns, and flyball does.
	stackLevel, stackErr := oneOf(levels, "stacktraceLevel (--zap-stacktrace-level)", cmp.Or(s.StacktraceLevel, "error"))
	level, levelErr := parseZapLevel(cmp.Or(s.Level, "info"))
	if err := cmp.Or(encoderErr, timeErr, stackErr, levelErr); err != nil {
		return logr.Logger{}, fmt.Errorf("zap: %w", err)
	}
	layout.EncodeTime = encodeTime
	layout.CallerKey = zapcore.OmitKey
	core := zapcore.NewCore(newEncoder(layout), zapcore.Lock(zapcore.AddSync(out)), level)
	return zapr.NewLogger(zap.New(core, zap.AddStacktrace(stackLevel))), nil
}

func parseZapLevel(text string) (zapcore.Level, error) {
	if verbosity, err := strconv.Atoi(text); err == nil && verbosity > 0 {
		return zapcore.Level(-min(verbosity, 127)), nil
	}
	level, err := oneOf(levels, "level (--zap-log-level)", text)
	if err != nil {
		return 0, fmt.Errorf("%w, or a positive number", err)
	}
	return level, nil
}

func oneOf[T any](choices map[string]T, key, text string) (T, error) {
	choice, ok := choices[strings.ToLower(text)]
	if !ok {
		return choice, fmt.Errorf("%s must be one of %s", key, strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
	}
	return choice, nil
}

// debugHandler makes slog's debug level zap's. Left alone it would be verbosity 4.
type debugHandler struct{ slog.Handler }

const zapDebug = slog.Level(zapcore.DebugLevel)

func (h debugHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.Handler.Enabled(ctx, max(level, zapDebug))
}

func (h debugHandler) Handle(ctx context.Context, record slog.Record) error {
	record.Level = max(record.Level, zapDebug)
	return h.Handler.Handle(ctx, record)
}

func (h debugHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return debugHandler{h.Handler.WithAttrs(attrs)}
}

func (h debugHandler) WithGroup(name string) slog.Handler {
	return debugHandler{h.Handler.WithGroup(name)}
}

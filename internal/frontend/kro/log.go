package kro

import (
	"context"
	"errors"
	"flag"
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
)

// logFlags are the --zap flags. A nil field is one that was not given.
type logFlags struct {
	devel   bool
	encoder func(zapcore.EncoderConfig) zapcore.Encoder
	level   *zapcore.Level
	stacks  zapcore.Level
	time    zapcore.TimeEncoder
}

var (
	encoders = map[string]func(zapcore.EncoderConfig) zapcore.Encoder{"json": zapcore.NewJSONEncoder, "console": zapcore.NewConsoleEncoder}
	levels   = map[string]zapcore.Level{"debug": zapcore.DebugLevel, "info": zapcore.InfoLevel, "error": zapcore.ErrorLevel, "panic": zapcore.PanicLevel}
	times    = map[string]zapcore.TimeEncoder{
		"epoch": zapcore.EpochTimeEncoder, "millis": zapcore.EpochMillisTimeEncoder, "nano": zapcore.EpochNanosTimeEncoder, "nanos": zapcore.EpochNanosTimeEncoder,
		"iso8601": zapcore.ISO8601TimeEncoder, "rfc3339": zapcore.RFC3339TimeEncoder, "rfc3339nano": zapcore.RFC3339NanoTimeEncoder,
	}
)

func (f *logFlags) add(fs *flag.FlagSet) {
	// kro's development mode asks for stacks from warnings on, and never warns. flyball does.
	f.stacks, f.time = zapcore.ErrorLevel, zapcore.RFC3339TimeEncoder
	fs.BoolVar(&f.devel, "zap-devel", true, "default to the console encoder and the debug level, and not to json and info")
	fs.Func("zap-encoder", "json or console", oneOf(encoders, &f.encoder))
	fs.Func("zap-stacktrace-level", "level from which an entry has a stack trace: info, error or panic (default error)", oneOf(levels, &f.stacks))
	fs.Func("zap-time-encoding", "epoch, millis, nano, iso8601, rfc3339 or rfc3339nano (default rfc3339)", oneOf(times, &f.time))
	fs.Func("zap-log-level", "debug, info, error, panic, or a verbosity from 1, which is debug", func(text string) error {
		f.level = new(zapcore.Level)
		if verbosity, err := strconv.Atoi(text); err == nil && verbosity > 0 {
			*f.level = zapcore.Level(-min(verbosity, 127))
		} else if oneOf(levels, f.level)(text) != nil {
			return errors.New("must be debug, info, error, panic or a positive number")
		}
		return nil
	})
}

func oneOf[T any](choices map[string]T, into *T) func(string) error {
	return func(text string) error {
		choice, ok := choices[strings.ToLower(text)]
		if !ok {
			return fmt.Errorf("must be one of %s", strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
		}
		*into = choice
		return nil
	}
}

// loggers returns flyball's own, and one for the Kubernetes libraries.
func (f *logFlags) loggers(out io.Writer) (*slog.Logger, logr.Logger) {
	config, encoder, level := zap.NewProductionEncoderConfig(), zapcore.NewJSONEncoder, zapcore.InfoLevel
	if f.devel {
		encoder, level = zapcore.NewConsoleEncoder, zapcore.DebugLevel
	}
	if f.encoder != nil {
		encoder = f.encoder
	} else if f.devel {
		config = zap.NewDevelopmentEncoderConfig()
	}
	if f.level != nil {
		level = *f.level
	}
	config.EncodeTime, config.CallerKey = f.time, zapcore.OmitKey
	log := zapr.NewLogger(zap.New(zapcore.NewCore(encoder(config), zapcore.Lock(zapcore.AddSync(out)), level), zap.AddStacktrace(f.stacks)))
	return slog.New(debugHandler{logr.ToSlogHandler(log)}), log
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

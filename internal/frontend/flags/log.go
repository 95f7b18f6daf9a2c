package flags

import (
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
)

// Log shapes the log.
type Log struct{ format, Level string }

// Add defines the flags.
func (f *Log) Add(fs *pflag.FlagSet) {
	fs.StringVar(&f.format, "log-format", "text", "text or json")
	fs.StringVar(&f.Level, "log-level", "info", "debug, info, warn or error")
}

// Logger also takes over the log of the Kubernetes libraries.
func (f *Log) Logger(out io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(f.Level)); err != nil {
		return nil, fmt.Errorf("--log-level must be debug, info, warn or error, not %q", f.Level)
	}
	opts := &slog.HandlerOptions{Level: level}
	var log *slog.Logger
	switch f.format {
	case "text":
		log = slog.New(slog.NewTextHandler(out, opts))
	case "json":
		log = slog.New(slog.NewJSONHandler(out, opts))
	default:
		return nil, fmt.Errorf("--log-format must be text or json, not %q", f.format)
	}
	klog.SetSlogLogger(log)
	return log, nil
}

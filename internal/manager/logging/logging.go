// Package logging sets up a process's log, and that of the Kubernetes libraries.
package logging

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	logsapi "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register" // --logging-format=json
	"k8s.io/klog/v2"

	"github.com/flyball-io/flyball/internal/config"
)

func init() { utilruntime.Must(logsapi.AddFeatureGates(utilfeature.DefaultMutableFeatureGate)) }

// Validate checks the settings. The values of klog's flags are checked by Start.
func Validate(s config.LogSettings) (err error) {
	switch format := cmp.Or(s.Format, config.DefaultLogFormat); {
	case format == config.TextLog || format == config.JSONLog:
		_, err = parseLevel(s.Level)
	case format != config.KlogLog && format != config.ZapLog:
		err = fmt.Errorf("format (--log-format) must be text, json, klog or zap, not %q", format)
	case s.Level != "":
		err = fmt.Errorf("level (--log-level) is for the formats text and json, and not for %s", format)
	case format == config.KlogLog:
		_, err = parseKlogFlags(s.KlogFlags)
	default:
		_, err = newZap(s.Zap, io.Discard)
	}
	return err
}

// Start returns the process's logger, and sends the libraries' log to the same place. Only klog ever writes to stdout.
func Start(s config.LogSettings, stdout, stderr io.Writer) (*slog.Logger, error) {
	switch s.Format {
	case config.KlogLog:
		return startKlog(s.KlogFlags, stdout, stderr)
	case config.ZapLog:
		return startZap(s.Zap, stderr)
	}
	level, err := parseLevel(s.Level)
	if err != nil {
		return nil, err
	}
	options := &slog.HandlerOptions{Level: level}
	log := slog.New(slog.NewTextHandler(stderr, options))
	if s.Format == config.JSONLog {
		log = slog.New(slog.NewJSONHandler(stderr, options))
	}
	klog.SetSlogLogger(log)
	return log, nil
}

func parseLevel(text string) (level slog.Level, _ error) {
	if err := level.UnmarshalText([]byte(cmp.Or(text, config.DefaultLogLevel))); err != nil {
		return 0, fmt.Errorf("level (--log-level) must be debug, info, warn or error, not %q", text)
	}
	return level, nil
}

func parseKlogFlags(flags []string) (*logsapi.LoggingConfiguration, error) {
	options := logsapi.NewLoggingConfiguration()
	fs := pflag.NewFlagSet("klog", pflag.ContinueOnError)
	logsapi.AddFlags(options, fs)
	if err := config.ParseFlags(fs, flags); err != nil {
		return nil, fmt.Errorf("klogFlags: %w", err)
	}
	return options, nil
}

func startKlog(flags []string, stdout, stderr io.Writer) (*slog.Logger, error) {
	options, err := parseKlogFlags(flags)
	if err != nil {
		return nil, err
	}
	streams := &logsapi.LoggingOptions{ErrorStream: stderr, InfoStream: stdout}
	if err := logsapi.ValidateAndApplyWithOptions(options, streams, utilfeature.DefaultFeatureGate); err != nil {
		return nil, err
	}
	return slog.New(logr.ToSlogHandler(klog.Background())), nil
}

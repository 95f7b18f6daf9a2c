package config

// The formats of the log.
const (
	TextLog = "text"
	JSONLog = "json"
	// KlogLog is the log of Kubernetes' components.
	KlogLog = "klog"
	// ZapLog is the log of kro.
	ZapLog = "zap"
)

// The defaults of LogSettings.
const (
	DefaultLogFormat = TextLog
	DefaultLogLevel  = "info"
)

// LogSettings shape the log.
type LogSettings struct {
	// Format is text, json, klog or zap: --log-format, text.
	Format string `json:"format,omitempty"`
	// Level is debug, info, warn or error, for the formats text and json: --log-level, info.
	Level string `json:"level,omitempty"`
	// KlogFlags tune the format klog. They are those of Kubernetes' logging library, such as --v=4 or --logging-format=json.
	KlogFlags []string `json:"klogFlags,omitempty"`
	// Zap tunes the format zap.
	Zap ZapSettings `json:"zap,omitzero"`
}

// ZapSettings are kro's --zap flags.
type ZapSettings struct {
	// Devel changes the defaults to the console encoder and the debug level: --zap-devel.
	Devel bool `json:"devel,omitempty"`
	// Encoder is json or console: --zap-encoder, json.
	Encoder string `json:"encoder,omitempty"`
	// Level is debug, info, error, panic, or a verbosity from 1: --zap-log-level, info.
	Level string `json:"level,omitempty"`
	// StacktraceLevel is the level from which an entry has a stack trace: --zap-stacktrace-level, error.
	StacktraceLevel string `json:"stacktraceLevel,omitempty"`
	// TimeEncoding is epoch, millis, nano, iso8601, rfc3339 or rfc3339nano: --zap-time-encoding, rfc3339.
	TimeEncoding string `json:"timeEncoding,omitempty"`
}

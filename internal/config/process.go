package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// MaxWorkers is the most objects that a controller syncs at once.
const MaxWorkers = 10000

// Timing returns the pace of the process's own Lease.
func (c *Config) Timing() claim.Timing {
	timing := claim.TimingFor(cmp.Or(c.LeaseDuration.Duration, loop.DefaultLease))
	timing.Deadline = cmp.Or(c.RenewDeadline.Duration, timing.Deadline)
	timing.Period = cmp.Or(c.RetryPeriod.Duration, timing.Period)
	return timing
}

// SetTiming sets the pace of the process's own Lease.
func (c *Config) SetTiming(timing claim.Timing) {
	c.LeaseDuration.Duration = timing.Duration
	c.RenewDeadline.Duration = timing.Deadline
	c.RetryPeriod.Duration = timing.Period
}

func validateTiming(timing claim.Timing) error {
	if timing.Duration < time.Second {
		return errors.New("leaseDuration must be at least 1s")
	}
	return under("retryPeriod, renewDeadline and leaseDuration", timing.Validate())
}

func (c *Config) validateProcess() error {
	switch {
	case c.FallbackLeaseNamespace != "" && len(validation.IsDNS1123Label(c.FallbackLeaseNamespace)) > 0:
		return fmt.Errorf("fallbackLeaseNamespace: %q cannot name a namespace", c.FallbackLeaseNamespace)
	case c.StartPatience.Duration < 0:
		return errors.New("startPatience must not be negative")
	case c.ShutdownTimeout != nil && c.ShutdownTimeout.Duration < 0:
		return errors.New("shutdownTimeout must not be negative")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Workers)) {
		if count := c.Workers[name]; count < 1 || count > MaxWorkers {
			return fmt.Errorf("workers: %s must have between 1 and %d", name, MaxWorkers)
		}
	}
	return validateTiming(c.Timing())
}

// ClientSettings shape the requests to the process's own cluster.
type ClientSettings struct {
	// QPS limits each controller's requests a second: --kube-api-qps. Without it, only requests in flight are capped.
	QPS float32 `json:"qps,omitempty"`
	// Burst is how many requests may run ahead of qps: --kube-api-burst, here 1.
	Burst int `json:"burst,omitempty"`
	// ContentType is application/vnd.kubernetes.protobuf, the default, or application/json: --kube-api-content-type.
	ContentType string `json:"contentType,omitempty"`
	// StockAccounts lets each core controller write as its own ServiceAccount in kube-system: --use-service-account-credentials.
	// A generated role then allows asking for those accounts' tokens.
	StockAccounts bool `json:"stockAccounts,omitempty"`
}

func (s ClientSettings) validate() error {
	if s.QPS < 0 || s.Burst < 0 {
		return errors.New("qps and burst must not be negative")
	}
	if !slices.Contains([]string{"", runtime.ContentTypeProtobuf, runtime.ContentTypeJSON}, s.ContentType) {
		return fmt.Errorf("contentType must be %s or %s, not %q", runtime.ContentTypeProtobuf, runtime.ContentTypeJSON, s.ContentType)
	}
	return nil
}

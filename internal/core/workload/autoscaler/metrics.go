package autoscaler

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/flyball-io/flyball/internal/engine/metrics"
)

// The names and labels are kube-controller-manager's, which dashboards read.
const subsystem = "horizontal_pod_autoscaler_controller"

var (
	reconciliations = metrics.New.NewCounterVec(prometheus.CounterOpts{
		Subsystem: subsystem, Name: "reconciliations_total", Help: "Syncs of autoscalers.",
	}, []string{"action", "error"})
	reconcileDuration = metrics.New.NewHistogramVec(prometheus.HistogramOpts{
		Subsystem: subsystem, Name: "reconciliation_duration_seconds", Help: "How long syncs of autoscalers took.", Buckets: prometheus.ExponentialBuckets(0.001, 2, 15),
	}, []string{"action", "error"})
	computations = metrics.New.NewCounterVec(prometheus.CounterOpts{
		Subsystem: subsystem, Name: "metric_computation_total", Help: "Readings of single metrics.",
	}, []string{"action", "error", "metric_type"})
)

func errorLabel(failed bool) string {
	if failed {
		return "internal"
	}
	return "none"
}

func (p *pass) count(started time.Time) {
	reconciliations.WithLabelValues(p.action, errorLabel(len(p.warnings) > 0)).Inc()
	reconcileDuration.WithLabelValues(p.action, errorLabel(len(p.warnings) > 0)).Observe(time.Since(started).Seconds())
	for _, r := range p.readings {
		computations.WithLabelValues(p.action, errorLabel(r.err != nil), string(r.source)).Inc()
	}
}

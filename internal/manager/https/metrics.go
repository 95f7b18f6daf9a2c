package https

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	basemetrics "k8s.io/component-base/metrics"

	"github.com/flyball-io/flyball/internal/engine/document"
	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

var (
	leaderStatus = prometheus.NewDesc("leader_election_master_status", "1 if this process runs any controller, and 0 on a standby.", []string{"name"}, nil)
	managed      = prometheus.NewDesc("running_managed_controllers", "1 for each controller that this process runs.", []string{"manager", "name"}, nil)
)

// leadership tells dashboards which replica is at work, in the metrics that they read for that.
type leadership struct {
	engine *loop.Engine
	lease  string
}

func (leadership) Describe(out chan<- *prometheus.Desc) {
	out <- leaderStatus
	out <- managed
}

func (l leadership) Collect(out chan<- prometheus.Metric) {
	leading := 0.0
	for _, r := range l.engine.Reports() {
		if r.State == health.Active {
			leading = 1
			out <- prometheus.MustNewConstMetric(managed, prometheus.GaugeValue, 1, component, r.Controller)
		}
	}
	out <- prometheus.MustNewConstMetric(leaderStatus, prometheus.GaugeValue, leading, l.lease)
}

// metricFilter obeys the metrics flags. component-base applies them only to metrics of its own types.
type metricFilter struct {
	source   prometheus.Gatherer
	disabled []string
	// allowed holds the values that a label may have, by metric and label.
	allowed map[string]map[string][]string
}

func newMetricFilter(log *slog.Logger, flags *basemetrics.Options, source prometheus.Gatherer) (metricFilter, error) {
	f := metricFilter{source: source, disabled: flags.DisabledMetrics, allowed: map[string]map[string][]string{}}
	mapping := flags.AllowListMapping
	if len(mapping) == 0 && flags.AllowListMappingManifest != "" {
		if err := document.Load(flags.AllowListMappingManifest, &mapping); err != nil {
			// Upstream, too, would rather serve every label than run no controller.
			log.Warn("this flag has no effect", "flag", "--allow-metric-labels-manifest", "reason", err)
			return f, nil
		}
	}
	for key, values := range mapping {
		metric, label, ok := strings.Cut(key, ",")
		if !ok {
			return f, fmt.Errorf("--allow-metric-labels: %q must be METRIC,LABEL", key)
		}
		if f.allowed[metric] == nil {
			f.allowed[metric] = map[string][]string{}
		}
		f.allowed[metric][label] = strings.Split(values, ",")
	}
	return f, nil
}

func (f metricFilter) Gather() ([]*dto.MetricFamily, error) {
	families, err := f.source.Gather()
	families = slices.DeleteFunc(families, func(family *dto.MetricFamily) bool { return slices.Contains(f.disabled, family.GetName()) })
	for _, family := range families {
		if allowed := f.allowed[family.GetName()]; allowed != nil {
			family.Metric = constrain(family.Metric, allowed)
		}
	}
	return families, err
}

// constrain renames the label values that are not allowed, and sums the series that then coincide.
func constrain(series []*dto.Metric, allowed map[string][]string) (kept []*dto.Metric) {
	seen := map[string]*dto.Metric{}
	for _, m := range series {
		// The collector still uses the original labels.
		m.Label = slices.Clone(m.Label)
		var key string
		for i, label := range m.Label {
			if values, limited := allowed[label.GetName()]; limited && !slices.Contains(values, label.GetValue()) {
				m.Label[i] = &dto.LabelPair{Name: label.Name, Value: new("unexpected")}
			}
			key += m.Label[i].GetValue() + "\xff"
		}
		if sum := seen[key]; sum != nil {
			add(sum, m)
		} else {
			seen[key] = m
			kept = append(kept, m)
		}
	}
	return kept
}

func add(sum, m *dto.Metric) {
	switch {
	case m.Counter != nil:
		*sum.Counter.Value += m.Counter.GetValue()
	case m.Gauge != nil:
		*sum.Gauge.Value += m.Gauge.GetValue()
	case m.Histogram != nil:
		*sum.Histogram.SampleCount += m.Histogram.GetSampleCount()
		*sum.Histogram.SampleSum += m.Histogram.GetSampleSum()
		for i, bucket := range m.Histogram.Bucket {
			*sum.Histogram.Bucket[i].CumulativeCount += bucket.GetCumulativeCount()
		}
	}
}

package https

import (
	"log/slog"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	basemetrics "k8s.io/component-base/metrics"
)

func TestMetricFilter(t *testing.T) {
	registry := prometheus.NewRegistry()
	promauto.With(registry).NewCounter(prometheus.CounterOpts{Name: "noisy"})
	waits := promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{Name: "waits", Buckets: []float64{5}}, []string{"name"})
	waits.WithLabelValues("a").Observe(1)
	waits.WithLabelValues("b").Observe(2)
	waits.WithLabelValues("c").Observe(10)
	flags := basemetrics.NewOptions()
	flags.DisabledMetrics, flags.AllowListMapping = []string{"noisy"}, map[string]string{"waits,name": "a"}
	filter, err := newMetricFilter(slog.Default(), flags, registry)
	if err != nil {
		t.Fatal(err)
	}
	// Twice, since a scrape must not change what the next one sees.
	for range 2 {
		families, err := filter.Gather()
		if err != nil || len(families) != 1 || len(families[0].Metric) != 2 {
			t.Fatalf("%v, %v", families, err)
		}
		rest := families[0].Metric[1]
		if h := rest.Histogram; rest.Label[0].GetValue() != "unexpected" || h.GetSampleCount() != 2 || h.GetSampleSum() != 12 || h.Bucket[0].GetCumulativeCount() != 1 {
			t.Errorf("b and c became %v", rest)
		}
	}
}

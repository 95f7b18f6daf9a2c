package lifecycle

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/flyball-io/flyball/internal/engine/metrics"
)

const subsystem = "node_collector"

var (
	zoneHealth     = zoneGauge("zone_health", "Percentage of the zone's Nodes that are ready.")
	zoneSize       = zoneGauge("zone_size", "Nodes in the zone.")
	unhealthyNodes = zoneGauge("unhealthy_nodes_in_zone", "Nodes in the zone that are not ready.")
	zoneGauges     = []*prometheus.GaugeVec{zoneHealth, zoneSize, unhealthyNodes}

	evictions = metrics.New.NewCounterVec(prometheus.CounterOpts{
		Subsystem: subsystem, Name: "evictions_total", Help: "Failed Nodes that were tainted NoExecute.",
	}, []string{"zone"})
	nodeDuration  = histogram("update_node_health_duration_seconds", "Time taken to judge one Node.")
	zonesDuration = histogram("update_all_nodes_health_duration_seconds", "Time taken to judge the zones.")
)

func zoneGauge(name, help string) *prometheus.GaugeVec {
	return metrics.New.NewGaugeVec(prometheus.GaugeOpts{Subsystem: subsystem, Name: name, Help: help}, []string{"zone"})
}

func histogram(name, help string) prometheus.Histogram {
	return metrics.New.NewHistogram(prometheus.HistogramOpts{Subsystem: subsystem, Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.001, 4, 8)})
}

func observeSince(h prometheus.Histogram, start time.Time) { h.Observe(time.Since(start).Seconds()) }

func (c *controller) measure(zones map[string]zone) {
	for name := range c.measured {
		if _, exists := zones[name]; !exists {
			for _, gauge := range zoneGauges {
				gauge.DeleteLabelValues(name)
			}
		}
	}
	for name, z := range zones {
		zoneHealth.WithLabelValues(name).Set(100 - 100*float64(z.unready)/float64(max(z.size, 1)))
		zoneSize.WithLabelValues(name).Set(float64(z.size))
		unhealthyNodes.WithLabelValues(name).Set(float64(z.unready))
		// A counter must exist at zero for its first increase to show.
		evictions.WithLabelValues(name)
	}
	c.measured = zones
}

// resetZoneMetrics keeps a standby from reporting what it last saw.
func resetZoneMetrics() {
	for _, gauge := range zoneGauges {
		gauge.Reset()
	}
}

package claim

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/flyball-io/flyball/internal/engine/metrics"
)

var (
	rangesInAll = metrics.New.NewGaugeVec(prometheus.GaugeOpts{
		Name: "flyball_ranges", Help: "Ranges into which a controller's claim is divided, whoever holds them; 0 while it is dormant or its incumbent is live.",
	}, []string{"controller"})
	rangesHeld = metrics.New.NewGaugeVec(prometheus.GaugeOpts{
		Name: "flyball_ranges_held", Help: "Ranges of a controller that this process holds; 0 on a standby.",
	}, []string{"controller"})
	rangesUnheld = metrics.New.NewGaugeVec(prometheus.GaugeOpts{
		Name: "flyball_ranges_unheld", Help: "Ranges of a controller that no live process holds. It covers every controller that has a claim, in any slice, unless that is named as unwanted; 0 while it is dormant or its incumbent is live.",
	}, []string{"controller"})
	controllersMissing = metrics.New.NewGaugeVec(prometheus.GaugeOpts{
		Name: "flyball_incumbent_controllers_missing", Help: "Controllers of the incumbent's that no flyball process can run, and that are not named as unwanted, for each Lease that flyball holds or waits for.",
	}, []string{"lease"})
	claimInfo = metrics.New.NewGaugeVec(prometheus.GaugeOpts{
		Name: "flyball_claim_info", Help: "1 for each range of a controller that this process holds.",
	}, []string{"controller", "range"})
	leasesLost = metrics.New.NewCounter(prometheus.CounterOpts{
		Name: "flyball_leases_lost_total", Help: "Times that this process lost its Lease, and with it every claim.",
	})
)

// countHeld shows the range in the metrics until the returned function is called.
func countHeld(controller string, r Range) (end func()) {
	index := strconv.Itoa(r.Index)
	rangesHeld.WithLabelValues(controller).Inc()
	claimInfo.WithLabelValues(controller, index).Set(1)
	return func() {
		rangesHeld.WithLabelValues(controller).Dec()
		claimInfo.DeleteLabelValues(controller, index)
	}
}

// replaceSeries sets a gauge that has one label, and returns the new values. Unlike Reset, it leaves no gap for a scrape to see.
func replaceSeries(gauge *prometheus.GaugeVec, old, values map[string]int) map[string]int {
	for label := range old {
		if _, still := values[label]; !still {
			gauge.DeleteLabelValues(label)
		}
	}
	for label, value := range values {
		gauge.WithLabelValues(label).Set(float64(value))
	}
	return values
}

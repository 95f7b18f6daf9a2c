package claim

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/flyball-io/flyball/internal/engine/metrics"
)

var (
	rangesInAll = metrics.New.NewGaugeVec(prometheus.GaugeOpts{
		Name: "flyball_ranges", Help: "Ranges into which a controller's claim is divided, whoever holds them.",
	}, []string{"controller"})
	rangesHeld = metrics.New.NewGaugeVec(prometheus.GaugeOpts{
		Name: "flyball_ranges_held", Help: "Ranges of a controller that this process holds; 0 on a standby.",
	}, []string{"controller"})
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

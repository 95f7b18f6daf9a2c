package claim

import (
	"context"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/flyball-io/flyball/internal/engine/metrics"
	"github.com/flyball-io/flyball/internal/engine/signal"
)

var (
	rangesInAll = metrics.New.NewGaugeVec(prometheus.GaugeOpts{
		Name: "flyball_ranges", Help: "Ranges into which a controller's claim is divided, whoever holds them.",
	}, []string{"controller"})
	rangesHeld = metrics.New.NewGaugeVec(prometheus.GaugeOpts{
		Name: "flyball_ranges_held", Help: "Ranges of a controller that this process holds; 0 on a standby.",
	}, []string{"controller"})
	rangesUnheld = metrics.New.NewGaugeVec(prometheus.GaugeOpts{
		Name: "flyball_ranges_unheld", Help: "Ranges of a controller that no live process holds. It covers every controller that has a claim, in any slice, unless that is named as unwanted.",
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

// countUnheld keeps flyball_ranges_unheld in step with the Leases until ctx ends.
func countUnheld(ctx context.Context, r *roster) {
	var shown map[string]int
	for ctx.Err() == nil {
		changed := r.changed.Next()
		unheld := r.latest().unheld()
		for controller := range shown {
			if _, still := unheld[controller]; !still {
				rangesUnheld.DeleteLabelValues(controller)
			}
		}
		for controller, count := range unheld {
			rangesUnheld.WithLabelValues(controller).Set(float64(count))
		}
		shown = unheld
		signal.Sleep(ctx, signal.Forever, changed)
	}
}

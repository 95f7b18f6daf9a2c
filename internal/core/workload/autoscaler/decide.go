package autoscaler

import (
	"fmt"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/utils/ptr"
)

// choice is the size that a target should have, and why if that is a change.
type choice struct {
	replicas int32
	why      string
}

func minReplicas(hpa *autoscalingv2.HorizontalPodAutoscaler) int32 {
	return ptr.Deref(hpa.Spec.MinReplicas, 1)
}

// byBounds decides, without metrics, for a target that is paused or outside the autoscaler's bounds.
func byBounds(r *report, hpa *autoscalingv2.HorizontalPodAutoscaler, current int32) (c choice, decided bool) {
	if current > 0 && scaledToZero(hpa.Status) {
		r.set(notZeroed)
	}
	switch {
	case current == 0 && !scaledToZero(hpa.Status):
		r.set(paused)
	case current > hpa.Spec.MaxReplicas:
		c = choice{hpa.Spec.MaxReplicas, "above spec.maxReplicas"}
	case current < minReplicas(hpa):
		c = choice{minReplicas(hpa), "below spec.minReplicas"}
	default:
		return c, false
	}
	r.status.DesiredReplicas = c.replicas
	r.status.CurrentMetrics = nil
	return c, true
}

// byMetrics decides from the readings, and returns the history with their recommendation in it.
func byMetrics(r *report, hpa *autoscalingv2.HorizontalPodAutoscaler, current int32, readings []reading, b behavior, h history) (choice, history) {
	highest, usable := combine(r, current, readings)
	if !usable {
		return choice{replicas: current}, h
	}
	r.set(metricsValid)
	size := b.stabilize(h, current, highest.replicas, r.now)
	switch {
	case size == highest.replicas:
		r.set(readyToScale)
	case size < highest.replicas:
		r.set(heldDown)
	default:
		r.set(heldUp)
	}

	limit := withinRange
	switch floor, ceiling := b.reach(h, current, r.now); {
	case size > ceiling && ceiling < hpa.Spec.MaxReplicas:
		size, limit = ceiling, growthLimited
	case size > hpa.Spec.MaxReplicas:
		size, limit = hpa.Spec.MaxReplicas, atMaximum
	case size < floor && floor > minReplicas(hpa):
		size, limit = floor, shrinkLimited
	case size < minReplicas(hpa):
		size, limit = minReplicas(hpa), atMinimum
	}
	r.set(limit)
	r.status.DesiredReplicas = size
	c := choice{size, "no metric needs so many"}
	if size > current {
		c.why = highest.what + " above target"
	}
	return c, h.recommend(highest.replicas, max(b.up.window, b.down.window), r.now)
}

// combine returns the reading that asks for the most. While another fails it may only keep or grow the target,
// since the one that fails might ask for more.
func combine(r *report, current int32, readings []reading) (highest reading, usable bool) {
	r.status.CurrentMetrics = nil
	var failures []warning
	for _, m := range readings {
		r.status.CurrentMetrics = append(r.status.CurrentMetrics, m.status)
		if m.err != nil {
			failures = append(failures, warning{"FailedGet" + string(m.source) + "Metric", fmt.Sprintf("%s is unknown: %v", m.what, m.err)})
		} else if !usable || m.replicas > highest.replicas {
			highest, usable = m, true
		}
	}
	r.warnings = slices.Concat(r.warnings, failures)
	if len(failures) > 0 && (!usable || highest.replicas < current) {
		first := failures[0]
		r.set(state{autoscalingv2.ScalingActive, false, first.reason, first.message})
		r.warnings = append(r.warnings, warning{failedCompute, fmt.Sprintf("%d of %d metrics failed, so the size stays: %s", len(failures), len(readings), first.message)})
		return highest, false
	}
	return highest, usable
}

const failedCompute = "FailedComputeMetricsReplicas"

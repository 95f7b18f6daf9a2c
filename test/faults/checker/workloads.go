package checker

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// surplusPods finds the creations that gave a workload more active pods than it can have been asking for.
func (h *history) surplusPods() (found []Violation) {
	for _, r := range h.requests {
		if r.verb != "create" || r.resource != "pods" || len(r.shown) == 0 {
			continue
		}
		pod := r.shown[0]
		owner := h.byUID[pod.controller()]
		limit, known := owner.limit(r.span)
		if !known {
			continue
		}
		peers := filter(h.controlledBy("pods", pod.controller()), func(l *life) bool {
			return l.surely(instant(r.ended), func(o *object) bool {
				return o.active() && o.controller() == pod.controller() && (owner.resource != "daemonsets" || pinnedTo(o) == pinnedTo(pod))
			})
		})
		if len(peers) > limit {
			found = append(found, Violation{NoSurplus, r.run(), fmt.Sprintf("%s gave %s %d active pods where %d are allowed", r, owner, len(peers), limit)})
		}
	}
	return found
}

// surplusSets finds the writes after which a Deployment's ReplicaSets asked for more than replicas plus surge.
func (h *history) surplusSets() (found []Violation) {
	for _, r := range h.requests {
		if !r.byFlyball() || r.resource != "replicasets" || r.subresource != "" || len(r.shown) == 0 {
			continue
		}
		uid := r.shown[0].controller()
		owner := h.byUID[uid]
		limit, known := owner.limit(r.span)
		if !known || owner.resource != "deployments" {
			continue
		}
		asked := 0
		for _, set := range h.controlledBy("replicasets", uid) {
			if states := set.during(instant(r.ended)); len(states) > 0 {
				asked += slices.MinFunc(states, func(a, b state) int { return a.Spec.Replicas - b.Spec.Replicas }).Spec.Replicas
			}
		}
		if asked > limit {
			found = append(found, Violation{NoSurplus, r.run(), fmt.Sprintf("after %s the sets of %s ask for %d pods where %d are allowed", r, owner, asked, limit)})
		}
	}
	return found
}

// controlledBy returns the objects that the owner controlled at any time.
func (h *history) controlledBy(resource string, owner types.UID) []*life {
	return filter(h.byResource[resource], func(l *life) bool {
		return slices.ContainsFunc(l.states, func(s state) bool { return s.controller() == owner })
	})
}

// limit returns the most pods that a write may leave the workload with; for a DaemonSet, on one node.
func (l *life) limit(write span) (limit int, known bool) {
	if l == nil || len(l.states) == 0 || slices.ContainsFunc(l.doubts, func(d span) bool { return !d.began.After(write.ended) }) {
		return 0, false
	}
	for _, s := range l.unobserved(write) {
		known = true
		switch l.resource {
		case "replicasets", "statefulsets":
			limit = max(limit, s.Spec.Replicas)
		case "deployments":
			limit = max(limit, s.Spec.Replicas+surge(s.Spec.Strategy.RollingUpdate.MaxSurge, s.Spec.Replicas))
		case "daemonsets":
			limit = max(limit, 1+min(1, surge(s.Spec.UpdateStrategy.RollingUpdate.MaxSurge, 1)))
		case "jobs":
			limit = max(limit, s.Spec.Parallelism)
		default:
			return 0, false
		}
	}
	return limit, known
}

func surge(most *intstr.IntOrString, replicas int) int {
	n, _ := intstr.GetScaledValueFromIntOrPercent(most, replicas, true) // One that is missing counts as 0.
	return n
}

// pinnedTo tells apart the nodes that a DaemonSet's pods are made for.
func pinnedTo(pod *object) string { return pod.Spec.Affinity.NodeAffinity.String() }

// miscountedJobs finds Jobs whose counters differ from what their pods did, and those that did some work twice.
func (h *history) miscountedJobs() (found []Violation) {
	for _, job := range h.byResource["jobs"] {
		if len(job.states) == 0 {
			continue
		}
		pods := h.controlledBy("pods", job.states[0].UID)
		// A Job that is older than the log may have had pods that the log lacks.
		if job.states[0].Status.Succeeded+job.states[0].Status.Failed > 0 {
			continue
		}
		if wrong := miscount(job, pods) + repeat(job, pods); wrong != "" {
			found = append(found, Violation{ExactJobs, job.run(), job.String() + wrong})
		}
	}
	return found
}

func endedAs(phase corev1.PodPhase, pods []*life, by time.Time) []*life {
	return filter(pods, func(l *life) bool { return l.ever(by, func(o *object) bool { return o.Status.Phase == phase }) })
}

// endOfTime is later than any request.
var endOfTime = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// miscount assumes that nobody deletes a running pod of a Job that goes on.
func miscount(job *life, pods []*life) string {
	succeeded, failed := len(endedAs(corev1.PodSucceeded, pods, endOfTime)), len(endedAs(corev1.PodFailed, pods, endOfTime))
	for _, s := range job.states {
		finished := slices.ContainsFunc(s.Status.Conditions, func(c struct{ Type, Status string }) bool {
			return (c.Type == "Complete" || c.Type == "Failed") && c.Status == "True"
		})
		exact := s.Status.Succeeded == succeeded && s.Status.Failed == failed
		if s.Status.Succeeded > succeeded || (finished && !exact) {
			return fmt.Sprintf(" counts %d succeeded and %d failed, but its pods are %d and %d.", s.Status.Succeeded, s.Status.Failed, succeeded, failed)
		}
	}
	return ""
}

func repeat(job *life, pods []*life) string {
	succeeded := endedAs(corev1.PodSucceeded, pods, endOfTime)
	done := map[string]bool{}
	if want := job.states[0].Spec.Completions; want > 0 && len(succeeded) > want {
		return fmt.Sprintf(" ran %d pods to success for %d completions.", len(succeeded), want)
	}
	for _, pod := range succeeded {
		index, indexed := pod.states[0].Annotations["batch.kubernetes.io/job-completion-index"]
		if indexed && done[index] {
			return " ran index " + index + " twice."
		}
		done[index] = true
	}
	return ""
}

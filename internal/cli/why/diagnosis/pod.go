package diagnosis

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Pod judges a pod that is not being deleted. events are the pod's, both Normal and Warning.
func Pod(obj Object, events Events, now time.Time) Finding {
	pod := as[corev1.Pod](obj)
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		return found(Healthy, "has succeeded")
	case pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "":
		return failedByNode(RefOf(obj), pod.Spec.NodeName, pod.Status.Reason, pod.Status.Message)
	case serving(obj):
		return ready(obj, containersOf(pod, events), now)
	case pod.Spec.NodeName == "":
		return unscheduled(obj, pod)
	}
	f, explained := worstFault(containersOf(pod, events), now)
	if !explained {
		f = unexplained(obj, pod)
	}
	switch pod.Status.Phase {
	case corev1.PodPending:
		f.Leads = append(f.Leads, claimsOf(pod)...)
	case corev1.PodFailed:
		f.State = Failed
	}
	return f
}

// ready looks for what readiness hides: a container between two crashes, or a resize that has not happened.
func ready(obj Object, containers []container, now time.Time) Finding {
	for _, c := range containers {
		if c.keepsRestarting(now) {
			f := c.restarts(now)
			f.Message = "is ready now, but " + f.Message
			return f
		}
	}
	if f, pending := resize(obj, containers); pending {
		return f
	}
	for _, c := range containers {
		if restart := c.lastRestart(now); restart != "" {
			return found(Healthy, "is ready; %s %s", c, restart)
		}
	}
	return found(Healthy, "is ready")
}

// unexplained judges a scheduled pod that is not ready although no container is at fault.
func unexplained(obj Object, pod *corev1.Pod) Finding {
	f := found(Waiting, "is not ready, though no container is at fault").advise("see the kubelet of %s", pod.Spec.NodeName)
	f.Leads = []Lead{{Ref: Ref{Kind: "Node", Name: pod.Spec.NodeName}, Needed: true}}
	if len(pod.Status.ContainerStatuses) == 0 {
		f.Message = "its node has not started it"
		return f
	}
	for _, gate := range pod.Spec.ReadinessGates {
		if !conditionOf(obj, string(gate.ConditionType)).holds() {
			return found(Waiting, "its readiness gate %s is not True", gate.ConditionType).advise("see to the controller that sets that condition")
		}
	}
	return f
}

func unscheduled(obj Object, pod *corev1.Pod) Finding {
	if gates := pod.Spec.SchedulingGates; len(gates) > 0 {
		return found(Waiting, "is held by the scheduling gate %s", gates[0].Name).advise("see to the controller that should lift that gate")
	}
	f := found(Waiting, "no scheduler has looked at it").advise("see that the scheduler %s runs", pod.Spec.SchedulerName)
	if c := conditionOf(obj, string(corev1.PodScheduled)); c.status != "" {
		// What follows is the same whenever evicting pods would not help.
		reason, _, _ := strings.Cut(c.message, " preemption: ")
		f = found(Waiting, "cannot be scheduled: %s", cmp.Or(reason, c.reason)).advise("add a node that fits, or ease the pod's requests, selectors, affinity or tolerations")
	}
	f.Leads = claimsOf(pod)
	return f
}

func claimsOf(pod *corev1.Pod) []Lead {
	var leads []Lead
	for _, v := range pod.Spec.Volumes {
		claim := Ref{Kind: "PersistentVolumeClaim", Namespace: pod.Namespace, Name: pod.Name + "-" + v.Name}
		if v.PersistentVolumeClaim != nil {
			claim.Name = v.PersistentVolumeClaim.ClaimName
		}
		if v.PersistentVolumeClaim != nil || v.Ephemeral != nil {
			leads = append(leads, Lead{Ref: claim, Needed: true})
		}
	}
	return leads
}

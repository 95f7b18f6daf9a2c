package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Pod judges one that is not being deleted.
func Pod(obj Object, last Event) Finding {
	pod, ref := as[corev1.Pod](obj), RefOf(obj)
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		return found(Healthy, "has succeeded")
	case serving(obj):
		return found(Healthy, "is ready")
	case pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "":
		return found(Failed, "%s", join(": ", pod.Status.Reason, pod.Status.Message)).advise("see %s", ref.kubectl("describe"))
	case pod.Spec.NodeName == "":
		return unscheduled(obj, pod)
	}
	f, explained := containers(pod, ref, last)
	if !explained {
		f = found(Waiting, "is not ready, though no container is at fault").advise("see the kubelet of %s", pod.Spec.NodeName)
		if len(pod.Status.ContainerStatuses) == 0 {
			f.Message = "its node has not started it"
		}
		f.Leads = []Lead{{Ref: Ref{Kind: "Node", Name: pod.Spec.NodeName}, Needed: true}}
		for _, gate := range pod.Spec.ReadinessGates {
			if !conditionOf(obj, string(gate.ConditionType)).holds() && len(pod.Status.ContainerStatuses) > 0 {
				f = found(Waiting, "its readiness gate %s is not True", gate.ConditionType).advise("see to the controller that sets that condition")
			}
		}
	}
	switch pod.Status.Phase {
	case corev1.PodPending:
		f.Leads = append(f.Leads, claimsOf(pod)...)
	case corev1.PodFailed:
		f.State = Failed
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

// containers finds the first that holds the pod back. A container's termination message is its own output, and is never quoted.
func containers(pod *corev1.Pod, ref Ref, last Event) (_ Finding, explained bool) {
	for i, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		logs := ref.kubectl("logs", "-c", c.Name)
		switch waiting, ended := c.State.Waiting, c.State.Terminated; {
		case c.Ready, ended != nil && ended.ExitCode == 0:
		case ended != nil:
			return found(Waiting, "container %s %s", c.Name, exit(ended)).advise("read its log: %s", logs), true
		case waiting != nil && waiting.Reason == "CrashLoopBackOff":
			f := found(Waiting, "container %s keeps crashing", c.Name)
			if before := c.LastTerminationState.Terminated; before != nil {
				f.Message += "; it last " + exit(before)
			}
			return f.advise("read its log: %s", ref.kubectl("logs", "-c", c.Name, "--previous")), true
		case waiting != nil:
			f := found(Waiting, "container %s has not started: %s", c.Name, join(": ", waiting.Reason, cmp.Or(waiting.Message, last.Message)))
			if strings.Contains(waiting.Reason, "Image") {
				return f.advise("check the image's name, and the pod's imagePullSecrets"), true
			}
			return f.advise("if that lasts, see %s", ref.kubectl("describe")), true
		case i < len(pod.Status.InitContainerStatuses):
			return found(Waiting, "init container %s is still running", c.Name).advise("read its log: %s", logs), true
		default:
			f := found(Waiting, "container %s runs and is not ready", c.Name)
			if last.Reason == "Unhealthy" {
				f.Message += ": " + last.Message
			}
			return f.advise("check its readiness probe, and read its log: %s", logs), true
		}
	}
	return Finding{}, false
}

func exit(ended *corev1.ContainerStateTerminated) string {
	return fmt.Sprintf("exited with code %d (%s)", ended.ExitCode, cmp.Or(ended.Reason, "no reason given"))
}

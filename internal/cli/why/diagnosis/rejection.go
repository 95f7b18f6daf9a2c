package diagnosis

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// rejectedPrefix begins the status message of a pod that its kubelet did not admit.
const rejectedPrefix = "Pod was rejected: "

// rejectionsMatterFor outlasts the longest pause that a controller makes before it replaces a failed pod, 15 minutes.
const rejectionsMatterFor = 20 * time.Minute

// rejectionAdvice returns what to do about a kubelet's reason not to admit a pod, or "" if it is no such reason.
func rejectionAdvice(reason string) string {
	const unpin = ", or drop any spec.nodeName, which bypasses the scheduler"
	if strings.HasPrefix(reason, "OutOf") {
		return "request less, or make room on the node" + unpin
	}
	switch reason {
	case "NodePorts":
		return "change its hostPort, or stop the pod that has that port" + unpin
	case "NodeAffinity", "PodOSSelectorNodeLabelDoesNotMatch":
		return "make its nodeSelector and affinity agree with the node's labels" + unpin
	case "TaintToleration":
		return "tolerate the node's taint" + unpin
	case "SysctlForbidden":
		return "drop the sysctl, or add it to the kubelet's allowedUnsafeSysctls"
	case "Evicted":
		return "relieve the node of that pressure"
	case "NodeShutdown", "AppArmor", "PodOSNotSupported", "PodFeatureUnsupported", "PodLevelResourcesNotSupported", "SupplementalGroupsPolicyNotSupported",
		"TopologyAffinityError", "SMTAlignmentError", "UnexpectedAdmissionError", "VolumeAttachmentLimitExceeded":
		return "mend the node, or keep the pod off it with a nodeSelector"
	}
	return ""
}

// failedByNode judges a pod that failed for a reason of its node's, whatever its containers then exited with. node may be "".
func failedByNode(pod Ref, node, reason, message string) Finding {
	describeNode := Ref{Kind: "Node", Name: node}.kubectl("describe")
	if cause, rejected := strings.CutPrefix(message, rejectedPrefix); rejected {
		f := found(Failed, "was rejected by the kubelet of %s: %s: %s", node, reason, cause)
		return f.advise("%s", join("; ", rejectionAdvice(reason), "see "+describeNode))
	}
	f := found(Failed, "%s", join(": ", reason, message))
	switch {
	case reason == "Evicted" && strings.Contains(message, " limit"):
		return f.advise("write less, or raise that limit; see %s", pod.kubectl("describe"))
	case reason == "Evicted" && node != "":
		return f.advise("request what it uses, or relieve its node; see %s", describeNode)
	case reason == "DeadlineExceeded":
		return f.advise("raise activeDeadlineSeconds, or find what took so long: %s", pod.kubectl("logs", "--all-containers"))
	}
	return f.advise("see %s", pod.kubectl("describe"))
}

// admitted reports whether a kubelet has taken the pod on.
func admitted(pod Object) bool { return len(as[corev1.Pod](pod).Status.ContainerStatuses) > 0 }

// DeletesFailedPods reports whether the workload's controller deletes failed pods, so that Pods.Warnings is needed.
func DeletesFailedPods(workload Object) bool {
	return workload.GetKind() == "StatefulSet" || workload.GetKind() == "DaemonSet"
}

// withRejections adds the last pod that a node rejected to the finding of a workload that is short of pods. A controller
// replaces a rejected pod at once, so a replacement that has only just been created is not taken for a cause.
func withRejections(f Finding, workload Object, pods Pods, now time.Time) Finding {
	recent := filter(pods.Items, func(obj Object) bool {
		pod := as[corev1.Pod](obj)
		byNode := pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != ""
		return byNode && !terminating(obj) && now.Sub(failedAt(pod)) < rejectionsMatterFor
	})
	event := lastRejection(workload, pods, now)
	if len(recent) == 0 && event == nil {
		return f
	}
	f.AlwaysCheckController = true
	f.Leads = slices.DeleteFunc(f.Leads, func(lead Lead) bool { return justCreated(lead.Object, now) })
	if len(recent) == 0 {
		pod := Ref{Kind: "Pod", Namespace: workload.GetNamespace(), Name: event.InvolvedObject.Name}
		f.Causes = append(f.Causes, failedByNode(pod, event.Source.Host, event.Reason, rejectedPrefix+event.Message).about("its earlier pod "+pod.Name))
		return f
	}
	last := slices.MaxFunc(recent, byFailure)
	f.Leads = append(leadsTo(last), slices.DeleteFunc(f.Leads, func(lead Lead) bool { return lead.Ref == RefOf(last) })...)
	if len(recent) > 1 {
		f.Message += fmt.Sprintf("; nodes have lately rejected or stopped %d of its pods", len(recent))
	}
	return f
}

// withRepeatedEvictions adds to the finding of a workload that has all its pods for now, but keeps losing them.
func withRepeatedEvictions(f Finding, pods Pods, now time.Time) Finding {
	evicted := filter(pods.Items, func(obj Object) bool {
		pod := as[corev1.Pod](obj)
		ran := !strings.HasPrefix(pod.Status.Message, rejectedPrefix)
		return pod.Status.Reason == "Evicted" && ran && now.Sub(failedAt(pod)) < rejectionsMatterFor
	})
	if len(evicted) < 2 {
		return f
	}
	last := slices.MaxFunc(evicted, byFailure)
	firstEviction := failedAt(as[corev1.Pod](slices.MinFunc(evicted, byFailure)))
	// Pods that were there before the first eviction went in one event, as when a node runs short. Their successors have lasted.
	if last.GetCreationTimestamp().Time.Before(firstEviction) {
		return f
	}
	f.Message += fmt.Sprintf("; nodes have lately evicted %d of its pods", len(evicted))
	f.Leads = append(leadsTo(last), f.Leads...)
	return f
}

func byFailure(a, b Object) int {
	return failedAt(as[corev1.Pod](a)).Compare(failedAt(as[corev1.Pod](b)))
}

// justCreated reports whether neither the scheduler nor a kubelet has had time to object to the pod.
func justCreated(pod Object, now time.Time) bool {
	unschedulable := conditionOf(pod, string(corev1.PodScheduled)).status == string(corev1.ConditionFalse)
	return !admitted(pod) && !unschedulable && now.Sub(pod.GetCreationTimestamp().Time) < time.Minute
}

// failedAt is the last time that a failed pod's status has.
func failedAt(pod *corev1.Pod) time.Time {
	last := pod.CreationTimestamp.Time
	for _, c := range pod.Status.Conditions {
		if c.LastTransitionTime.After(last) {
			last = c.LastTransitionTime.Time
		}
	}
	return last
}

// lastRejection finds the Event of the workload's pod that was last rejected, or nil. The pod has gone, so only
// its name says whose it was.
func lastRejection(workload Object, pods Pods, now time.Time) *corev1.Event {
	suffix := `-[a-z0-9]{5}$`
	if workload.GetKind() == "StatefulSet" {
		suffix = `-[0-9]+$`
	}
	own := regexp.MustCompile("^" + regexp.QuoteMeta(workload.GetName()) + suffix)
	// A StatefulSet's pod that has since been admitted has the same name.
	mended := map[string]bool{}
	for _, pod := range filter(pods.Items, admitted) {
		mended[pod.GetName()] = true
	}
	return pods.Warnings.latest(func(e corev1.Event) bool {
		at := e.LastTimestamp.Time
		name := e.InvolvedObject.Name
		recent := now.Sub(at) < rejectionsMatterFor && !at.Before(workload.GetCreationTimestamp().Time)
		// A running pod is evicted with the same reason as a node under pressure rejects one.
		evictedWhileRunning := e.Reason == "Evicted" && !strings.HasPrefix(e.Message, "The node had condition")
		return recent && own.MatchString(name) && !mended[name] && rejectionAdvice(e.Reason) != "" && !evictedWhileRunning
	})
}

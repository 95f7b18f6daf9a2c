package diagnosis

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// resize judges a change to a running pod's resources, if the kubelet reports one that it has not completed.
func resize(obj Object, containers []container) (_ Finding, pending bool) {
	wanted, applying := conditionOf(obj, string(corev1.PodResizePending)), conditionOf(obj, string(corev1.PodResizeInProgress))
	if !wanted.holds() && !applying.holds() {
		return Finding{}, false
	}
	var names []string
	for _, c := range containers {
		if c.resizing() {
			names = append(names, c.String())
		}
	}
	subject := "is ready, but the resize of " + cmp.Or(strings.Join(names, " and "), "the pod")
	edit := RefOf(obj).kubectl("edit", "--subresource=resize")
	switch {
	case wanted.holds() && wanted.reason == corev1.PodReasonInfeasible:
		return found(Failed, "%s is infeasible: %s", subject, wanted.message).advise("replace the pod, or take the change back with %s", edit), true
	case wanted.holds():
		node := Ref{Kind: "Node", Name: as[corev1.Pod](obj).Spec.NodeName}
		return found(Waiting, "%s is deferred: %s", subject, wanted.message).advise("make room on its node, see %s, or ask for less with %s", node.kubectl("describe"), edit), true
	case applying.reason == corev1.PodReasonError:
		return found(Waiting, "%s fails: %s", subject, applying.message).advise("the kubelet tries again; or take the change back with %s", edit), true
	}
	return found(Waiting, "%s is in progress", subject).advise("wait: the kubelet is applying it"), true
}

// resizing reports whether the container runs with other CPU or memory than its spec asks for.
func (c container) resizing() bool {
	actual := c.status.Resources
	if actual == nil || c.status.State.Running == nil {
		return false
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		request, requested := c.spec.Resources.Requests[name]
		limit, limited := c.spec.Resources.Limits[name]
		if (requested && !request.Equal(actual.Requests[name])) || (limited && !limit.Equal(actual.Limits[name])) {
			return true
		}
	}
	return false
}

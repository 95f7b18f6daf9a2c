package diagnosis

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// role is what a container is to its pod, in the words of a message.
type role string

const (
	regular     role = "container"
	initializer role = "init container"
	sidecar     role = "sidecar"
)

// container is a container that has a status.
type container struct {
	role   role
	spec   corev1.Container
	status corev1.ContainerStatus
	pod    *corev1.Pod
	// events are this container's, and podEvents all of the pod's.
	events, podEvents Events
}

// containersOf returns the pod's containers in the order in which they start.
func containersOf(pod *corev1.Pod, events Events) []container {
	specs := map[string]corev1.Container{}
	for _, spec := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		specs[spec.Name] = spec
	}
	var containers []container
	for i, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		c := container{spec: specs[status.Name], status: status, pod: pod, events: events.about(status.Name), podEvents: events}
		switch {
		case i >= len(pod.Status.InitContainerStatuses):
			c.role = regular
		case ptr.Deref(c.spec.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways:
			c.role = sidecar
		default:
			c.role = initializer
		}
		containers = append(containers, c)
	}
	return containers
}

func (c container) String() string { return string(c.role) + " " + c.status.Name }

func (c container) kubectl(verb string, flags ...string) string {
	return Ref{Kind: "Pod", Namespace: c.pod.Namespace, Name: c.pod.Name}.kubectl(verb, flags...)
}

func (c container) logs(flags ...string) string {
	return c.kubectl("logs", append([]string{"-c", c.status.Name}, flags...)...)
}

// done reports whether the container has ended and will not be started again.
func (c container) done() bool {
	ended := c.status.State.Terminated
	if ended == nil {
		return false
	}
	if c.pod.Status.Phase == corev1.PodFailed {
		return true
	}
	switch corev1.RestartPolicy(ptr.Deref(c.spec.RestartPolicy, corev1.ContainerRestartPolicy(c.pod.Spec.RestartPolicy))) {
	case corev1.RestartPolicyNever:
		return true
	case corev1.RestartPolicyOnFailure:
		return ended.ExitCode == 0
	}
	return c.role == initializer && ended.ExitCode == 0
}

// severity orders faults, so that a fault is named before those that it may have caused.
type severity int

const (
	noFault severity = iota
	// completed keeps a pod from being ready while its other containers run on.
	completed
	// queued waits for its turn, or for the pod's volumes and network.
	queued
	unready
	// starting holds back the containers that come after it.
	starting
	broken
)

// worstFault finds the container that most holds the pod back.
func worstFault(containers []container, now time.Time) (_ Finding, explained bool) {
	if outcomeSettled(containers) {
		// The kubelet then stops the sidecars, and how they exit is no cause.
		containers = slices.DeleteFunc(slices.Clone(containers), func(c container) bool { return c.role == sidecar })
		slices.SortStableFunc(containers, func(a, b container) int { return a.finishedAt().Compare(b.finishedAt()) })
	}
	var worst Finding
	gravest := noFault
	for _, c := range containers {
		if f, severity := c.fault(now); severity > gravest {
			worst, gravest = f, severity
		}
	}
	return worst, gravest != noFault
}

// outcomeSettled reports whether the pod's outcome is settled: an init container has failed for good, or all regular ones are done.
func outcomeSettled(containers []container) bool {
	for _, c := range containers {
		if c.role == initializer && c.done() && c.status.State.Terminated.ExitCode != 0 {
			return true
		}
	}
	return !slices.ContainsFunc(containers, func(c container) bool { return c.role == regular && !c.done() })
}

func (c container) finishedAt() time.Time {
	return ptr.Deref(c.status.State.Terminated, corev1.ContainerStateTerminated{}).FinishedAt.Time
}

func (c container) fault(now time.Time) (Finding, severity) {
	state := c.status.State
	switch {
	case c.status.Ready:
		return Finding{}, noFault
	case state.Waiting != nil:
		return c.waiting()
	case state.Terminated == nil:
		return c.running(now)
	case !c.done() || state.Terminated.ExitCode != 0:
		return c.ended(), broken
	case c.role == initializer:
		return Finding{}, noFault
	}
	return found(Waiting, "%s has finished, and the pod has not", c).advise("wait for its other containers; one that should stop with it has to be a sidecar"), completed
}

// running judges a container that runs and is not ready.
func (c container) running(now time.Time) (Finding, severity) {
	if c.keepsRestarting(now) {
		f := c.restarts(now)
		f.Message = join("; now it is not ready: ", f.Message, c.failureInThisRun("Readiness"))
		return f, broken
	}
	f, severity := c.notYetReady()
	f.Message = join("; it ", f.Message, c.lastRestart(now))
	return f, severity
}

func (c container) notYetReady() (Finding, severity) {
	switch {
	case c.role == initializer:
		return found(Waiting, "%s is still running", c).advise("read its log: %s", c.logs()), starting
	case c.spec.StartupProbe != nil && !ptr.Deref(c.status.Started, false):
		f := found(Waiting, "%s", join(": ", c.String()+" has not passed its startup probe", c.failureInThisRun("Startup")))
		return f.advise("if that lasts, check the probe, and read its log: %s", c.logs()), starting
	}
	f := found(Waiting, "%s", join(": ", c.String()+" runs and is not ready", c.failureInThisRun("Readiness")))
	return f.advise("check its readiness probe, and read its log: %s", c.logs()), unready
}

// failureInThisRun returns what the probe last reported, or "".
func (c container) failureInThisRun(probe string) string {
	event := c.events.saying("Unhealthy", probe+" probe ")
	running := c.status.State.Running
	if event == nil || running == nil || event.LastTimestamp.Before(&running.StartedAt) {
		return ""
	}
	return event.Message
}

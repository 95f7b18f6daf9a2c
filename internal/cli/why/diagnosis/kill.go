package diagnosis

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// signalled are the exit codes of a process that was told to stop: it obeyed, or died of SIGKILL or SIGTERM.
var signalled = []int32{0, 137, 143}

// killed finds whether the kubelet ended the run for a probe or a hook. The status does not say. An Event from that run
// is proof. The kubelet drops most Events of a pod that has long been failing, so any other makes it likely, if the exit
// code fits.
func (c container) killed(run *corev1.ContainerStateTerminated, exited, logs string) (_ ending, killed bool) {
	evidence := c.events.latest(func(e corev1.Event) bool { return e.Reason == "Killing" && killCause(e) != "" })
	usualCode := slices.Contains(signalled, run.ExitCode)
	verb := "was killed"
	if !usualCode {
		verb = exited + " as it was killed"
	}
	if !during(run, evidence) {
		evidence = c.events.latest(func(e corev1.Event) bool { return killCause(e) != "" })
		if evidence == nil || !usualCode {
			return ending{}, false
		}
		verb = exited + ", probably killed"
	}
	cause := killCause(*evidence)
	e := ending{habit: "being killed", what: verb + " because its " + cause + " failed"}
	var failure *corev1.Event
	switch cause {
	case postStartHook:
		e.advice = c.hookAdvice()
	case startupProbe:
		failure = c.events.saying("Unhealthy", "Startup probe failed")
		e.advice = "correct the probe, or raise its failureThreshold if the start is slow; read the log: " + logs
	case livenessProbe:
		failure = c.events.saying("Unhealthy", "Liveness probe failed")
		e.advice = "correct the probe, or add a startup probe if the start is slow; read the log: " + logs
	}
	if failure != nil {
		_, output, _ := strings.Cut(failure.Message, " probe failed:")
		e.what = join(": ", e.what, strings.TrimSpace(output))
	}
	return e, true
}

// What the kubelet kills a container for.
const livenessProbe, startupProbe, postStartHook = "liveness probe", "startup probe", "postStart hook"

// killCause returns the cause that the Event names, or "". A single failure of a startup probe is usual, and is no cause.
func killCause(e corev1.Event) string {
	is := func(reason, text string) bool { return e.Reason == reason && strings.Contains(e.Message, text) }
	switch {
	case is("Killing", "failed liveness probe"), is("Unhealthy", "Liveness probe failed"):
		return livenessProbe
	case is("Killing", "failed startup probe"):
		return startupProbe
	case is("Killing", "FailedPostStartHook"), e.Reason == "FailedPostStartHook":
		return postStartHook
	}
	return ""
}

package diagnosis

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"
)

// What makes a running container one that keeps restarting.
const (
	fewestRestarts = 2
	// shortestRecovery is how long it must run to count as mended. The kubelet forgets its back-off after as long.
	shortestRecovery = 10 * time.Minute
	// longestPeriod is the longest run whose end is taken for part of a pattern.
	longestPeriod = 12 * time.Hour
)

// keepsRestarting reports whether a running container is likely to end again. It has recovered once it has run for twice
// as long as the last time.
func (c container) keepsRestarting(now time.Time) bool {
	last, running := c.status.LastTerminationState.Terminated, c.status.State.Running
	if last == nil || running == nil || c.status.RestartCount < fewestRestarts {
		return false
	}
	if lost(last) || c.restartedForChange(last) {
		return false
	}
	lasted := runTime(last)
	since := cmp.Or(running.StartedAt, last.FinishedAt)
	return lasted <= longestPeriod && now.Sub(since.Time) < max(shortestRecovery, 2*lasted)
}

// lost reports whether nobody saw the run end, as when its node reboots.
func lost(run *corev1.ContainerStateTerminated) bool {
	return run.Reason == "Unknown" || run.Reason == "ContainerStatusUnknown"
}

// restartedForChange reports whether the kubelet ended the run to apply a new image or size.
func (c container) restartedForChange(run *corev1.ContainerStateTerminated) bool {
	return during(run, c.events.saying("Killing", "definition changed")) || during(run, c.events.saying("Killing", "resize requires restart"))
}

// runTime is 0 for a run that never started, which the runtime dates to 1970.
func runTime(run *corev1.ContainerStateTerminated) time.Duration {
	if run.StartedAt.Unix() <= 0 {
		return 0
	}
	return run.FinishedAt.Sub(run.StartedAt.Time)
}

// during reports whether there is an Event, and it last happened in the run. Both times are from the node's clock.
func during(run *corev1.ContainerStateTerminated, event *corev1.Event) bool {
	return event != nil && !event.LastTimestamp.Before(&run.StartedAt) && !run.FinishedAt.Before(&event.LastTimestamp)
}

func age(since, now time.Time) string { return duration.HumanDuration(max(0, now.Sub(since))) }

// restarts describes a container that keepsRestarting.
func (c container) restarts(now time.Time) Finding {
	last := c.status.LastTerminationState.Terminated
	e := c.explain(last, c.logs("--previous"))
	f := found(Waiting, "%s has restarted %d times; %s ago it %s", c, c.status.RestartCount, age(last.FinishedAt.Time, now), e.what)
	return f.advise("%s", e.advice)
}

// lastRestart describes how a running container came to be started again, or is "".
func (c container) lastRestart(now time.Time) string {
	last := c.status.LastTerminationState.Terminated
	if last == nil || c.status.State.Running == nil {
		return ""
	}
	return fmt.Sprintf("restarted %s ago, after it %s", age(c.status.State.Running.StartedAt.Time, now), c.explain(last, "").what)
}

// ended describes a container that has exited, or waits to be started again.
func (c container) ended() Finding {
	run := c.status.State.Terminated
	logs := c.logs()
	repeated := c.status.RestartCount > 0 && !c.done()
	if run == nil {
		run = c.status.LastTerminationState.Terminated
		logs = c.logs("--previous")
		repeated = true
	}
	if run == nil {
		return found(Waiting, "%s keeps crashing", c).advise("read its log: %s", logs)
	}
	e := c.explain(run, logs)
	if repeated {
		return found(Waiting, "%s keeps %s; it last %s", c, e.habit, e.what).advise("%s", e.advice)
	}
	return found(Waiting, "%s %s", c, e.what).advise("%s", e.advice)
}

// ending is why a run ended. In a message, habit follows the word "keeps", and what follows the word "it".
type ending struct{ habit, what, advice string }

// explain finds why a run ended; logs is the command that shows its log. The termination message is quoted only where the
// runtime wrote it. Otherwise it is the container's own output, which may hold anything.
func (c container) explain(run *corev1.ContainerStateTerminated, logs string) ending {
	exited := fmt.Sprintf("exited with code %d (%s)", run.ExitCode, cmp.Or(run.Reason, "no reason given"))
	switch run.Reason {
	case "StartError", "ContainerCannotRun":
		return ending{"failing to start", join(": ", "could not be started", run.Message), c.startAdvice()}
	case "OOMKilled":
		return c.outOfMemory(exited, logs)
	}
	if lost(run) {
		return ending{"being lost", "was lost by its node (" + run.Reason + ")", "see whether " + c.pod.Spec.NodeName + " or its container runtime has restarted"}
	}
	if c.restartedForChange(run) {
		return ending{"being restarted", "was stopped for a change to its image or resources", "wait: the kubelet starts it again"}
	}
	if e, killed := c.killed(run, exited, logs); killed {
		return e
	}
	if run.ExitCode == 0 {
		return ending{"exiting", exited, "it is restarted whenever it exits: keep its process in the foreground, or run it as a Job; read its log: " + logs}
	}
	e := ending{"crashing", exited, "read its log: " + logs}
	if run.Message != "" {
		e.advice += ", and its termination message: " + c.kubectl("describe")
	}
	return e
}

func (c container) outOfMemory(exited, logs string) ending {
	e := ending{habit: "running out of memory", advice: "raise that limit"}
	resources := c.spec.Resources
	if c.status.Resources != nil {
		resources = *c.status.Resources
	}
	podLimited := c.pod.Spec.Resources != nil && !c.pod.Spec.Resources.Limits.Memory().IsZero()
	switch limit := resources.Limits.Memory(); {
	case !limit.IsZero():
		e.what = exited + "; its memory limit is " + limit.String()
	case podLimited:
		e.what = exited + "; the pod's memory limit is " + c.pod.Spec.Resources.Limits.Memory().String()
	default:
		e.what = exited + "; it has no memory limit, so its node ran short"
		e.advice = "request the memory that it needs"
	}
	e.advice += ", or find what takes the memory: " + logs
	return e
}

func (c container) startAdvice() string {
	return "it has no log: check its command, image and mounts in " + c.kubectl("describe")
}

func (c container) hookAdvice() string {
	return "correct its lifecycle.postStart in " + c.kubectl("get", "-o", "yaml") + "; the kubelet of " + c.pod.Spec.NodeName + " logs the hook's output"
}

package diagnosis

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// waiting judges a container in the state Waiting.
func (c container) waiting() (Finding, severity) {
	waiting := c.status.State.Waiting
	f := found(Waiting, "%s has not started: %s", c, join(": ", waiting.Reason, waiting.Message))
	switch waiting.Reason {
	case "CrashLoopBackOff":
		return c.ended(), broken
	case "ContainerCreating", "PodInitializing", "RestartingAllContainers", "":
		return c.creating()
	case "PostStartHookError":
		// The message has the hook's own output.
		return found(Waiting, "%s was killed because its postStart hook failed", c).advise("%s", c.hookAdvice()), broken
	case "RunContainerError":
		return found(Waiting, "%s could not be started: %s", c, waiting.Message).advise("%s", c.startAdvice()), broken
	case "CreateContainerConfigError":
		return f.advise("create what is missing, or correct its env, envFrom or securityContext; see %s", c.kubectl("describe")), broken
	case "ErrImageNeverPull":
		return f.advise("load the image on %s, or change imagePullPolicy", c.pod.Spec.NodeName), broken
	case "ImagePullBackOff":
		// Only newer kubelets repeat the cause in the status.
		if pull := c.events.saying("Failed", `Failed to pull image "`+c.spec.Image+`"`); pull != nil {
			f = found(Waiting, "%s has not started: %s: %s", c, waiting.Reason, pull.Message)
		}
	}
	if strings.Contains(waiting.Reason, "Image") {
		return f.advise("check the image's name, and the pod's imagePullSecrets; see %s", c.kubectl("describe")), broken
	}
	return f.advise("see %s", c.kubectl("describe")), broken
}

// setupAdvice is by the reason of an Event that keeps all of a pod's containers from being created.
var setupAdvice = map[string]string{
	"FailedMount":                   "create what is missing, or correct the volume",
	"FailedMapVolume":               "see to the volume's driver",
	"FailedAttachVolume":            "see to the volume's driver, and to any other node that has it attached",
	"FailedCreatePodSandBox":        "see to the node's network plugin and container runtime",
	"NetworkNotReady":               "see to the node's network plugin",
	"FailedCreatePodContainer":      "see the node's kubelet",
	"FailedPrepareDynamicResources": "see to the driver of its ResourceClaims",
}

// creating judges a container whose status gives no cause, by the last step of the pod's start that has an Event.
func (c container) creating() (Finding, severity) {
	describe := c.kubectl("describe")
	f := found(Waiting, "%s has not started: %s", c, cmp.Or(c.status.State.Waiting.Reason, "no reason given")).advise("if that lasts, see %s", describe)
	step := c.podEvents.latest(func(e corev1.Event) bool {
		return setupAdvice[e.Reason] != "" || slices.Contains([]string{"Pulling", "Pulled", "Created", "Started"}, e.Reason)
	})
	if step == nil {
		return f, queued
	}
	if advice := setupAdvice[step.Reason]; advice != "" {
		f = found(Waiting, "%s has not started: %s: %s", c, step.Reason, step.Message).advise("%s; see %s", advice, describe)
		mountsIt := slices.ContainsFunc(c.spec.VolumeMounts, func(m corev1.VolumeMount) bool { return strings.Contains(step.Message, `volume "`+m.Name+`"`) })
		if mountsIt {
			return f, broken
		}
		return f, queued
	}
	own := len(Events{*step}.about(c.status.Name)) > 0
	hooked := c.spec.Lifecycle != nil && c.spec.Lifecycle.PostStart != nil
	switch {
	case own && step.Reason == "Pulling":
		f.Message = c.String() + " waits for its image " + c.spec.Image + " to be pulled"
		return f, starting
	case own && step.Reason == "Started" && hooked:
		return found(Waiting, "%s waits for its postStart hook to return", c).advise("if that lasts, correct its lifecycle.postStart; see %s", describe), starting
	}
	return f, queued
}
